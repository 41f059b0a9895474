"""The bounding box and the coarse shape of each instance of a scene."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from scenewright.scene.attributes import Attributes, InstanceAttributes
from scenewright.scene.layers import Array, SegmentationMaps

SUPERELLIPSE_EXPONENT = 3
SHAPE_MASK_SIZE = 16  # cells along each side


class InstanceGeometry(NamedTuple):
    """An instance, by the center of its bounding box's bottom edge and that box's size, in pixels."""

    label: int
    center_x: float
    bottom: float
    width: float
    height: float
    attributes: Attributes
    shape_mask: bytes = b""  # see `encode_shape_mask`

    @property
    def extent(self) -> float:
        return max(self.width, self.height)


def fit_extent(extent: float, aspect_ratio: float) -> tuple[int, int]:
    """Return the width and height of a box whose longer side is `extent`."""
    return max(1, round(extent * min(1, aspect_ratio))), max(1, round(extent * min(1, 1 / aspect_ratio)))


def make_superellipse_mask(width: int, height: int) -> Array:
    """Return a [height, width] bool superellipse, the placeholder for an unknown instance shape."""
    y, x = (np.abs(np.linspace(-1, 1, 2 * side + 1)[1::2]) for side in (height, width))
    return y[:, None] ** SUPERELLIPSE_EXPONENT + x**SUPERELLIPSE_EXPONENT <= 1


def encode_shape_mask(mask: Array) -> bytes:
    """Return the coverage of `mask`, from 0 to 255, in each cell of a grid over its bounding box."""
    image = Image.fromarray(mask).convert("L")
    return image.resize((SHAPE_MASK_SIZE, SHAPE_MASK_SIZE), Image.Resampling.BOX, image.getbbox()).tobytes()


def measure_instances(layers: SegmentationMaps, attributes: InstanceAttributes) -> dict[int, InstanceGeometry]:
    """Return each instance's geometry, by instance ID."""
    return {
        key: InstanceGeometry(
            label,
            (x.start + x.stop) / 2,
            y.stop,
            mask.shape[1],
            mask.shape[0],
            attributes.get(key, {}),
            encode_shape_mask(mask),
        )
        for key, label, (y, x), mask in layers.list_instances()
    }
