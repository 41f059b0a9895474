// The searchable list of the model's classes and kinds.

import { createElement, getElement } from "./dom.js";

export class Palette {
  #entries = [];
  #selectedEntry = null;

  constructor(onSelect) {
    this.onSelect = onSelect;
    getElement("search").addEventListener("input", () => this.#renderList());
    getElement("search").addEventListener("keydown", (event) => {
      const [first] = this.#findMatches();
      if (event.key !== "Enter" || !first) return;
      event.preventDefault();
      getElement("search").value = "";
      this.#selectClass(first);
      this.#renderList();
      getElement("canvas").focus();
    });
  }

  // A kind, such as lion, is listed as its class with a `look`.
  setEntries(classes, kinds, selectedLabel) {
    const findClass = (label) => classes.find((entry) => entry.label === label);
    this.#entries = [...classes, ...kinds.map((kind) => ({ ...findClass(kind.label), ...kind }))];
    this.#selectedEntry = findClass(selectedLabel);
    getElement("search").value = "";
    this.#renderList();
  }

  #selectClass(entry) {
    this.#selectedEntry = entry;
    this.onSelect(entry);
  }

  // Sorted by closest match: "car" before "carrot". A whole synonym has the index -1, and so comes first.
  #findMatches() {
    const query = getElement("search").value.trim().toLowerCase();
    const getRank = ({ name }) => (query ? name.toLowerCase().indexOf(query) + name.length / 100 : 0);
    const isMatch = ({ name, aliases }) => name.toLowerCase().includes(query) || aliases?.includes(query);
    const matches = this.#entries.filter(isMatch);
    return matches.sort((a, b) => getRank(a) - getRank(b) || a.name.localeCompare(b.name));
  }

  #renderList() {
    const matches = this.#findMatches();
    const groups = [
      ["Scenery", false],
      ["Things", true],
    ].flatMap(([heading, isThing]) => {
      const rows = matches.filter((entry) => entry.thing === isThing).map((entry) => this.#createRow(entry));
      return rows.length ? [createElement("h2", {}, heading), ...rows] : [];
    });
    getElement("classes").replaceChildren(
      ...(groups.length ? groups : [createElement("p", {}, "The model knows no such class.")]),
    );
  }

  #createRow(entry) {
    const checked = entry === this.#selectedEntry;
    const radio = createElement("input", {
      type: "radio",
      name: "class",
      checked,
      onclick: () => this.#selectClass(entry),
    });
    const swatch = createElement("i");
    swatch.style.background = entry.colour;
    return createElement("label", { className: "class" }, radio, swatch, entry.name);
  }
}
