// The book dialog. A page is { picture, words, layout }. A layout is "framed", "full-bleed" or "spread", and a page
// without one has the book's.

import { toDataUrl } from "./api.js";
import { exportBook } from "./book-export.js";
import { catchErrors, getElement, ignoreDoubleClick, setOptions, showMessage } from "./dom.js";

const MAX_PAGES = 200;
const MAX_REMOVED_PAGES = 20;
const FORMATS = ["pdf", "html"];

const showBookMessage = (message) => showMessage(getElement("book-message"), message);

// Binds a form control to the property of `target` with the same name.
function bindField(field, target, onChange) {
  const property = field.type === "checkbox" ? "checked" : "value";
  field[property] = target[field.name] ?? "";
  field.oninput = () => {
    target[field.name] = field[property];
    onChange();
  };
}

export class BookDialog {
  #isExporting = false;

  // `papers` maps a name to [width, height]. `onChange` is called after each change to `book` or `removedPages`.
  constructor({ book, removedPages }, papers, onChange) {
    Object.assign(this, { book, removedPages, papers, onChange });
    const fields = getElement("book-fields");
    const paperOptions = Object.keys(papers).map((name) => [name, name[0].toUpperCase() + name.slice(1)]);
    setOptions(fields.elements.paper, paperOptions, book.paper);
    for (const field of fields.elements) bindField(field, book, () => this.#updateOptions());
    fields.onsubmit = (event) => event.preventDefault();
    getElement("show-book").onclick = () => getElement("book").showModal();
    getElement("restore-page").onclick = ignoreDoubleClick(catchErrors(() => this.#restorePage(), "book-message"));
    for (const format of FORMATS) {
      getElement(`export-${format}`).onclick = catchErrors(() => this.#exportBook(format), "book-message");
    }
    this.#renderPages();
  }

  get paperSize() {
    return this.papers[this.book.paper];
  }

  // Returns the page's number.
  addPage(picture) {
    this.#insertPage({ picture, words: "" }, this.book.pages.length);
    return this.book.pages.length;
  }

  #insertPage(page, index) {
    if (this.book.pages.length >= MAX_PAGES) throw new Error(`A book has at most ${MAX_PAGES} pages.`);
    this.book.pages.splice(index, 0, page);
    this.#renderPages();
  }

  #movePage(index, targetIndex, buttonName) {
    this.#insertPage(this.book.pages.splice(index, 1)[0], targetIndex);
    this.#focusPage(targetIndex, buttonName);
    this.onChange();
  }

  #removePage(index) {
    this.removedPages.push({ index, page: this.book.pages.splice(index, 1)[0] });
    if (this.removedPages.length > MAX_REMOVED_PAGES) this.removedPages.shift();
    this.#renderPages();
    getElement("restore-page").focus();
    showBookMessage(`Removed page ${index + 1}.`);
    this.onChange();
  }

  #restorePage() {
    const { index, page } = this.removedPages.at(-1);
    this.#insertPage(page, index);
    this.removedPages.pop();
    this.#renderPages();
    this.#focusPage(this.book.pages.indexOf(page), "words");
    showBookMessage("");
    this.onChange();
  }

  #focusPage(index, controlName) {
    const item = getElement("pages").children[index];
    (item.querySelector(`[name=${controlName}]:enabled`) ?? item.querySelector("textarea")).focus();
  }

  async #exportBook(format) {
    if (this.#isExporting) return; // the buttons stay enabled, so that they keep the focus
    this.#isExporting = true;
    showBookMessage("Rendering the book…");
    const notes = await exportBook(this.book, format).finally(() => {
      this.#isExporting = false;
    });
    showBookMessage(notes.join(". "));
  }

  #updateOptions() {
    this.#renderPreviews();
    this.onChange();
  }

  #renderPages() {
    const { pages } = this.book;
    getElement("page-count").textContent = pages.length;
    getElement("restore-page").hidden = !this.removedPages.length;
    for (const format of FORMATS) getElement(`export-${format}`).disabled = !pages.length;
    getElement("pages").replaceChildren(...pages.map((page, index) => this.#createPageItem(page, index)));
    this.#renderPreviews();
  }

  #renderPreviews() {
    const [width, height] = this.paperSize;
    for (const [index, page] of this.book.pages.entries()) {
      const image = getElement("pages").children[index].querySelector("img");
      image.className = page.layout || this.book.layout;
      image.style.setProperty("--aspect-ratio", ((image.className === "spread" ? 2 : 1) * width) / height);
    }
  }

  #createPageItem(page, index) {
    const item = getElement("page").content.firstElementChild.cloneNode(true);
    item.querySelector("h3").textContent = item.ariaLabel = `Page ${index + 1}`;
    Object.assign(item.querySelector("img"), { src: toDataUrl(page.picture), alt: page.picture.text });
    for (const field of item.querySelectorAll("textarea, select")) bindField(field, page, () => this.#updateOptions());
    for (const [name, targetIndex] of Object.entries({ earlier: index - 1, later: index + 1 })) {
      const button = item.querySelector(`[name=${name}]`);
      button.disabled = !this.book.pages[targetIndex];
      button.onclick = ignoreDoubleClick(() => this.#movePage(index, targetIndex, name));
    }
    item.querySelector("[name=remove]").onclick = ignoreDoubleClick(() => this.#removePage(index));
    return item;
  }
}
