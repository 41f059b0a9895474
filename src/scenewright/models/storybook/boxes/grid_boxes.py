"""Grid boxes: the conditioning that gives each image token its position within an instance.

A box or an ellipse says little about an instance's shape, so each instance is snapped to a square of tokens, of one of
a few sizes, and each cell of that square has an embedding. That turns a rough blob into a complete drawing.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np

from scenewright.networks.config import ArchitectureConfig, GridShape, MakeASceneConfig
from scenewright.scene.attributes import MIRRORED_ATTRIBUTE, Attributes, CanvasScene
from scenewright.scene.instance_geometry import InstanceGeometry, measure_instances
from scenewright.scene.layers import Array

DEPTHS = 2  # instances per token: the nearest one that covers it, and one behind that


class GridBox(NamedTuple):
    """An instance as a square on the token grid."""

    label: int
    size: int
    left: int
    top: int
    attributes: Attributes

    @property
    def region(self) -> tuple[slice, slice]:
        return slice(self.top, self.top + self.size), slice(self.left, self.left + self.size)


def count_box_cells(sizes: Sequence[int]) -> int:
    """Return the number of distinct cells over all box `sizes`."""
    return sum(size * size for size in sizes)


def get_min_box_extent(sizes: Sequence[int]) -> float:
    """Return the extent, in tokens, below which an instance gets no grid box."""
    return min(sizes, default=0) / 2


def get_min_instance_extent(architecture: ArchitectureConfig) -> float:
    """Return the same extent in pixels of the canvas."""
    return get_min_box_extent(architecture.box_sizes) * architecture.image_tokenizer.backbone.stride


def snap_to_grid(
    instance: InstanceGeometry, size: tuple[int, int], grid: tuple[int, int], sizes: Sequence[int]
) -> GridBox | None:
    """Return the nearest grid box, for an image of `size` (width, height) that is center-cropped to `grid`."""
    rows, columns = grid
    scale = max(columns / size[0], rows / size[1])
    extent = instance.extent * scale
    if not sizes or extent < get_min_box_extent(sizes):
        return None
    side = min(sizes, key=lambda side: abs(math.log(side / extent)))
    left = round((instance.center_x - size[0] / 2) * scale + (columns - side) / 2)
    top = round((instance.bottom - size[1] / 2) * scale + (rows - side - extent) / 2)
    left, top = min(max(left, 0), columns - side), min(max(top, 0), rows - side)
    return GridBox(instance.label, side, left, top, instance.attributes)


def build_box_cells(
    boxes: Iterable[GridBox],
    grid: tuple[int, int],
    sizes: Sequence[int],
    get_attribute_ids: Callable[[int, Attributes], Sequence[int]],
    id_count: int,
    occlusion_levels: Sequence[int] = (),
) -> Array:
    """Return [rows, columns, DEPTHS, 1 + id_count] int16: a cell ID, then attribute IDs; all 0 outside `boxes`.

    The nearer of two boxes has the higher entry in `occlusion_levels`, or else the lower bottom edge.
    """
    cells = np.zeros((*grid, DEPTHS, 1 + id_count), np.int16)
    leveled = zip(boxes, occlusion_levels or repeat(0), strict=False)
    for box, _ in sorted(leveled, key=lambda pair: (pair[1], pair[0].top + pair[0].size)):
        first_id = 1 + count_box_cells([smaller for smaller in sizes if smaller < box.size])
        cell_ids = first_id + np.arange(box.size**2).reshape(box.size, box.size)
        covered = cells[box.region]
        covered[:, :, 1:] = covered[:, :, :-1].copy()
        covered[:, :, 0, 0] = cell_ids[:, ::-1] if MIRRORED_ATTRIBUTE in box.attributes.items() else cell_ids
        covered[:, :, 0, 1:] = get_attribute_ids(box.label, box.attributes)
    return cells


def compute_grid_boxes(
    config: MakeASceneConfig, instances: Mapping[int, InstanceGeometry], image_size: tuple[int, int], grid: GridShape
) -> dict[int, GridBox]:
    """Return boxes by instance ID. Instances that are too small, or of an unknown class, get none."""
    sizes = config.architecture.box_sizes
    known = {key: instance for key, instance in instances.items() if instance.label in config.thing_labels}
    return {key: box for key, instance in known.items() if (box := snap_to_grid(instance, image_size, grid, sizes))}


def find_grid_boxes(config: MakeASceneConfig, scene: CanvasScene, grid: GridShape) -> dict[int, GridBox]:
    return compute_grid_boxes(config, measure_instances(*scene), scene.layers.size, grid)
