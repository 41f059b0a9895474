// The image sizes that a model generates. `info` is the model's, from `/api/models`.

export function getAspectError([width, height], [otherWidth, otherHeight]) {
  return Math.abs(Math.log((width / height) * (otherHeight / otherWidth)));
}

// Returns the largest [width, height] in the given aspect ratio that `info` generates at scale 1.
export function getNativeSize(info, { width, height }) {
  const [[gridWidth, gridHeight]] = info.sizes.toSorted(
    (a, b) => getAspectError(a, [width, height]) - getAspectError(b, [width, height]),
  );
  const scale = Math.min(gridWidth / width, gridHeight / height);
  return [width, height].map((side) => Math.max(1, Math.round(side * scale)));
}

export function getNativeSide(info, size) {
  return Math.max(...getNativeSize(info, size));
}

export function getMaxScale(info) {
  return Math.round(info.largest_side / Math.max(...info.sizes[0]));
}

// Returns the scales that `info` decodes without resampling: each decoder stage doubles the size.
export function listScales(info) {
  return Array.from({ length: Math.log2(getMaxScale(info)) + 1 }, (_, stage) => 2 ** stage);
}
