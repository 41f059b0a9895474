// The selected stamp's attributes. The model samples each one unless the user sets it.

import { createElement, getElement, setOptions } from "./dom.js";
import { getAttributes } from "./samples.js";

const HINTS = {
  brush: "Paint with the selected class.",
  fill: "Click an area to give it the selected class.",
  eraser: "The model fills what you erase. Click a stamp to remove it.",
  stamp: "Click or drag to place the selected class.",
  move: "Drag an object to move it, or a corner to resize it.",
};

// Excludes the kinds of other classes, which the model cannot generate for this one.
function listKinds(model, label, currentKind) {
  return model.info.traits.kind.filter((kind) => {
    const entry = [...model.kinds, ...model.classes].find(({ name }) => name === kind);
    return !entry || entry.label === label || kind === currentKind;
  });
}

function createField(editor, name) {
  const select = createElement("select", { name });
  select.onchange = () => {
    const entries = Object.entries({ ...editor.selectedStamp.look, [name]: select.value });
    editor.setAttributes(Object.fromEntries(entries.filter(([, value]) => value)));
  };
  return createElement("label", {}, name, select);
}

// Fields are updated in place, so that an open list stays open when an image arrives.
export function renderInspector(editor, model) {
  const [panel, stamp, vocabulary] = [getElement("inspector"), editor.selectedStamp, model.info.traits ?? {}];
  const attributes = stamp ? getAttributes(stamp, editor.samples) : {};
  const names = Object.keys(vocabulary).filter((name) => Object.hasOwn(attributes, name));
  panel.classList.toggle("has-attributes", Object.keys(vocabulary).length > 0);
  if (!names.length) return panel.replaceChildren(HINTS[stamp ? "move" : editor.tool]);
  for (const node of [...panel.childNodes]) if (!names.includes(node.control?.name)) node.remove();
  for (const [index, name] of names.entries()) {
    if (panel.children[index]?.control.name !== name) {
      panel.insertBefore(createField(editor, name), panel.children[index] ?? null);
    }
    const [select, isFixed] = [panel.children[index].control, name in stamp.look];
    const values = name === "kind" ? listKinds(model, stamp.label, attributes.kind) : vocabulary[name];
    const options = [["", isFixed ? "(any)" : attributes[name]], ...values.map((value) => [value, value])];
    setOptions(select, options, stamp.look[name] ?? "");
    select.classList.toggle("fixed", isFixed);
  }
}
