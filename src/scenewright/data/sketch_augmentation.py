"""Simulates user sketches from exact scenes: boxes, ellipses and blobs with jittered position and size."""

import numpy as np
from scipy import ndimage

from scenewright.scene.layers import Array, SegmentationMaps

MAX_SHIFT = 0.12  # as a fraction of the instance's longer side
STRETCH_RANGE = (0.8, 1.2)
SMOOTHING_SIGMAS = (0.5, 3.5)  # pixels of the scene map


def smooth_stuff(layers: SegmentationMaps, rng: np.random.Generator) -> SegmentationMaps:
    """Round the boundaries between stuff classes by a random amount, as a brush would. Instances are unchanged."""
    is_stuff = layers.instances == 0
    if not len(labels := np.unique(layers.labels[is_stuff])):
        return layers
    sigma = float(np.interp(rng.random() ** 2, (0, 1), SMOOTHING_SIGMAS))
    scores = ndimage.gaussian_filter((layers.labels == labels[:, None, None]).astype(np.float32), (0, sigma, sigma))
    return layers._replace(labels=np.where(is_stuff, labels[scores.argmax(0)], layers.labels))


def simulate_sketch(exact: SegmentationMaps, rng: np.random.Generator) -> SegmentationMaps:
    """Keep the stuff of `exact` and replace each instance with a rough shape. A sketch has no human or face parts."""
    sketch = exact.remove_instances()
    height, width = exact.labels.shape
    for instance in sorted(exact.list_instances(), key=lambda instance: instance.region[0].stop):
        rows, columns = instance.region
        side = max(instance.mask.shape)
        # Users keep an aspect ratio only loosely: the shorter side may grow up to the longer.
        size = np.array(instance.mask.shape, float)
        size = (size + (side - size) * rng.uniform(-0.1, 1)) * rng.uniform(*STRETCH_RANGE, 2)
        if rng.random() < 0.3:
            size[rng.integers(2)] *= 0.75
        shift = rng.uniform(-MAX_SHIFT, MAX_SHIFT, 2) * side
        y = (np.arange(height)[:, None] + 0.5 - (rows.stop - size[0] / 2) - shift[0]) / (size[0] / 2)
        x = (np.arange(width)[None, :] + 0.5 - (columns.start + columns.stop) / 2 - shift[1]) / (size[1] / 2)
        mask = sample_rough_mask(instance.mask, y, x, rng)
        sketch.labels[mask] = instance.label
        sketch.instances[mask] = instance.instance_id
    return sketch


def sample_rough_mask(true_mask: Array, y: Array, x: Array, rng: np.random.Generator) -> Array:
    """Return an [H, W] mask that roughly fills -1 <= `y`, `x` <= 1. The "outline" kind follows `true_mask`."""
    kind = rng.choice(["box", "ellipse", "blob", "outline"])
    if kind == "box":
        return np.maximum(abs(y), abs(x)) <= 1
    if kind == "ellipse":
        return np.hypot(y, x) <= 1
    if kind == "blob":
        angle = np.arctan2(y, x)
        radius = 1 + sum(rng.uniform(0, 0.1) * np.sin(lobes * angle + rng.uniform(0, 6.3)) for lobes in (2, 3, 5))
        power = rng.uniform(2, 5)
        return (abs(y) ** power + abs(x) ** power) ** (1 / power) <= radius
    height, width = true_mask.shape
    blurred = ndimage.gaussian_filter(true_mask.astype(np.float32), max(height, width) / 10, mode="constant")
    coordinates = np.broadcast_arrays((y + 1) / 2 * (height - 1), (x + 1) / 2 * (width - 1))
    return ndimage.map_coordinates(blurred, coordinates, order=1) > 0.45 * blurred.max()
