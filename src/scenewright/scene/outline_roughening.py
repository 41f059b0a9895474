"""Gives painted outlines the irregularity of natural ones, by displacing a label map with fractal noise.

A decoder that follows the class map draws a polygon as a polygon. Each class has a roughness from 0 to 1, and a
boundary gets the lower of its two classes', so a tree is ragged against the sky while a shoreline stays level.
"""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np
from scipy import ndimage

from scenewright.scene.layers import Array

# Each octave's correlation length and its RMS displacement at roughness 1, in pixels, and the power of the roughness
# that scales it. So only the roughest classes get the finest detail.
OCTAVES = ((10, 3.0, 1), (4, 2.1, 1), (1.5, 1.7, 2), (0.6, 1.3, 3))
BOUNDARY_WIDTH = 17  # pixels, within which the lower roughness applies
TRANSITION_WIDTH = 9


def roughen_outlines(labels: Array, roughness: Mapping[int, float]) -> Array:
    """Return the displaced [H, W] `labels`. A label that `roughness` lacks keeps its outline.

    The noise depends only on the position, so an edit moves no distant outline.
    """
    if not roughness:
        return labels
    strength = np.zeros(labels.shape, np.float32)
    for label, value in roughness.items():
        strength[labels == label] = value
    strength = ndimage.uniform_filter(ndimage.minimum_filter(strength, BOUNDARY_WIDTH), TRANSITION_WIDTH)
    octaves = zip(OCTAVES, _generate_noise(labels.shape), strict=True)
    offsets = sum(amplitude * strength**power * noise for (_, amplitude, power), noise in octaves)
    return ndimage.map_coordinates(labels, np.indices(labels.shape) + offsets, order=0, mode="nearest")


@lru_cache(8)
def _generate_noise(shape: tuple[int, ...]) -> list[Array]:
    """Return each octave's [2, H, W] vertical and horizontal noise, with unit variance."""
    rng = np.random.default_rng(0)
    fields = [ndimage.gaussian_filter(rng.standard_normal((2, *shape), np.float32), (0, x, x)) for x, *_ in OCTAVES]
    return [field / field.std() for field in fields]
