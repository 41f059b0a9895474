"""Tests of whether an imported image is in a model's domain. They need no statistics of the training data."""

import numpy as np
from PIL import Image
from scipy.spatial import KDTree
from torch import Tensor

from scenewright.scene.classes import ClassList
from scenewright.scene.layers import Array

SKETCH_SAMPLE_SIZE = 64, 64
MAX_COLOR_ERROR = 4  # in 8-bit levels, from a class color; JPEG shifts a flat color by about this much
BLANK_MARGIN = 8  # a pixel this close to black or white may be an unpainted canvas
MIN_PAINTED_FRACTION = 0.01
MIN_CLASS_COLOR_FRACTION = 0.7  # of the painted pixels; soft-brush sketches measure 0.93, and photos under 0.1

MAX_MEDIAN_ERROR, MAX_RMS_ERROR = 6, 32  # in 8-bit levels; docs/editing.md has the measured ranges
MAX_EXCESS_LOSS = 6.0  # in nats per token

MAX_FLAT_COLOR_ERROR = 12  # in 8-bit levels
MIN_TWO_COLOR_FRACTION = 0.8  # the rest may be anti-aliased edges or JPEG ringing


def is_color_coded_sketch(image: Image.Image, classes: ClassList) -> bool:
    pixels = np.asarray(image.convert("RGB").resize(SKETCH_SAMPLE_SIZE, Image.Resampling.NEAREST)).reshape(-1, 3)
    is_painted = (pixels.max(1) > BLANK_MARGIN) & (pixels.min(1) < 255 - BLANK_MARGIN)
    if is_painted.mean() < MIN_PAINTED_FRACTION:
        return False
    distances, _ = KDTree([entry.rgb for entry in classes.entries]).query(pixels[is_painted], p=np.inf)
    return bool((distances <= MAX_COLOR_ERROR).mean() >= MIN_CLASS_COLOR_FRACTION)


def has_two_colors(image: Image.Image) -> bool:
    """Whether nearly all pixels have one of two flat colors."""
    remaining = np.asarray(image.convert("RGB").resize(SKETCH_SAMPLE_SIZE, Image.Resampling.NEAREST)).reshape(-1, 3)
    max_remaining_count = (1 - MIN_TWO_COLOR_FRACTION) * len(remaining)
    for _ in range(2):
        _, indices, counts = np.unique(remaining // 8, axis=0, return_inverse=True, return_counts=True)
        dominant = remaining[indices == counts.argmax()].mean(0)
        remaining = remaining[np.abs(remaining - dominant).max(1) > MAX_FLAT_COLOR_ERROR]
        if len(remaining) <= max_remaining_count:
            return True
    return False


def measure_errors(image: Image.Image, reconstruction: Image.Image) -> tuple[float, float]:
    """Return the median and the RMS error, in 8-bit levels."""
    errors = np.abs(np.asarray(image, float) - np.asarray(reconstruction, float))
    return float(np.median(errors.mean(-1))), float(np.sqrt(np.square(errors).mean()))


def is_typical(logits: Tensor, tokens: Array) -> bool:
    """Whether the loss of [T] `tokens` is near the entropy of their [T, V] `logits`, which is its expected value.

    The comparison calibrates itself: a model of photos has a high loss on a photo, but also a high entropy.
    """
    log_probabilities = logits.float().log_softmax(-1).numpy()
    entropy = -(np.exp(log_probabilities) * log_probabilities).sum(-1)
    return bool((-log_probabilities[np.arange(len(tokens)), tokens] - entropy).mean() <= MAX_EXCESS_LOSS)
