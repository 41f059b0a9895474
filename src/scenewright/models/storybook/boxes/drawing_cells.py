"""The input of `DrawingEncoder`: for each image token, the instances that cover it and its position in their boxes.

A *drawing* is a combination of the attributes that determine an instance's shape, such as a sleeping pig.
"""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from scenewright.models.storybook.boxes.grid_boxes import get_min_instance_extent
from scenewright.networks.config import AspectRange, GridShape, MakeASceneConfig
from scenewright.scene.attributes import BEHIND_ATTRIBUTE, MIRRORED_ATTRIBUTE, Attributes, CanvasScene
from scenewright.scene.instance_geometry import InstanceGeometry, measure_instances
from scenewright.scene.layers import Array
from scenewright.scene.occlusion import count_occlusion_levels

SHAPE_ATTRIBUTES = ("kind", "pose", "hairstyle", "mood")  # the most significant first
DEPTHS = 3  # instances per token, the nearest first
GEOMETRY_FIELD_COUNT = 5  # the drawing's ID, the token's x and y in the box, and the box's width and height
BOX_MARGIN = 0.05  # of a box's size on each side, for a shadow
SNAP_STEP = 4  # pixels, so that resampling a scene rarely moves an instance
ASPECT_TOLERANCE = 1.12  # the factor by which a box's aspect ratio is moved towards its drawing's


def format_drawing_key(label: int, attributes: Attributes) -> str:
    values = [attributes.get(name, "") for name in SHAPE_ATTRIBUTES]
    return "/".join([values[0] or f"#{label}", *values[1:]]).rstrip("/")


def collect_drawings(instances: Iterable[InstanceGeometry]) -> dict[str, AspectRange]:
    """Return the minimum, median and maximum aspect ratio of each drawing, the most frequent drawing first."""
    ratios = defaultdict(list)
    for instance in instances:
        ratios[format_drawing_key(instance.label, instance.attributes)].append(
            round(instance.width / instance.height, 3)
        )
    entries = sorted(ratios.items(), key=lambda entry: (-len(entry[1]), entry[0]))
    return {key: (min(values), statistics.median_low(values), max(values)) for key, values in entries}


def find_drawing(config: MakeASceneConfig, label: int, attributes: Attributes) -> str | None:
    """Return the drawing of the same kind that agrees best with `attributes`, if the model has one."""
    if (key := format_drawing_key(label, attributes)) in config.drawings:
        return key
    kind, *expected = key.split("/")
    expected = expected or ["standing"]
    candidates = [other for other in config.drawings if other.partition("/")[0] == kind]
    return max(
        candidates, key=lambda other: [*map(str.__eq__, other.split("/")[1:], expected, strict=False)], default=None
    )


def list_drawn_instances(config: MakeASceneConfig, scene: CanvasScene) -> list[InstanceGeometry]:
    """Return the instances of `scene` from back to front, each with the box that its drawing will fill."""
    instances, min_extent = measure_instances(*scene), get_min_instance_extent(config.architecture)
    levels = count_occlusion_levels(scene.layers)

    def get_depth_key(key: int) -> tuple[bool, int, float]:
        return BEHIND_ATTRIBUTE not in instances[key].attributes.items(), levels[key], instances[key].bottom

    ordered = (instances[key] for key in sorted(instances, key=get_depth_key) if instances[key].extent >= min_extent)
    drawings = ((instance, find_drawing(config, instance.label, instance.attributes)) for instance in ordered)
    return [_fit_box(instance, config.drawings[drawing]) for instance, drawing in drawings if drawing]


def _fit_box(instance: InstanceGeometry, aspect_range: AspectRange) -> InstanceGeometry:
    """Shrink one side, so that the aspect ratio is one that the drawing was trained with. The bottom edge stays."""
    half_width, (low, median, high) = instance.width / 2, aspect_range
    edges = instance.center_x - half_width, instance.center_x + half_width, instance.bottom - instance.height
    left, right, top, bottom = (SNAP_STEP * round(edge / SNAP_STEP) for edge in (*edges, instance.bottom))
    width, height = max(SNAP_STEP, right - left), max(SNAP_STEP, bottom - top)
    ratio = min(max(median, width / height / ASPECT_TOLERANCE), width / height * ASPECT_TOLERANCE)
    ratio = min(max(ratio, low), high)
    size = {"width": min(width, height * ratio), "height": min(height, width / ratio)}
    return instance._replace(center_x=(left + right) / 2, bottom=bottom, **size)  # type: ignore[arg-type]


def build_drawing_cells(config: MakeASceneConfig, instances: Sequence[InstanceGeometry], grid: GridShape) -> Array:
    """Return [h, w, DEPTHS, GEOMETRY_FIELD_COUNT + ID count] int16, all 0 outside the boxes of `instances`.

    `instances` are in pixels of the canvas, from back to front. A mirrored one has a negative width.
    """
    stride, drawing_ids = config.architecture.image_tokenizer.backbone.stride, config.drawing_ids
    cells = np.zeros((*grid, DEPTHS, GEOMETRY_FIELD_COUNT + 1 + len(config.attribute_vocabulary)), np.int16)
    for instance in instances:
        if not (drawing := find_drawing(config, instance.label, instance.attributes)):
            continue
        width, height = max(1, round(instance.width)), max(1, round(instance.height))
        left, top = round(instance.center_x - width / 2), round(instance.bottom - height)
        rows, columns = _find_token_range(top, height, stride, grid[0]), _find_token_range(left, width, stride, grid[1])
        covered = cells[rows, columns]
        covered[:, :, 1:] = covered[:, :, :-1].copy()
        signed_width = -width if MIRRORED_ATTRIBUTE in instance.attributes.items() else width
        attribute_ids = config.get_attribute_ids(instance.label, instance.attributes)
        covered[:, :, 0] = [drawing_ids[drawing], 0, 0, signed_width, height, *attribute_ids]
        covered[:, :, 0, 1] = stride * np.arange(grid[1])[columns] - left
        covered[:, :, 0, 2] = stride * np.arange(grid[0])[rows, None] - top
    return cells


def _find_token_range(start: int, length: int, stride: int, token_count: int) -> slice:
    margin = BOX_MARGIN * length
    first, stop = math.floor((start - margin) / stride), math.ceil((start + length + margin) / stride)
    return slice(max(0, first), min(token_count, stop))
