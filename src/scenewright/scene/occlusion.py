"""Recovers the depth order of overlapping instances from a flat scene."""

from itertools import combinations

import numpy as np
from PIL import Image, ImageDraw
from scipy.spatial import ConvexHull

from scenewright.scene.layers import Array, Instance, SegmentationMaps

MAX_CONCAVITY = 0.02  # the fraction of a convex mask's hull that rasterization may leave uncovered
MIN_OVERLAP = 0.05  # of the smaller instance's area: the front one's pixels in the hull of the back one


def count_occlusion_levels(layers: SegmentationMaps) -> dict[int, int]:
    """Return, by instance ID, the length of the longest chain of instances that each one occludes.

    An instance occludes another if it is convex, as a box or a stamp is, and cuts into the other's convex hull.
    """
    instances, occlusions = layers.list_instances(), []
    for pair in combinations(instances, 2):
        if all(a.start < b.stop and b.start < a.stop for a, b in zip(pair[0].region, pair[1].region, strict=True)):
            hulls = {instance.instance_id: _list_hull_ids(layers, instance) for instance in pair}
            min_overlap = MIN_OVERLAP * min(instance.mask.sum() for instance in pair)
            for front, back in (pair, pair[::-1]):
                # A third instance may in turn occlude `front`.
                is_convex = np.isin(hulls[front.instance_id], (0, back.instance_id)).mean() <= MAX_CONCAVITY
                if is_convex and (hulls[back.instance_id] == front.instance_id).sum() >= min_overlap:
                    occlusions.append((front.instance_id, back.instance_id))
                    break
    levels = {instance.instance_id: 0 for instance in instances}
    for _ in range(min(len(occlusions), len(instances))):
        for front_id, back_id in occlusions:
            levels[front_id] = max(levels[front_id], levels[back_id] + 1)
    return levels


def _list_hull_ids(layers: SegmentationMaps, instance: Instance) -> Array:
    """Return the [n] instance IDs of the pixels in the convex hull of `instance`."""
    mask, rows = instance.mask, np.flatnonzero(instance.mask.any(1))
    columns = mask[rows].argmax(1), mask.shape[1] - 1 - mask[rows, ::-1].argmax(1)
    points = np.concatenate([np.column_stack([x, rows]) for x in columns])
    if np.linalg.matrix_rank(points - points[0]) < 2:  # Qhull rejects a line
        return layers.instances[instance.region][mask]
    hull = Image.new("1", mask.shape[::-1])
    ImageDraw.Draw(hull).polygon(points[ConvexHull(points).vertices].ravel().tolist(), fill=1)
    return layers.instances[instance.region][np.asarray(hull)]
