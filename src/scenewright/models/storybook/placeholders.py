"""The masks of instances that have a box but no outline yet. A mask's shape records its instance's facing."""

from collections.abc import Iterable, Sequence

import numpy as np

from scenewright.scene.instance_geometry import SHAPE_MASK_SIZE, make_superellipse_mask
from scenewright.scene.layers import SegmentationMaps


def rasterize_placeholders(
    layers: SegmentationMaps, boxes: Iterable[tuple[int, Sequence[float], str]]
) -> SegmentationMaps:
    """Add an instance for each label, (left, top, width, height) in pixels, and facing, which may be empty.

    Its mask is a superellipse, with a square top corner on the side that it faces.
    """
    layers = layers.map_layers(np.copy)
    for instance_id, (label, box, facing) in enumerate(boxes, start=layers.instances.max() + 1):
        left, top, width, height = map(int, box)
        mask = make_superellipse_mask(width, height)
        mask[: height // 2, : width // 2] |= facing == "left"
        mask[: height // 2, width // 2 :] |= facing == "right"
        for layer, value in ((layers.labels, label), (layers.instances, instance_id)):
            layer[top : top + height, left : left + width][mask] = value
    return layers


def read_placeholder_facing(shape_mask: bytes) -> str:
    """Return "left" or "right" if only that top corner of an encoded mask is square, and otherwise an empty string."""
    is_filled = np.frombuffer(shape_mask, np.uint8).reshape(SHAPE_MASK_SIZE, SHAPE_MASK_SIZE) > 200
    corners = is_filled[[0, 0, -1, -1], [0, -1, 0, -1]].tolist()
    return {(True, False, False, False): "left", (False, True, False, False): "right"}.get(tuple(corners), "")
