// A scene is { paint, stamps }: the API's `Canvas`, with an `id` on each stamp. Scenes are immutable.

import { createCenteredBox, getCenter } from "./boxes.js";
import { createId } from "./random.js";
import { IGNORE_LABEL, Raster } from "./raster.js";

export function createBlankScene({ width, height }) {
  return { paint: new Raster({ width, height }).encode(), stamps: [] };
}

export function isBlank({ paint, stamps }) {
  return !stamps.length && paint.runs.every(([label]) => label === IGNORE_LABEL);
}

export function createSceneFromCanvas({ paint, stamps }) {
  return { paint, stamps: stamps.map(({ id, sampled, ...stamp }) => ({ ...stamp, id: id ?? createId() })) };
}

// The label map is stretched to the new size. Stamps keep their aspect ratios.
export function resizeScene(scene, width, height) {
  const stretch = Math.sqrt((width / height) * (scene.paint.height / scene.paint.width));
  const stamps = scene.stamps.map((stamp) => ({
    ...stamp,
    box: createCenteredBox(getCenter(stamp.box), stamp.box[2] / stretch, stamp.box[3] * stretch),
  }));
  return { paint: new Raster(scene.paint).resize(width, height).encode(), stamps };
}

// A three-way merge: what the model added to `base` in `generated` goes under the user's changes in `edited`.
export function mergeScenes(base, generated, edited) {
  if (generated === base) return edited;
  const [basePaint, generatedPaint, paint] = [base, generated, edited].map((scene) => new Raster(scene.paint));
  paint.values = paint.values.map((label, index) =>
    label === basePaint.values[index] ? generatedPaint.values[index] : label,
  );
  const added = generated.stamps.filter((stamp) => !base.stamps.some(({ id }) => id === stamp.id));
  return { paint: paint.encode(), stamps: [...added, ...edited.stamps] };
}
