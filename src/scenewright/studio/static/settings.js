// The settings form: seed, guidance, shape, size and model.

import { catchErrors, getElement, setOptions } from "./dom.js";
import { resizeScene } from "./scene.js";
import { getAspectError, getNativeSide, getNativeSize, listScales } from "./sizes.js";

const MAX_ASPECT_ERROR = 0.005; // a log ratio that allows for rounding to whole pixels

function getShapeName([width, height]) {
  return width === height ? "Square" : width > height ? "Wide" : "Tall";
}

// `paperSize` is the book's [width, height]. An image in its aspect ratio fills a page without cropping.
function renderShapes(select, info, paint, [paperWidth, height]) {
  const currentSize = [paint.width, paint.height];
  const shapes = [
    ...info.sizes.map((size) => [size, getShapeName(size)]),
    [getNativeSize(info, { width: paperWidth, height }), "Book page"],
    [getNativeSize(info, { width: 2 * paperWidth, height }), "Book spread"],
    [currentSize, "Custom"],
  ];
  const findShape = (size) => shapes.find(([other]) => getAspectError(size, other) < MAX_ASPECT_ERROR);
  const distinctShapes = shapes.filter((shape) => findShape(shape[0]) === shape);
  setOptions(select, distinctShapes, findShape(currentSize)[0]);
}

// An edit keeps the size of an opened image, which may be none that the model generates.
function renderSizes(select, info, { scene, scale, picture, need }) {
  const nativeSide = getNativeSide(info, scene.paint);
  const side = picture && need === "edit" ? Math.max(picture.width, picture.height) : scale * nativeSide;
  const scales = new Set([...listScales(info), side / nativeSide]);
  const options = [...scales]
    .toSorted((a, b) => a - b)
    .map((factor) => [factor, `${Math.round(factor * nativeSide)} px`]);
  setOptions(select, options, side / nativeSide);
}

export function renderSettings({ view, model }, modelNames, paperSize) {
  const { seed, guidance, shape, scale, model: modelSelect } = getElement("settings").elements;
  renderShapes(shape, model.info, view.scene.paint, paperSize);
  renderSizes(scale, model.info, view);
  const modelOptions = modelNames.map((name) => [name, name]);
  setOptions(modelSelect, modelOptions, model.name);
  for (const field of [seed, guidance]) {
    if (field !== document.activeElement) field.value = view[field.name];
  }
}

export function setUpSettings(workspaces) {
  getElement("settings").onsubmit = (event) => event.preventDefault();
  getElement("settings").onchange = catchErrors(async ({ target }) => {
    const { store } = workspaces;
    if (!target.reportValidity()) return;
    if (target.name === "model") {
      await workspaces.selectModel(target.value).finally(store.onChange);
    } else if (target.name === "shape") {
      store.regenerate({ scene: resizeScene(store.view.scene, ...target.value.split(",").map(Number)) });
    } else if (target.name === "seed") {
      store.regenerate({ seed: Number(target.value), needsResampling: true });
    } else {
      store.regenerate({ [target.name]: Number(target.value) });
    }
  });
}
