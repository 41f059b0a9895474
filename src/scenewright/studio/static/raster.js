// A mutable label map. It is sent and stored run-length encoded, as the API's `Raster`.

import { clamp } from "./boxes.js";

export const IGNORE_LABEL = -1;

export class Raster {
  constructor({ width, height, runs = [[IGNORE_LABEL, width * height]] }) {
    Object.assign(this, { width, height, values: new Int16Array(width * height) });
    let start = 0;
    for (const [value, count] of runs) {
      this.values.fill(value, start, start + count);
      start += count;
    }
  }

  encode() {
    const [{ values }, runs] = [this, []];
    for (let start = 0, end = 0; start < values.length; start = end) {
      while (end < values.length && values[end] === values[start]) end += 1;
      runs.push([values[start], end - start]);
    }
    return { width: this.width, height: this.height, runs };
  }

  // Coordinates are fractions of the map's size.
  getIndex({ x, y }) {
    const toPixel = (fraction, side) => clamp(Math.floor(fraction * side), 0, side - 1);
    return toPixel(y, this.height) * this.width + toPixel(x, this.width);
  }

  resize(width, height) {
    const result = new Raster({ width, height });
    result.values = result.values.map((_, index) => {
      const point = { x: ((index % width) + 0.5) / width, y: (Math.floor(index / width) + 0.5) / height };
      return this.values[this.getIndex(point)];
    });
    return result;
  }

  // `brushSize` is a fraction of the longer side.
  drawLine(from, to, brushSize, label) {
    const radius = (brushSize * Math.max(this.width, this.height)) / 2;
    const steps = Math.ceil(Math.hypot((to.x - from.x) * this.width, (to.y - from.y) * this.height)) || 1;
    for (let step = 0; step <= steps; step++) {
      const x = (from.x + ((to.x - from.x) * step) / steps) * this.width;
      const y = (from.y + ((to.y - from.y) * step) / steps) * this.height;
      for (let row = Math.max(0, Math.round(y - radius)); row < Math.min(this.height, y + radius); row++) {
        const halfWidth = Math.sqrt(Math.max(0, radius ** 2 - (row + 0.5 - y) ** 2));
        const [left, right] = [x - halfWidth, x + halfWidth].map((end) => clamp(Math.round(end), 0, this.width));
        this.values.fill(label, row * this.width + left, row * this.width + right);
      }
    }
  }

  floodFill(point, label) {
    const { values, width } = this;
    const stack = [this.getIndex(point)];
    const oldLabel = values[stack[0]];
    while (oldLabel !== label && stack.length) {
      const index = stack.pop();
      if (values[index] !== oldLabel) continue;
      values[index] = label;
      stack.push(index - width, index + width);
      if (index % width) stack.push(index - 1);
      if ((index + 1) % width) stack.push(index + 1);
    }
  }

  // `getColor` returns a value's "#rrggbb", or null for transparent.
  toCanvas(getColor) {
    const image = new ImageData(this.width, this.height);
    const pixels = new Uint32Array(image.data.buffer);
    let start = 0;
    for (const [value, count] of this.encode().runs) {
      const channels = getColor(value)?.match(/\w\w/g);
      if (channels) {
        image.data.set([...channels.map((channel) => Number.parseInt(channel, 16)), 255], 4 * start);
        pixels.fill(pixels[start], start, start + count);
      }
      start += count;
    }
    const canvas = new OffscreenCanvas(this.width, this.height);
    canvas.getContext("2d").putImageData(image, 0, 0);
    return canvas;
  }
}
