"""Parse a large sketch from a subsample of its pixels, and restore its edges and thin regions at full resolution.

Nearly every pixel of a sketch equals the sample of its block, so only the few others need work of their own.
"""

import math
from itertools import product

import numpy as np
from numpy.linalg import norm
from scipy import ndimage

from scenewright.scene.classes import ClassList
from scenewright.scene.io.color_matching import (
    FLAT_TOLERANCE,
    MAX_COLOR_DISTANCE,
    MIN_FLAT_PIXELS,
    match_palette,
    sample_pixels,
)
from scenewright.scene.layers import EIGHT_CONNECTIVITY, Array, SegmentationMaps

MAX_SAMPLE_COUNT = 2**20
THIN_REGION_WIDTH = 4  # blocks: a narrower region may have no flat interior in the subsample
MIN_EDGE_SHARPNESS = 0.6  # the fraction of the contrast at the edge of a thin region that lies within 2 pixels


class SubsampledSketch:
    """`pixels` is [H, W, 4] uint8, of which the last channel is padding. `samples` is [h, w, 3], one for each block.

    `sample_matches` and `sample_distances` are the result of `match_palette` for `samples`.
    """

    def __init__(self, pixels: Array, palette: Array) -> None:
        self._pixels, self._palette = pixels, palette
        self.stride = stride = math.ceil(math.sqrt(pixels.shape[0] * pixels.shape[1] / MAX_SAMPLE_COUNT))
        packed = pixels.view(np.uint32)[..., 0]
        self.samples = np.ascontiguousarray(pixels[::stride, ::stride, :3])
        # The residual pixels are those that differ from the sample at the top left of their block.
        sample_rows = packed[::stride, ::stride].repeat(stride, 1)[:, : packed.shape[1]]
        is_residual = np.empty(packed.shape, bool)
        for offset in range(stride):
            rows = packed[offset::stride]
            is_residual[offset::stride] = rows != sample_rows[: len(rows)]
        self._indices = np.flatnonzero(is_residual)
        self._labels, self._distances = match_palette(packed.take(self._indices)[:, None].view(np.uint8), palette)
        self.sample_matches, self.sample_distances = match_palette(self.samples, palette)

    @property
    def has_only_class_colors(self) -> bool:
        return not (self._distances.any() or self.sample_distances.any())

    def match_exact_labels(self) -> Array:
        """Return the [H, W] labels of a sketch that `has_only_class_colors`."""
        labels = self._repeat_blocks(self.sample_matches)
        labels.put(self._indices, self._labels)
        return labels

    def upsample_labels(self, sample_labels: Array) -> Array:
        """Return [H, W] labels from the [h, w] `sample_labels`."""
        labels = self._repeat_blocks(sample_labels)
        if self.stride > 1:
            self._refine_edges(labels, sample_labels)
            self._restore_thin_regions(labels, sample_labels)
        return labels

    def _repeat_blocks(self, values: Array) -> Array:
        height, width = self._pixels.shape[:2]
        return values.repeat(self.stride, 1)[:, :width].repeat(self.stride, 0)[:height]

    def _refine_edges(self, labels: Array, sample_labels: Array) -> None:
        """In a block between samples of different labels, give each pixel the one with the nearest color, in place."""
        padded, (height, width) = np.pad(sample_labels, (0, 1), "edge"), sample_labels.shape
        corners = [padded[y : y + height, x : x + width] for y, x in product((0, 1), repeat=2)]
        blocks = np.logical_or.reduce([corner != sample_labels for corner in corners[1:]]).nonzero()
        candidates = np.stack([corner[blocks] for corner in corners], axis=1)
        for offset in product(range(self.stride), repeat=2):
            rows, columns = (
                np.minimum(block * self.stride + shift, side - 1)
                for block, shift, side in zip(blocks, offset, labels.shape, strict=True)
            )
            errors = ((self._palette[candidates] - self._pixels[rows, columns, None, :3]) ** 2).sum(-1)
            labels[rows, columns] = candidates[np.arange(len(rows)), errors.argmin(1)]

    def _restore_thin_regions(self, labels: Array, sample_labels: Array) -> None:
        """Add, in place, the regions of a class color that have a flat interior only at full resolution."""
        # Such a pixel is a residual, or equals a sample that took the label of a neighboring region.
        is_relabeled = (self.sample_distances <= MAX_COLOR_DISTANCE) & (self.sample_matches != sample_labels)
        is_candidate = self._repeat_blocks(is_relabeled)
        is_mismatch = (self._distances <= MAX_COLOR_DISTANCE) & (self._labels != labels.take(self._indices))
        is_candidate.put(self._indices, is_mismatch)
        rows, columns = np.divmod(np.flatnonzero(is_candidate), labels.shape[1])
        rows, columns = self._find_thin_region_seeds(rows, columns)
        matches = match_palette(self._pixels[rows, columns], self._palette)[0]
        margin = THIN_REGION_WIDTH * self.stride
        for label in np.unique(matches):
            y, x = rows[matches == label], columns[matches == label]
            if len(y) < MIN_FLAT_PIXELS:
                continue
            top, left = max(y.min() - margin, 0), max(x.min() - margin, 0)
            window = np.s_[top : y.max() + margin, left : x.max() + margin]
            nearest, distances = match_palette(self._pixels[window], self._palette)
            components, _ = ndimage.label((nearest == label) & (distances <= MAX_COLOR_DISTANCE), EIGHT_CONNECTIVITY)
            seed_counts = np.bincount(components[y - top, x - left], minlength=components.max() + 1)
            labels[window][(seed_counts >= MIN_FLAT_PIXELS)[components]] = label

    def _find_thin_region_seeds(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        """Return those of the given pixels that are flat, and that have a sharp edge on two opposite sides."""
        distance, seeds = THIN_REGION_WIDTH * self.stride, []
        for axis in np.eye(2, dtype=int):
            # A blend lies between the colors on its two sides. This test is cheap, and excludes most pixels.
            before, after = self._sample_differences(rows, columns, np.outer([-distance, distance], axis))
            is_extremum = (before * after).sum(1) > MAX_COLOR_DISTANCE**2
            y, x = rows[is_extremum], columns[is_extremum]
            neighbors = self._sample_differences(y, x, np.mgrid[-1:2, -1:2].reshape(2, -1).T)
            is_flat = (np.ptp(neighbors, axis=0) <= FLAT_TOLERANCE).all(1)
            y, x = y[is_flat], x[is_flat]
            for direction in (-axis, axis):
                profile = self._sample_differences(y, x, np.outer(np.arange(distance + 1), direction))
                contrast = norm(profile, axis=-1).max(0)
                is_sharp = norm(profile[2:] - profile[:-2], axis=-1).max(0) >= MIN_EDGE_SHARPNESS * contrast
                y, x = y[is_sharp], x[is_sharp]
            seeds.append((y, x))
        rows, columns = np.concatenate(seeds, axis=1)
        return rows, columns

    def _sample_differences(self, rows: Array, columns: Array, offsets: Array) -> Array:
        """Return the [K, N, 3] colors at [K, 2] `offsets` from N pixels, minus each pixel's own color."""
        colors = sample_pixels(self._pixels, rows + offsets[:, :1], columns + offsets[:, 1:])
        return colors[..., :3] - self._pixels[rows, columns, :3].astype(np.float32)


def merge_fragments(labels: Array, classes: ClassList, max_area: int) -> SegmentationMaps:
    """Build the layers. An instance of at most `max_area` pixels, broken off a sharp corner, joins its surroundings."""
    layers = SegmentationMaps.from_labels(labels, classes)
    areas = np.bincount(layers.instances[layers.instances > 0])
    if not (is_fragment := (areas > 0) & (areas <= max_area)).any():
        return layers
    for instance_id, label, region, mask in layers.list_instances():
        if is_fragment[instance_id]:
            window = labels[tuple(slice(max(side.start - 1, 0), side.stop + 1) for side in region)]
            labels[region][mask] = np.bincount(window[window != label] + 1).argmax() - 1
    return SegmentationMaps.from_labels(labels, classes)
