"""Compare a sketch's pixels with the class colors. Color distances are Euclidean, in levels from 0 to 255."""

import numpy as np

from scenewright.scene.classes import IGNORE_LABEL
from scenewright.scene.layers import Array

MAX_COLOR_DISTANCE = 12  # from a class color, for a pixel to match that class
FLAT_TOLERANCE = 6  # the maximum range of each channel in a flat pixel's 3x3 neighborhood
MIN_FLAT_PIXELS = 4  # in a uniform region


def match_palette(rgb: Array, palette: Array) -> tuple[Array, Array]:
    """Return the label of the nearest `palette` color to each of [..., 3] `rgb`, and the distance to it, rounded up.

    The last color of `palette` is IGNORE_LABEL's.
    """
    packed = rgb[..., 0].astype(np.int32) << 16 | rgb[..., 1].astype(np.int32) << 8 | rgb[..., 2]
    present = np.zeros(2**24, bool)
    present[packed] = True
    labels, distances = np.zeros(2**24, np.int16), np.zeros(2**24, np.int16)
    unique_colors = np.flatnonzero(present)
    for chunk in np.array_split(unique_colors, 1 + len(unique_colors) // 16_384):
        colors = np.stack([chunk >> 16, chunk >> 8 & 255, chunk & 255], axis=-1).astype(np.float32)
        squared = (colors**2).sum(1)[:, None] - 2 * colors @ palette.T.astype(np.float32) + (palette**2).sum(1)
        rows = squared.argmin(1)
        labels[chunk] = np.where(rows == len(palette) - 1, IGNORE_LABEL, rows)
        distances[chunk] = np.ceil(np.sqrt(squared.min(1)))
    return labels[packed], distances[packed]


def find_flat_pixels(rgb: Array, tolerance: int) -> Array:
    """Return [H, W] bool: where each channel's range in the 3x3 neighborhood is at most `tolerance`."""
    high = low = np.pad(rgb, ((1, 1), (1, 1), (0, 0)), "edge")
    for _ in range(2):
        high = np.maximum(np.maximum(high[:-2], high[1:-1]), high[2:]).swapaxes(0, 1)
        low = np.minimum(np.minimum(low[:-2], low[1:-1]), low[2:]).swapaxes(0, 1)
    is_flat = high - low <= tolerance
    return is_flat[..., 0] & is_flat[..., 1] & is_flat[..., 2]


def sample_pixels(array: Array, rows: Array, columns: Array) -> Array:
    """Return `array[rows, columns]`, with each index clamped to the array."""
    return array[rows.clip(0, array.shape[0] - 1), columns.clip(0, array.shape[1] - 1)]
