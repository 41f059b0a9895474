"""Adapt a scene to the aspect ratio of a full-bleed page or a spread."""

import math
from dataclasses import replace

import numpy as np

from scenewright.scene.layers import SegmentationMaps
from scenewright.scene.operations import remove_selection
from scenewright.scene.scene import Scene

MAX_LOG_ASPECT_ERROR = 0.02  # a scene this close to the page's aspect ratio is used as it is
MAX_SIDE = 2048  # pixels, of an adapted scene
GUTTER_CLEARANCE = 0.035  # of a spread's width, between an instance and the fold


def fit_scene_to_page(scene: Scene, page_size: tuple[float, float], is_spread: bool) -> Scene:
    """Return `scene` in the aspect ratio of `page_size`, with about the same pixel count.

    Stuff is stretched. An instance keeps its shape, and the relative position of the middle of its bottom edge, unless
    it would cross the gutter of a spread.
    """
    stretch = page_size[0] / page_size[1] * scene.size[1] / scene.size[0]
    if abs(math.log(stretch)) <= MAX_LOG_ASPECT_ERROR:
        return scene
    scales = np.array([math.sqrt(stretch), 1 / math.sqrt(stretch)])
    (x_scale, y_scale), source = scales * min(1, MAX_SIDE / max(scales * scene.size)), scene.layers
    width, height = max(1, round(scene.size[0] * x_scale)), max(1, round(scene.size[1] * y_scale))
    fitted = remove_selection(source, source.instances > 0).resize(width, height)
    for instance in source.list_instances():
        rows, columns = instance.region
        patch_height, patch_width = (max(1, int(side * min(x_scale, y_scale))) for side in instance.mask.shape)
        patch = SegmentationMaps(*(layer[instance.region] for layer in source)).resize(patch_width, patch_height)
        left = (columns.start + columns.stop) / 2 * x_scale - patch_width / 2
        if is_spread:
            left = _move_off_gutter(left, patch_width, width)
        x = min(max(round(left), 0), width - patch_width)
        y = min(max(round(rows.stop * y_scale) - patch_height, 0), height - patch_height)
        for layer, values in zip(fitted, patch, strict=True):
            region = layer[y : y + patch_height, x : x + patch_width]
            np.copyto(region, values, where=patch.instances == instance.instance_id)
    return replace(scene, layers=fitted)


def _move_off_gutter(left: float, width: int, spread_width: int) -> float:
    """Return the `left` nearest to the given one at which an instance of `width` is on one page, if it fits on one."""
    gutter, clearance = spread_width / 2, GUTTER_CLEARANCE * spread_width
    if width > gutter - clearance:
        return left
    return min(left, gutter - clearance - width) if left + width / 2 < gutter else max(left, gutter + clearance)
