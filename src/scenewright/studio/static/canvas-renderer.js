// Renders the label map, the stamps with their names, the selection's handles and the cursor.

import { getCorners } from "./boxes.js";
import { Raster } from "./raster.js";
import { getAttributes } from "./samples.js";

const ACCENT_COLOR = "#ffc857";
const OUTLINE_COLOR = "#17191e";
const UNKNOWN_CLASS_COLOR = "#777777";

export function renderCanvas(canvas, { paint, stamps, samples, classes }, { selectedStamp, cursor, brushSize }) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  [canvas.width, canvas.height] = [width, height].map((side) => Math.round(side * devicePixelRatio));
  const context = canvas.getContext("2d");
  const getColor = (label) => (label < 0 ? null : (classes.get(label)?.colour ?? UNKNOWN_CLASS_COLOR));
  const toPixels = (box) => [box[0] * width, box[1] * height, box[2] * width, box[3] * height];
  context.scale(devicePixelRatio, devicePixelRatio);
  context.drawImage(paint.toCanvas(getColor), 0, 0, width, height);
  for (const stamp of stamps) drawMask(context, stamp.shape, toPixels(stamp.box), getColor(stamp.label));
  for (const stamp of stamps)
    drawLabel(
      context,
      getAttributes(stamp, samples).kind ?? classes.get(stamp.label)?.name ?? "?",
      toPixels(stamp.box),
    );

  context.lineWidth = 1.5;
  if (selectedStamp) {
    drawSelection(context, toPixels(selectedStamp.box));
  } else if (cursor) {
    const radius = Math.max(4, (brushSize * Math.max(width, height)) / 2);
    for (const [color, offset] of [
      ["#000", 1],
      ["#fff", 0],
    ]) {
      context.strokeStyle = color;
      context.beginPath();
      context.arc(cursor.x * width, cursor.y * height, radius + offset, 0, 2 * Math.PI);
      context.stroke();
    }
  }
}

// Light on dark, so that it is visible on any class color.
function drawSelection(context, box) {
  for (const [color, lineWidth, handleSide] of [
    [OUTLINE_COLOR, 4, 14],
    [ACCENT_COLOR, 1.5, 9],
  ]) {
    Object.assign(context, { strokeStyle: color, fillStyle: color, lineWidth });
    context.strokeRect(...box);
    for (const { x, y } of getCorners(box))
      context.fillRect(x - handleSide / 2, y - handleSide / 2, handleSide, handleSide);
  }
}

function drawMask(context, shape, box, color) {
  context.save();
  Object.assign(context, { fillStyle: color, shadowColor: "#0007", shadowBlur: 6 });
  if (shape) {
    context.drawImage(
      new Raster(shape).toCanvas((inside) => (inside ? color : null)),
      ...box,
    );
  } else {
    context.beginPath();
    context.roundRect(...box, { x: 0.36 * box[2], y: 0.36 * box[3] });
    context.fill();
  }
  context.restore();
}

function drawLabel(context, name, [left, top, width, height]) {
  Object.assign(context, { font: "600 12px system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
  const [x, y, halfWidth] = [left + width / 2, top + height / 2, context.measureText(name).width / 2 + 7];
  context.fillStyle = "#000a";
  context.beginPath();
  context.roundRect(x - halfWidth, y - 10, 2 * halfWidth, 20, 10);
  context.fill();
  context.fillStyle = "#fff";
  context.fillText(name, x, y);
}
