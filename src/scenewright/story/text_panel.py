"""Choose the shape and position of a full-bleed page's text panel."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from PIL import Image

from scenewright.scene.layers import Array
from scenewright.story.geometry import Rect, compute_overlaps
from scenewright.story.paragraphs import Line, StyledText

HORIZONTAL_PADDING, VERTICAL_PADDING = 1.0, 0.55  # ems of the panel's first text
WIDTH_FRACTIONS = (1, 0.8, 0.62, 0.48, 0.36, 0.26)  # of the area inside the margins
FONT_SCALES = (1, 0.85, 0.7)  # a smaller one is tried only if no panel avoids the boxes
POSITION_COUNT = 13  # along each axis; odd, so that one position is centered
DETAIL_MAP_SIDE = 96  # pixels
MIN_MEAN_DETAIL = 2  # levels of 255: below it, an image's gradients are noise
CLEARANCE = 0.05  # of the page's shorter side. A drawing can extend past its box, so a panel prefers this distance

# The terms of a candidate's cost.
CLEARANCE_WEIGHT = 6.0  # times the fraction of the panel that is within CLEARANCE of a box
DETAIL_WEIGHT = 0.5  # times the image's mean gradient under the panel, relative to the whole image
EDGE_WEIGHT = 0.5  # times the same along its four edges, which should not cut through a sun or a cloud
LINE_WEIGHT = 0.16  # for each line
FLOATING_COST = 0.8  # for a panel that is at neither the top nor the bottom margin
UNALIGNED_COST = 0.25  # for one that is neither centered nor at a side margin
OFF_CENTER_COST = 0.05


class TextBlock(NamedTuple):
    """`lines` are centered in `rect`, in both directions."""

    style: StyledText
    lines: Sequence[Line]
    rect: Rect


class TextPanel(NamedTuple):
    rect: Rect
    blocks: Sequence[TextBlock]


class _WrappedText(NamedTuple):
    style: StyledText
    lines: list[Line]

    @property
    def size(self) -> tuple[float, float]:
        width = max(self.style.measure_width(line.text) for line in self.lines)
        return width, len(self.lines) * self.style.line_height


def place_panel(
    texts: Sequence[StyledText], image: Image.Image, size: tuple[float, float], areas: Sequence[Rect], boxes: Array
) -> TextPanel | None:
    """Return a panel with `texts` that lies in one of `areas` and overlaps none of the [M, 4] `boxes`, if there is one.

    `image` covers a page of `size`. No text is blank. All lengths are in millimeters.
    """
    detail_table, clearance = _build_detail_table(image), CLEARANCE * min(size)
    padded_boxes = boxes + clearance * np.array([-1, -1, 2, 2])
    for scale in FONT_SCALES:
        candidates = []
        for wrapped in _wrap_at_each_width([text.scale_font(scale) for text in texts], areas[0].width):
            for area in areas:
                rects, costs = _list_positions(_measure_panel(wrapped), area)
                costs += LINE_WEIGHT * sum(len(text.lines) for text in wrapped)
                costs += _compute_detail_costs(detail_table, rects / np.tile(size, 2))
                costs += CLEARANCE_WEIGHT * compute_overlaps(rects, padded_boxes).sum(1) / rects[:, 2:].prod(1)
                if (is_free := ~compute_overlaps(rects, boxes).any(1)).any():
                    index = costs[is_free].argmin()
                    candidates.append((costs[is_free][index], Rect(*rects[is_free][index].tolist()), wrapped))
        if candidates:
            _, rect, wrapped = min(candidates, key=lambda candidate: candidate[0])
            return _build_panel(rect, wrapped)
    return None


def _wrap_at_each_width(texts: Sequence[StyledText], max_width: float) -> Iterator[list[_WrappedText]]:
    """Skip the widths that would break a word."""
    padding = 2 * HORIZONTAL_PADDING * texts[0].em_size
    min_width = max(text.measure_longest_word(max_width) for text in texts)
    for fraction in WIDTH_FRACTIONS:
        if (width := fraction * max_width - padding) >= min_width:
            yield [_WrappedText(text, text.balance_lines(width)) for text in texts]


def _measure_panel(wrapped: Sequence[_WrappedText]) -> tuple[float, float]:
    widths, heights = zip(*(text.size for text in wrapped), strict=True)
    em_size = wrapped[0].style.em_size
    return max(widths) + 2 * HORIZONTAL_PADDING * em_size, sum(heights) + 2 * VERTICAL_PADDING * em_size


def _list_positions(size: tuple[float, float], area: Rect) -> tuple[Array, Array]:
    """Return the [N, 4] rectangles of `size` on a grid over `area`, and the [N] cost of each position."""
    (width, height), steps = size, np.linspace(0, 1, POSITION_COUNT if size[1] <= area.height else 0)
    x, y = (grid.ravel() for grid in np.meshgrid(steps, steps))
    lefts, tops = area.left + x * (area.width - width), area.top + y * (area.height - height)
    costs = FLOATING_COST * (y % 1 != 0) + UNALIGNED_COST * (x % 0.5 != 0) + OFF_CENTER_COST * (x != 0.5)
    return np.column_stack([lefts, tops, np.full_like(x, width), np.full_like(x, height)]), costs


def _build_detail_table(image: Image.Image) -> Array:
    """Return the summed-area table of the gradient magnitude, relative to its mean."""
    pixels = np.asarray(image.resize((DETAIL_MAP_SIDE,) * 2, Image.Resampling.BOX).convert("RGB"), np.float32)
    detail = np.hypot(*np.gradient(pixels, axis=(0, 1))).max(-1)
    return np.pad(detail / max(detail.mean(), MIN_MEAN_DETAIL), ((1, 0), (1, 0))).cumsum(0).cumsum(1)


def _compute_detail_costs(table: Array, rects: Array) -> Array:
    """`rects` are [N, 4] fractions of the image."""
    costs = DETAIL_WEIGHT * _compute_mean_detail(table, rects)
    for axis, side in product((0, 1), repeat=2):
        edges = rects.copy()
        edges[:, axis] += side * (rects[:, axis + 2] - 1 / DETAIL_MAP_SIDE)
        edges[:, axis + 2] = 1 / DETAIL_MAP_SIDE
        costs += EDGE_WEIGHT / 4 * _compute_mean_detail(table, edges)
    return costs


def _compute_mean_detail(table: Array, rects: Array) -> Array:
    """`rects` are [N, 4] fractions of the image."""
    left, top = np.floor(rects[:, :2] * DETAIL_MAP_SIDE).astype(int).T
    right, bottom = np.ceil((rects[:, :2] + rects[:, 2:]) * DETAIL_MAP_SIDE).astype(int).T
    total = table[bottom, right] - table[top, right] - table[bottom, left] + table[top, left]
    return total / ((right - left) * (bottom - top))


def _build_panel(rect: Rect, wrapped: Sequence[_WrappedText]) -> TextPanel:
    blocks, top = [], rect.top + VERTICAL_PADDING * wrapped[0].style.em_size
    for text in wrapped:
        blocks.append(TextBlock(text.style, text.lines, Rect(rect.left, top, rect.width, text.size[1])))
        top += text.size[1]
    return TextPanel(rect, blocks)
