// The row of earlier images, newest first.

import { toDataUrl } from "./api.js";
import { createElement, getElement } from "./dom.js";

const thumbnails = new WeakMap();

function getThumbnail(store, view) {
  if (!thumbnails.has(view)) {
    const image = createElement("img", { src: toDataUrl(view.picture), alt: view.text || "A picture" });
    const properties = { type: "button", title: view.text, onclick: () => store.loadView(view) };
    thumbnails.set(view, createElement("li", {}, createElement("button", properties, image)));
  }
  thumbnails.get(view).firstChild.ariaCurrent = view.picture.id === store.view.picture?.id;
  return thumbnails.get(view);
}

// Existing items stay attached, so that they keep the focus.
export function renderHistory(store) {
  const items = store.workspace.history.map((view) => getThumbnail(store, view));
  for (const child of [...getElement("history").children]) if (!items.includes(child)) child.remove();
  getElement("history").prepend(...items.filter((item) => !item.isConnected));
}

export function revealNewestItems(count) {
  const items = [...getElement("history").children];
  for (const [index, item] of items.entries()) item.classList.toggle("new", index < count);
  getElement("history").scrollIntoView({ block: "nearest" });
  getElement("history").scrollLeft = 0;
}
