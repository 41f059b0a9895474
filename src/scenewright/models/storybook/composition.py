"""Places a prompt's subjects on the canvas: in rows by zone, each at the largest scale that fits."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator

from scenewright.models.inpainting import downsample_mask
from scenewright.models.storybook.boxes.drawing_cells import SNAP_STEP
from scenewright.models.storybook.contacts import Rectangle
from scenewright.models.storybook.groups import ContactGroup, PlacedSubject, build_groups, place_group
from scenewright.models.storybook.subjects import Subject
from scenewright.scene.layers import Array

SCENERY_SIZE = 5  # meters; a plant or a building of this size stands behind the other subjects
SCENERY_SCALE, PROP_SCALE = 1.3, 0.8  # of the back row, relative to the foreground
STAGGER = 0.16  # of the height; several floating subjects alternate above and below their baseline
MAX_PROP_SHIFT, MIN_PROP_SCALE = 12, 0.7  # in pixels from its baseline, and relative; otherwise a prop is omitted
POND_BASELINE = 0.84
MIN_EXTENT = 32  # pixels
SHRINK_FACTOR = 0.85  # for each attempt that finds no free area
GAP = 0.1  # between neighbors, relative to the first subject's extent
MAX_SINGLE_WIDTH, SINGLE_SCALE_RANGE = 0.66, (0.85, 1)  # leave a margin around a subject that is alone in its row
GAP_JITTER, SIDE_SHIFT = 0.3, 0.8  # of the gap between neighbors
BASELINE_JITTER = 0.025  # of the height
PROP_CENTERS = (0.22, 0.78)  # of the width
VERTICAL_COST, OVERLAP_COST = 8, 600  # per pixel and for a full overlap, relative to a horizontal shift of one pixel
MAX_BACKGROUND_OVERLAP = 0.45
SIDE_ORDER = {"left": -1, "right": 1}


class Row(NamedTuple):
    """A row's limits and baseline, as fractions of the image. A background row may be partly occluded."""

    bottom: float
    max_height: float
    max_width: float
    is_background: bool = False
    stagger: float = 0


ROWS = {
    "front": Row(0.92, 0.56, 0.94),
    "floating": Row(0.72, 0.46, 0.92),
    "air": Row(0.42, 0.32, 0.8),
    "back": Row(0.78, 0.56, 0.62, True),
    "wall": Row(0.4, 0.3, 0.5, True),
    "sky": Row(0.4, 0.36, 0.8, True),
}


class _Canvas(NamedTuple):
    """The sizes are in pixels, and the masks have one cell for each `SNAP_STEP` pixels."""

    width: int
    height: int
    left: int  # of the free area
    span: int  # that area's width
    is_free: Array
    is_occupied: Array

    @classmethod
    def from_mask(cls, is_free: Array) -> _Canvas | None:
        height, width = is_free.shape
        cells = ~downsample_mask(~is_free, (height // SNAP_STEP, width // SNAP_STEP))
        if not len(columns := SNAP_STEP * np.flatnonzero(cells.any(0))):
            return None
        return cls(width, height, columns[0], columns[-1] + SNAP_STEP - columns[0], cells, np.zeros_like(cells))


def compose_subjects(
    subjects: Sequence[Subject],
    get_aspect_ratio: Callable[[Subject], float],
    is_free: Array,
    place: str,
    rng: Generator,
) -> list[PlacedSubject]:
    """Return boxes from back to front, inside the pixels of the [H, W] `is_free`. A subject without room is omitted."""
    if not subjects or not (canvas := _Canvas.from_mask(is_free)):
        return []
    groups = build_groups(subjects, get_aspect_ratio)
    is_chase = any(subject.relation == "following" for subject in subjects)
    placed: list[PlacedSubject] = []
    max_scale = np.inf  # pixels per unit, which the first row sets for those in the foreground
    for name, row in ROWS.items():
        if not (members := _order_groups([x for x in groups if _select_row(x, len(groups), place) == name])):
            continue
        row = row._replace(bottom=POND_BASELINE) if (name, place) == ("front", "pond") else row
        row = row._replace(stagger=STAGGER * (name == "floating" and len(members) > 2))
        scale = _fit_row_scale(name, row, members, canvas, max_scale, rng)
        max_scale = max_scale if row.is_background else scale
        anchors = placed if name == "air" else []
        targets = _sample_targets(row, members, scale, canvas, anchors, rng)
        for index, (group, target) in enumerate(zip(members, targets, strict=True)):
            if box := _find_free_box(group, scale, target, canvas, row.is_background):
                is_left = index < len(members) / 2 if len(members) > 1 else target[0] < canvas.left + canvas.span / 2
                members_placed = place_group(group, box, faces_right=is_chase or is_left)
                placed = members_placed + placed if row.is_background else placed + members_placed
    return placed


def _fit_row_scale(
    name: str, row: Row, members: Sequence[ContactGroup], canvas: _Canvas, max_scale: float, rng: Generator
) -> float:
    """Return the row's pixels per unit. `max_scale` is that of the foreground rows so far."""
    root, total_width = members[0].root, sum(group.bounds.width for group in members) + GAP * (len(members) - 1)
    scale = min(
        row.max_height * canvas.height / max(group.bounds.height for group in members),
        (row.max_width + 2 * row.stagger) * canvas.span / total_width,
    )
    if name == "back":
        return min(scale, max_scale * (PROP_SCALE if root.is_prop else SCENERY_SCALE))
    if row.is_background:
        return scale * PROP_SCALE**2 if name == "sky" and root.is_prop else scale
    if len(members) == 1:
        scale = min(scale, MAX_SINGLE_WIDTH * canvas.width / total_width) * min(1, root.scale)
        scale *= rng.uniform(*SINGLE_SCALE_RANGE)
    return min(scale, max_scale)


def _sample_targets(
    row: Row,
    members: Sequence[ContactGroup],
    scale: float,
    canvas: _Canvas,
    anchors: Sequence[PlacedSubject],
    rng: Generator,
) -> Iterator[tuple[float, float]]:
    """Yield each group's bottom center. Groups are evenly spaced, but one that relates to `anchors` is above it."""
    widths = scale * np.array([group.bounds.width for group in members])
    gap = (canvas.span - widths.sum()) / (len(members) + 1)
    for index, (group, x) in enumerate(zip(members, canvas.left + np.cumsum(gap + widths) - widths / 2, strict=True)):
        side = next((subject.side for subject in group.boxes if subject.side), "") if len(members) == 1 else ""
        x += (rng.uniform(-GAP_JITTER, GAP_JITTER) + SIDE_ORDER.get(side, 0) * SIDE_SHIFT) * gap
        if anchor := next((item for item in anchors if item.subject is group.root.anchor), None):
            x = anchor.box.left + anchor.box.width / 2
        if group.root.is_prop and len(members) == 1:
            x = canvas.width * rng.choice(PROP_CENTERS)
        y = row.bottom + rng.uniform(-BASELINE_JITTER, BASELINE_JITTER) + row.stagger * (-1) ** index
        yield x, y * canvas.height


def _select_row(group: ContactGroup, group_count: int, place: str) -> str:
    root, is_alone = group.root, len(group.boxes) == 1
    asset = root.asset
    if asset.zone in ("sky", "wall") and is_alone and (group_count > 1 or asset.zone == "sky"):
        return asset.zone
    is_scenery = asset.size >= SCENERY_SIZE and asset.classes[0] in ("house", "potted plant")
    if root.is_prop or root.relation == "behind" or (is_scenery and is_alone and group_count > 1):
        return "back"
    is_flying = asset.zone == "air" or any(item.is_airborne or item.relation == "above" for item in group.boxes)
    if place == "space" or (asset.zone == "sea" and place == "underwater") or (is_flying and group_count == 1):
        return "floating"
    return "air" if is_flying else "front"


def _order_groups(groups: list[ContactGroup]) -> list[ContactGroup]:
    """Keep the prompt's order from left to right, unless it names a side."""

    def get_rank(group: ContactGroup) -> float:
        return sum(SIDE_ORDER.get(item.side, 0) + SIDE_ORDER.get(item.relation, 0) / 2 for item in group.boxes)

    return sorted(groups, key=get_rank)


def _find_free_box(
    group: ContactGroup, scale: float, target: tuple[float, float], canvas: _Canvas, is_background: bool
) -> Rectangle | None:
    """Return the box whose bottom center is nearest to `target`, and mark it as occupied."""
    bounds, is_free, occupied = group.bounds, canvas.is_free, canvas.is_occupied
    min_scale = max(MIN_EXTENT / max(bounds.width, bounds.height), MIN_PROP_SCALE * scale * group.root.is_prop)
    while True:
        scale = max(scale, min_scale)
        shape = tuple(max(1, int(side * scale / SNAP_STEP)) for side in (bounds.height, bounds.width))
        if all(np.less_equal(shape, is_free.shape)):
            is_valid = _sum_windows(~is_free, shape) == 0
            overlap = _sum_windows(occupied, shape) / np.prod(shape)
            rows, columns = np.indices(is_valid.shape)
            x_error, y_error = (
                (columns + shape[1] / 2) * SNAP_STEP - target[0],
                (rows + shape[0]) * SNAP_STEP - target[1],
            )
            cost = abs(x_error) + VERTICAL_COST * abs(y_error) + OVERLAP_COST * overlap
            is_valid &= (abs(y_error) <= MAX_PROP_SHIFT) | (not group.root.is_prop)
            if (is_valid := is_valid & (overlap <= MAX_BACKGROUND_OVERLAP * is_background)).any():
                row, column = divmod(int(np.where(is_valid, cost, np.inf).argmin()), cost.shape[1])
                occupied[row : row + shape[0], column : column + shape[1]] = True
                return Rectangle(*(SNAP_STEP * value for value in (column, row, *shape[::-1])))
        if scale == min_scale:
            return None
        scale *= SHRINK_FACTOR


def _sum_windows(mask: Array, shape: Sequence[int]) -> Array:
    column_sums = sliding_window_view(mask, shape[0], 0).sum(-1)
    return np.asarray(sliding_window_view(column_sums, shape[1], 1).sum(-1))
