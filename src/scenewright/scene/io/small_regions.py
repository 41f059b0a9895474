"""Recover the regions of a sketch that lossy compression left without a flat interior.

JPEG ringing extends through a 16-pixel block, so it covers all of a small object. But its mean is near zero and, unlike
a soft brush, it leaves edges sharp. So a region is accepted if its mean color is a class color and its edge is sharp.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.linalg import norm
from scipy import ndimage

from scenewright.scene.classes import IGNORE_LABEL
from scenewright.scene.io.color_matching import sample_pixels
from scenewright.scene.layers import EIGHT_CONNECTIVITY, Array, fill_from_nearest

# Colors here are JPEG's YCbCr, with chroma scaled down because it is subsampled and more coarsely quantized than luma.
CHROMA_WEIGHT = 0.4
RGB_TO_YCBCR = np.array([[0.299, 0.587, 0.114], [-0.1687, -0.3313, 0.5], [0.5, -0.4187, -0.0813]])
RGB_TO_WEIGHTED_YCBCR = (RGB_TO_YCBCR.T * [1, CHROMA_WEIGHT, CHROMA_WEIGHT]).astype(np.float32)

SEED_RADIUS = 2  # pixels: a seed is the center of a 5x5 patch inside a region
MIN_RADIUS = 3.5  # pixels, of a region's inscribed circle; a thinner region may be a blended edge
WINDOW_RADIUS = 32  # pixels around a seed, in which its region is fitted
CANDIDATE_COUNT = 3  # classes that are fitted for each seed
MAX_REJECTIONS = 300  # bounds the time for a textured brush, where every seed is rejected
MIN_GRADIENT_FIT = 0.78  # the fraction of the variance around a seed that a plane explains, in a soft edge
MAX_NOISE = 12  # the color distance that ringing can cause within a patch
MAX_MEAN_ERROR = 7  # from a small region's mean color to its class color
SMALL_RADIUS = 8  # pixels: beyond it, the mean is more precise, and MAX_MEAN_ERROR shrinks in proportion
# The fraction of an edge's contrast that must lie within 2 pixels of it. Subsampling blurs chroma more than luma.
MIN_CHROMA_SHARPNESS, MIN_LUMA_SHARPNESS = 0.25, 0.66
MIN_BLEND_SHARPNESS = 0.6  # for a color that a soft edge between two adjacent classes could also have


class _RegionFit(NamedTuple):
    error: float
    is_accepted: bool
    label: int
    mask: Array


def recover_small_regions(rgb: Array, labels: Array, trusted: Array, palette: Array) -> None:
    """Add each recovered region to `labels` and `trusted`, in place.

    `labels` has the label of the nearest `trusted` pixel everywhere. The last color of `palette` is IGNORE_LABEL's.
    """
    colors = palette.astype(np.float32) @ RGB_TO_WEIGHTED_YCBCR
    rows, columns, means = _find_seeds(rgb, labels, trusted, palette)
    pending = np.zeros(labels.shape, bool)
    pending[rows, columns] = True
    rejection_count = 0
    for y, x, mean in zip(rows.tolist(), columns.tolist(), means, strict=True):
        if not pending[y, x]:
            continue
        distances = norm(colors - mean, axis=1)
        if distances[labels[y, x]] == distances.min():  # the seed already has the best label
            continue
        top, left = max(y - WINDOW_RADIUS, 0), max(x - WINDOW_RADIUS, 0)
        window = np.s_[top : y + WINDOW_RADIUS, left : x + WINDOW_RADIUS]
        pixels, seed = rgb[window] @ RGB_TO_WEIGHTED_YCBCR, (y - top, x - left)
        nearest = [index for index in distances.argsort()[:CANDIDATE_COUNT] if distances[index] <= 2 * MAX_NOISE]
        candidates = [IGNORE_LABEL if index == len(colors) - 1 else index for index in nearest]
        candidates = [label for label in candidates if label != labels[y, x]]
        fits = [_fit_region(pixels, labels[window], trusted[window], colors, label, seed) for label in candidates]
        if (best := min(filter(None, fits), key=lambda fit: fit.error, default=None)) and best.is_accepted:
            labels[window][best.mask], trusted[window][best.mask] = best.label, True
            pending[window] &= ~ndimage.binary_dilation(best.mask, iterations=SEED_RADIUS)
        else:
            pending[window] &= norm(pixels - mean, axis=-1) > MAX_MEAN_ERROR
            if (rejection_count := rejection_count + 1) == MAX_REJECTIONS:
                return


def _find_seeds(rgb: Array, labels: Array, trusted: Array, palette: Array) -> tuple[Array, Array, Array]:
    """Return the rows, columns and [N, 3] mean colors of patches that differ from their label, most uniform first."""
    side = 2 * SEED_RADIUS + 1
    # Pixels far from all trusted ones belong to a photo or an unknown color, and would take long to fit.
    differs = ~trusted & ndimage.maximum_filter(trusted, 2 * WINDOW_RADIUS + 1)
    differs[differs] = norm(rgb[differs] - palette.astype(np.float32)[labels[differs]], axis=-1) > MAX_NOISE
    rows, columns = (2 * index for index in ndimage.minimum_filter(differs, side, mode="constant")[::2, ::2].nonzero())
    is_candidate = ~_find_gradients(rgb, rows, columns)
    rows, columns = rows[is_candidate], columns[is_candidate]
    if len(rows) == 0:
        return rows, columns, np.zeros((0, 3))
    patches = sliding_window_view(rgb, (side, side), (0, 1))[rows - SEED_RADIUS, columns - SEED_RADIUS]
    patches = RGB_TO_WEIGHTED_YCBCR.T @ patches.reshape(len(rows), 3, -1)
    deviations = norm(patches.std(-1), axis=-1)
    order = deviations.argsort(stable=True)[: (deviations <= 2 * MAX_NOISE).sum()]
    return rows[order], columns[order], patches.mean(-1)[order]


def _find_gradients(rgb: Array, rows: Array, columns: Array) -> Array:
    """Return [N] bool: where the 9x9 neighborhood is a linear gradient. Fitting a region there is slow, and fails."""
    offsets = np.mgrid[-4:5:4, -4:5:4].reshape(2, -1)
    patches = sample_pixels(rgb, rows + offsets[0, :, None], columns + offsets[1, :, None]).astype(np.float32)
    patches -= patches.mean(0)
    basis = (offsets / norm(offsets, axis=1, keepdims=True)).astype(np.float32)
    explained = (np.tensordot(basis, patches, 1) ** 2).sum(0).sum(-1)
    return explained > MIN_GRADIENT_FIT * (patches**2).sum(0).sum(-1)


def _fit_region(
    pixels: Array, labels: Array, trusted: Array, colors: Array, label: int, seed: tuple[int, int]
) -> _RegionFit | None:
    """Fit the region around `seed` on the hypothesis that it has `label`. The arrays cover one window."""
    if not (is_other := labels != label).any():
        return None
    background = colors[labels if is_other.all() else fill_from_nearest(labels, is_other)]
    distances, contrast = norm(pixels - colors[label], axis=-1), background - colors[label]
    other_distances = [norm(pixels - colors[other], axis=-1) for other in np.unique(labels[is_other])]
    is_member = distances < np.min(other_distances, axis=0)
    is_member &= distances < np.maximum(0.6 * norm(contrast, axis=-1), MAX_NOISE)  # excludes an adjacent object
    is_member = ndimage.binary_fill_holes(is_member) & ~(trusted & is_other)
    components, _ = ndimage.label(ndimage.binary_opening(is_member, EIGHT_CONNECTIVITY))
    if components[seed] == 0:
        return None
    mask = components == components[seed]
    depth = ndimage.distance_transform_edt(mask) - ndimage.distance_transform_edt(~mask)  # negative outside
    core, inner, outer = depth > 2, (depth > 1) & (depth <= 2), (depth >= -2) & (depth < -1)
    if depth.max() < MIN_RADIUS or not outer.any():
        return None

    residual = pixels - np.where(mask[..., None], colors[label], background)
    core_error = norm(residual[core].mean(0))
    total_error = norm(residual[depth > -3].sum(0)) / mask.sum()  # includes the color that bled across the edge
    edge_contrast = norm(contrast[outer], axis=-1).mean()
    sharpness = (distances[outer].mean() - distances[inner].mean()) / edge_contrast
    luma_fraction = (np.abs(contrast[outer][:, 0]).mean() / edge_contrast) ** 2
    min_sharpness = MIN_CHROMA_SHARPNESS + luma_fraction * (MIN_LUMA_SHARPNESS - MIN_CHROMA_SHARPNESS)
    adjacent_colors = colors[np.unique(labels[is_other & (depth > -8)])]
    may_be_blend = compute_blend_distances(colors[[label]], adjacent_colors)[0] <= MAX_MEAN_ERROR
    if may_be_blend and (sharpness < MIN_BLEND_SHARPNESS or total_error > MAX_MEAN_ERROR):
        return None
    max_error = MAX_MEAN_ERROR * min(1, SMALL_RADIUS / depth.max())
    is_accepted = bool(sharpness >= min_sharpness and core_error <= max_error)
    return _RegionFit(float(core_error + total_error / 2), is_accepted, label, mask)


def compute_blend_distances(colors: Array, class_colors: Array) -> Array:
    """Return the distance of each of [N, 3] `colors` to the nearest segment between two of [K, 3] `class_colors`."""
    best = np.full(len(colors), np.inf)
    for start in class_colors:
        lines, offsets = class_colors - start, colors - start
        along, lengths = offsets @ lines.T, (lines**2).sum(1)
        fractions = (along / np.maximum(lengths, 1)).clip(0, 1)
        best = np.minimum(best, (offsets**2).sum(1) + (fractions**2 * lengths - 2 * fractions * along).min(1))
    return np.sqrt(best.clip(0))
