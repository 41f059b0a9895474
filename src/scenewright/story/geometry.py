"""Rectangles on a page, and cropping an image to a page."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from scenewright.scene.layers import Array
from scenewright.scene.operations import Box

CROP_POSITION_COUNT = 41
CUT_PENALTY = 1.5  # a box that a crop cuts in half is worse than one that it leaves out


class Rect(NamedTuple):
    """In millimeters from the top left of the trimmed page."""

    left: float
    top: float
    width: float
    height: float


def compute_overlaps(rects: Array, boxes: Array) -> Array:
    """Return the [N, M] intersection areas of [N, 4] `rects` and [M, 4] `boxes`: left, top, width and height."""
    start = np.maximum(rects[:, None, :2], boxes[:, :2])
    stop = np.minimum(rects[:, None, :2] + rects[:, None, 2:], boxes[:, :2] + boxes[:, 2:])
    return (stop - start).clip(0).prod(-1)


def crop_to_page(image: Image.Image, boxes: Sequence[Box], size: tuple[float, float]) -> tuple[Image.Image, Array]:
    """Crop `image` to the aspect ratio of `size`: as centered as possible, while keeping most of `boxes` whole.

    `boxes` are fractions of `image`. Return the crop, and the [M, 4] boxes in the units of `size`.
    """
    image_size = np.array(image.size)
    extent = np.maximum(1, np.round(np.array(size) * min(image_size / size)))
    pixel_boxes = np.reshape(boxes, (-1, 4)) * np.tile(image_size, 2)
    positions = np.linspace(0, 1, CROP_POSITION_COUNT)
    origins = np.round(positions[:, None] * (image_size - extent))
    crops = np.hstack([origins, np.broadcast_to(extent, origins.shape)])
    areas = np.maximum(pixel_boxes[:, 2:].prod(1), 1)
    visible = compute_overlaps(crops, pixel_boxes) / areas
    scores = (visible - 2 * CUT_PENALTY * np.minimum(visible, 1 - visible)) @ np.sqrt(areas)
    origin = origins[np.argmax(scores - 1e-3 * abs(positions - 0.5))]
    left, top, right, bottom = (int(side) for side in (*origin, *(origin + extent)))
    return image.crop((left, top, right, bottom)), (pixel_boxes - [*origin, 0, 0]) * np.tile(size / extent, 2)
