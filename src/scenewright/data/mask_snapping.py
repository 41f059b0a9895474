"""Moves the boundaries of an imprecise mask to the edges of its image, with a joint bilateral filter."""

import numpy as np
from PIL import Image
from scipy import ndimage

from scenewright.scene.layers import Array

DOWNSCALE = 2
WINDOW_RADIUS = 2  # in samples
SAMPLE_SPACINGS = (6, 4, 2)  # in downscaled pixels, for each iteration
COLOR_SCALE = 9.0  # the mean absolute difference, in 8-bit levels, at which a neighbor's weight falls to 1 / e


def snap_mask(labels: Array, image: Image.Image) -> Array:
    """Return [H, W] `labels` in which each pixel has the label that prevails among nearby pixels of its color."""
    values = np.unique(labels)
    if len(values) == 1:
        return labels
    colors = np.asarray(image.reduce(DOWNSCALE), np.float32).transpose(2, 0, 1).copy()
    scores = (labels[::DOWNSCALE, ::DOWNSCALE] == values[:, None, None]).astype(np.float32)
    for spacing in SAMPLE_SPACINGS:
        scores = _filter_scores(scores, colors, spacing) ** 2
        scores /= scores.sum(0)
    smoothed = ndimage.uniform_filter(scores, (1, 3, 3))
    planes = [Image.fromarray(plane).resize(image.size, Image.Resampling.BILINEAR) for plane in smoothed]
    return values[np.argmax([np.asarray(plane) for plane in planes], 0)]


def _filter_scores(scores: Array, colors: Array, spacing: int) -> Array:
    """Sum the [K, h, w] `scores` of each pixel's neighbors, weighted by the similarity of their [3, h, w] `colors`."""
    radius, (height, width) = WINDOW_RADIUS * spacing, scores.shape[1:]
    padded = np.pad(np.concatenate([colors, scores]), [(0, 0), (radius, radius), (radius, radius)], "edge")
    total = np.zeros_like(scores)
    for row, column in np.ndindex(2 * WINDOW_RADIUS + 1, 2 * WINDOW_RADIUS + 1):
        neighbors = padded[:, row * spacing :, column * spacing :][:, :height, :width]
        total += np.exp(np.abs(neighbors[:3] - colors).sum(0) / (-3 * COLOR_SCALE)) * neighbors[3:]
    return total
