"""A geometric classifier for images of one shape. It has no weights and shares no code with the model or the data."""

from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from scenewright.scene.layers import Array

RAY_COUNT = 360
RAY_ANGLES = np.arange(RAY_COUNT) * 2 * np.pi / RAY_COUNT
SAMPLES_PER_PIXEL = 2  # along a ray
MIN_CONTRAST = 16  # 8-bit levels
MIN_AREA_FRACTION = 0.005
MAX_EDGE_WIDTH = 2.0  # pixels, in a 128 px image
MAX_OUTLIER_FRACTION = 0.05  # foreground outside the largest component, relative to its area
MAX_FIT_ERROR = 0.035  # RMS distance from the template, relative to the mean radius
SIDE_COUNTS = {"triangle": 3, "square": 4, "pentagon": 5, "hexagon": 6, "heptagon": 7, "octagon": 8, "nonagon": 9}
SHAPES = ("circle", "star", *SIDE_COUNTS)


class ShapePrediction(NamedTuple):
    """Colors are in [0, 1]. `center` and the circumradius `radius` are fractions of the image width.

    `nearest` is the best-fitting template. `is_clean` is true if the shape is sharp, connected and a close fit.
    """

    nearest: str
    is_clean: bool
    fill: Array
    background: Array
    center: Array
    radius: float

    @property
    def name(self) -> str | None:
        return self.nearest if self.is_clean else None


def _build_template(corner_count: int, inner_radius: float) -> Array:
    """Return the [RAY_COUNT] radii of a polygon with corners at radius 1 and midpoints at `inner_radius`."""
    half_angle = np.pi / corner_count
    angles = np.abs((RAY_ANGLES + half_angle) % (2 * half_angle) - half_angle)
    return inner_radius * np.sin(half_angle) / (np.sin(angles) + inner_radius * np.sin(half_angle - angles))


@cache
def _build_templates() -> tuple[list[str], Array]:
    templates = [("circle", np.ones(RAY_COUNT))]
    templates += [("star", _build_template(5, inner_radius)) for inner_radius in (0.35, 0.4, 0.45, 0.5, 0.55)]
    templates += [(name, _build_template(count, np.cos(np.pi / count))) for name, count in SIDE_COUNTS.items()]
    return [name for name, _ in templates], np.array([radii for _, radii in templates])


def classify_shape(image: Image.Image) -> ShapePrediction:
    """Take the border's median as the background, and fit each template to the radii along rays from the centroid."""
    pixels = np.asarray(image.convert("RGB"), float)
    background = np.median(np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]]), 0)
    distance = np.linalg.norm(pixels - background, axis=2)
    fill = np.median(pixels[distance >= 0.5 * ndimage.uniform_filter(distance, 3).max()], 0)
    contrast = float(np.linalg.norm(fill - background))
    alpha = ((pixels - background) @ (fill - background) / max(contrast, 1) ** 2).clip(0, 1)
    components, count = ndimage.label(alpha > 0.5)
    if not count:
        return ShapePrediction("", False, fill / 255, background / 255, np.full(2, 0.5), 0.0)
    mask = components == 1 + np.bincount(components.ravel())[1:].argmax()
    shape_alpha = alpha * ndimage.binary_dilation(mask, iterations=3)
    center = np.array(ndimage.center_of_mass(shape_alpha))

    steps = (np.arange(SAMPLES_PER_PIXEL * max(mask.shape) * 3 // 4) + 0.5) / SAMPLES_PER_PIXEL
    coordinates = center[:, None, None] + np.array([np.sin(RAY_ANGLES), np.cos(RAY_ANGLES)])[..., None] * steps
    radii = ndimage.map_coordinates(shape_alpha, coordinates, order=1).sum(1) / SAMPLES_PER_PIXEL
    names, templates = _build_templates()
    # Least squares over each template's scale and, by circular cross-correlation, its rotation.
    correlations = np.fft.irfft(np.fft.rfft(radii) * np.fft.rfft(templates).conj()).max(1)
    scales = correlations / np.square(templates).sum(1)
    errors = np.sqrt(np.maximum(radii @ radii - scales * correlations, 0) / RAY_COUNT) / radii.mean()
    best = int(errors.argmin())

    perimeter = np.count_nonzero(mask & ~ndimage.binary_erosion(mask))
    is_clean = bool(
        contrast >= MIN_CONTRAST
        and mask.mean() >= MIN_AREA_FRACTION
        and np.count_nonzero((alpha > 0.25) & (alpha < 0.75)) <= perimeter * MAX_EDGE_WIDTH * max(1, image.width / 128)
        and np.count_nonzero(distance > contrast / 2) <= (1 + MAX_OUTLIER_FRACTION) * mask.sum()
        and errors[best] <= MAX_FIT_ERROR * (2 if names[best] == "star" else 1)  # rays cross a star's edges obliquely
    )
    center, radius = (center[::-1] + 0.5) / image.width, scales[best] / image.width
    return ShapePrediction(names[best], is_clean, fill / 255, background / 255, center, radius)
