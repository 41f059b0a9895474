// The canvas tools, for mouse, pen, touch and keyboard. `onChange` receives the scene after each completed stroke.

import {
  clamp,
  containsPoint,
  createBoxFromCorners,
  createCenteredBox,
  getCenter,
  getCorners,
  getDistance,
  translateBox,
} from "./boxes.js";
import { renderCanvas } from "./canvas-renderer.js";
import { createId } from "./random.js";
import { IGNORE_LABEL, Raster } from "./raster.js";

const KEYBOARD_STEP = 1 / 16;
const MIN_DRAG_DISTANCE = 1 / 16; // a shorter drag places a stamp of the default size
const RESIZE_FACTOR = 1.4;
const DEFAULT_STAMP_SIDE = 0.31; // of the square root of the canvas area, for a click without a drag
const HANDLE_RADIUS = 16; // hit area, in CSS pixels
const ARROW_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export class CanvasEditor {
  tool = "move";
  label = IGNORE_LABEL;
  brushSize = 0.12;
  classes = new Map();
  attributes = {}; // fixed on a new stamp
  stamps = [];
  samples = {};
  #selectedId = null;
  #dragEnd = null; // a promise with its resolvers, during a drag
  #cursor = { x: 0.5, y: 0.5 };
  #scene = null;
  #onDrag = null;

  constructor(canvas, { onChange, onSelect }) {
    Object.assign(this, { canvas, onChange, onSelect });
    canvas.addEventListener("pointerdown", (event) => {
      if (!event.isPrimary || event.button !== 0) return;
      canvas.setPointerCapture(event.pointerId);
      this.#startDrag(this.#getPoint(event));
    });
    canvas.addEventListener("pointermove", (event) => event.isPrimary && this.#moveCursor(this.#getPoint(event)));
    canvas.addEventListener("lostpointercapture", (event) => event.isPrimary && this.#endDrag());
    canvas.addEventListener("keydown", (event) => this.#handleKey(event) && event.preventDefault());
    for (const name of ["pointerleave", "focus", "blur"]) canvas.addEventListener(name, () => this.render());
    new ResizeObserver(() => this.render()).observe(canvas);
  }

  get selectedStamp() {
    return this.stamps.find(({ id }) => id === this.#selectedId);
  }

  // Resolves once the current stroke, if any, has been committed or canceled.
  async waitForDragEnd() {
    await this.#dragEnd?.promise;
  }

  setScene(scene, samples) {
    if (scene === this.#scene && samples === this.samples) return;
    if (scene !== this.#scene) {
      this.#stopDrag();
      Object.assign(this, { paint: new Raster(scene.paint), stamps: [...scene.stamps] });
    }
    [this.#scene, this.samples] = [scene, samples];
    this.render();
  }

  selectStamp(stamp) {
    this.#selectedId = stamp?.id;
    this.onSelect();
    this.render();
  }

  render() {
    if (!this.paint) return;
    const cursor =
      this.canvas.matches(":focus-visible") || (this.canvas.matches(":hover") && this.#isBrushTool)
        ? this.#cursor
        : null;
    const brushSize = this.#isBrushTool ? this.brushSize : 0;
    renderCanvas(this.canvas, this, { selectedStamp: this.selectedStamp, cursor, brushSize });
  }

  setAttributes(attributes) {
    this.#updateStamp({ look: attributes });
    this.#commitChanges();
  }

  get #isBrushTool() {
    return this.tool === "brush" || this.tool === "eraser";
  }

  #getPoint({ clientX, clientY }) {
    const { left, top, width, height } = this.canvas.getBoundingClientRect();
    return { x: clamp((clientX - left) / width, 0, 1), y: clamp((clientY - top) / height, 0, 1) };
  }

  #startDrag(point) {
    const hitStamp = this.stamps.findLast((stamp) => containsPoint(stamp.box, point));
    const handles = this.selectedStamp ? getCorners(this.selectedStamp.box) : [];
    const handleIndex = handles.findIndex(
      (corner) => getDistance(corner, point) * this.canvas.clientWidth < HANDLE_RADIUS,
    );
    this.#cursor = point;
    this.#onDrag = () => {};
    this.#dragEnd ??= Promise.withResolvers();
    if (handleIndex >= 0) {
      this.#onDrag = (to) => this.#updateStamp({ box: createBoxFromCorners(handles[(handleIndex + 2) % 4], to) });
    } else if (this.tool === "move" || (this.tool === "stamp" && hitStamp && hitStamp === this.selectedStamp)) {
      this.selectStamp(hitStamp);
      const box = hitStamp?.box;
      if (box) this.#onDrag = (to) => this.#updateStamp({ box: translateBox(box, to.x - point.x, to.y - point.y) });
    } else if (this.tool === "stamp") {
      this.#addStamp(point);
    } else if (this.tool === "eraser" && hitStamp) {
      this.#removeStamp(hitStamp);
    } else if (this.tool === "fill") {
      this.paint.floodFill(point, this.label);
    } else {
      const label = this.tool === "eraser" ? IGNORE_LABEL : this.label;
      this.#onDrag = (to) => this.paint.drawLine(this.#cursor, to, this.brushSize, label);
      this.#onDrag(point);
    }
    this.render();
  }

  #addStamp(point) {
    const stretch = Math.sqrt(this.paint.width / this.paint.height);
    this.stamps.push({
      label: this.label,
      box: createCenteredBox(point, DEFAULT_STAMP_SIDE / stretch, DEFAULT_STAMP_SIDE * stretch),
      look: this.attributes,
      id: createId(),
    });
    this.selectStamp(this.stamps.at(-1));
    this.#onDrag = (to) =>
      getDistance(point, to) > MIN_DRAG_DISTANCE && this.#updateStamp({ box: createBoxFromCorners(point, to) });
  }

  #moveCursor(point) {
    this.#onDrag?.(point);
    this.#cursor = point;
    if (this.#onDrag || this.#isBrushTool || this.canvas.matches(":focus-visible")) this.render();
  }

  #endDrag() {
    if (!this.#onDrag) return;
    this.#stopDrag();
    this.#commitChanges();
  }

  #stopDrag() {
    this.#dragEnd?.resolve();
    this.#onDrag = this.#dragEnd = null;
  }

  #removeStamp(stamp) {
    this.stamps = this.stamps.filter((other) => other !== stamp);
  }

  #updateStamp(changes) {
    this.stamps = this.stamps.map((stamp) => (stamp.id === this.#selectedId ? { ...stamp, ...changes } : stamp));
  }

  #commitChanges() {
    const scene = { paint: this.paint.encode(), stamps: [...this.stamps] };
    if (JSON.stringify(scene) !== JSON.stringify(this.#scene)) this.onChange(scene);
  }

  // Returns true if the key was handled.
  #handleKey({ key, shiftKey, ctrlKey, metaKey, altKey }) {
    const box = this.selectedStamp?.box;
    if (ctrlKey || metaKey || altKey || this.#onDrag) return false;
    if (key in ARROW_DIRECTIONS)
      this.#handleArrow(...ARROW_DIRECTIONS[key].map((component) => component * KEYBOARD_STEP), shiftKey);
    else if (key === " " || key === "Enter") this.#applyTool(this.#cursor, this.#cursor);
    else if (key === "n") this.selectStamp(this.stamps[this.stamps.indexOf(this.selectedStamp) + 1] ?? this.stamps[0]);
    else if (key === "Escape") this.selectStamp(undefined);
    else if (box && (key === "Delete" || key === "Backspace")) {
      this.#removeStamp(this.selectedStamp);
      this.#commitChanges();
    } else if (box && "+=-".includes(key)) {
      const factor = key === "-" ? 1 / RESIZE_FACTOR : RESIZE_FACTOR;
      this.#updateStamp({ box: createCenteredBox(getCenter(box), box[2] * factor, box[3] * factor) });
      this.#commitChanges();
    } else return false;
    return true;
  }

  #handleArrow(x, y, drawsLine) {
    const [left, top] = [this.#cursor.x + x, this.#cursor.y + y].map((fraction) => clamp(fraction, 0, 1));
    if (this.selectedStamp) {
      this.#updateStamp({ box: translateBox(this.selectedStamp.box, x, y) });
      this.#commitChanges();
    } else if (drawsLine && this.#isBrushTool) this.#applyTool(this.#cursor, { x: left, y: top });
    else this.#moveCursor({ x: left, y: top });
  }

  #applyTool(from, to) {
    this.#startDrag(from);
    this.#moveCursor(to);
    this.#endDrag();
  }
}
