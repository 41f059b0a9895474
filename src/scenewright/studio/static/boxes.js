// Boxes are [left, top, width, height] as fractions of the canvas, and are clamped to lie inside it.

const MIN_SIDE = 0.04;

export function clamp(value, min, max) {
  return Math.max(min, Math.min(max, value));
}

function clampBox([left, top, width, height]) {
  const [boxWidth, boxHeight] = [width, height].map((side) => clamp(side, MIN_SIDE, 1));
  return [clamp(left, 0, 1 - boxWidth), clamp(top, 0, 1 - boxHeight), boxWidth, boxHeight];
}

export function createBoxFromCorners(a, b) {
  return clampBox([Math.min(a.x, b.x), Math.min(a.y, b.y), Math.abs(a.x - b.x), Math.abs(a.y - b.y)]);
}

export function createCenteredBox({ x, y }, width, height) {
  return clampBox([x - width / 2, y - height / 2, width, height]);
}

export function getCenter([left, top, width, height]) {
  return { x: left + width / 2, y: top + height / 2 };
}

export function translateBox([left, top, width, height], x, y) {
  return clampBox([left + x, top + y, width, height]);
}

// Clockwise from the top left, so the corner opposite index i is at (i + 2) % 4.
export function getCorners([left, top, width, height]) {
  const [right, bottom] = [left + width, top + height];
  return [
    { x: left, y: top },
    { x: right, y: top },
    { x: right, y: bottom },
    { x: left, y: bottom },
  ];
}

export function containsPoint([left, top, width, height], { x, y }) {
  return x >= left && x <= left + width && y >= top && y <= top + height;
}

export function getDistance(a, b) {
  return Math.hypot(a.x - b.x, a.y - b.y);
}
