"""Decode a dataset's label map, whose IDs or colors are defined by that dataset's class list."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image
from pydantic import BaseModel, ValidationError
from scipy import ndimage

from scenewright.errors import ScenewrightError, format_error
from scenewright.io.file_io import PathLike, read_json
from scenewright.io.image_io import read_image
from scenewright.scene.classes import IGNORE_LABEL, ClassList, SceneClass
from scenewright.scene.io.categories import BUILTIN_LISTS, DatasetCategory, is_void, read_categories
from scenewright.scene.io.sketch import parse_sketch
from scenewright.scene.layers import Array, SegmentationMaps

IGNORE_ID = 255
MAX_STRAY_FRACTION = 0.05  # of a binary mask's 255 pixels: the number of pixels with other nonzero values
UNLISTED_ZERO_NAME = "unlabeled"  # of the value 0, in a list that counts from 1
JPEG_BLOCK_SIZE = 16  # pixels; ringing stays within the block that holds an edge
MAX_JPEG_NOISE = 16  # levels, away from edges
IndexedMask = tuple[Array, list[str]]  # [H, W] indices, and the class names that they index


class Segment(BaseModel):
    id: int
    category_id: int


class _Annotation(BaseModel):
    file_name: str
    segments_info: list[Segment]


class _PanopticFile(BaseModel):
    annotations: list[_Annotation]
    categories: list[DatasetCategory]


def read_label_map(path: PathLike, labels: PathLike, classes: ClassList) -> SegmentationMaps:
    """`labels` is COCO's panoptic JSON for a map of segment IDs, or a class list for a map of class IDs or colors."""
    image = read_image(path)
    content = read_json(labels) if Path(labels).suffix.lower() == ".json" else None
    if not isinstance(content, dict) or "annotations" not in content:
        indices, class_names = decode_class_mask(image, read_categories(labels), str(path))
        label_map = map_to_labels(indices, class_names, classes)
        if "background" in classes:  # as in training; left unlabeled, it would be filled with other classes
            label_map[label_map == IGNORE_LABEL] = classes.get_label("background")
        return SegmentationMaps.from_labels(label_map, classes)
    try:
        panoptic = _PanopticFile.model_validate(content)
    except ValidationError as error:
        raise ScenewrightError(f"{labels} is not COCO's panoptic JSON: {format_error(error)}") from error
    annotation = next((entry for entry in panoptic.annotations if Path(entry.file_name).name == Path(path).name), None)
    if annotation is None:
        raise ScenewrightError(f"{labels} has no annotation for {Path(path).name}")
    categories = {category.id: category.name for category in panoptic.categories}
    names = {s.id: categories[s.category_id] for s in annotation.segments_info if s.category_id in categories}
    return decode_panoptic_mask(image, names, classes, str(path))


def decode_class_mask(image: Image.Image, categories: Sequence[DatasetCategory], source: str) -> IndexedMask:
    """Decode a mask of IDs, palette indices or colors."""
    values = np.atleast_3d(np.asarray(image.convert("RGB") if image.mode == "CMYK" else image))
    if image.mode in ("LA", "RGBA") and np.ptp(values[..., -1]) and (values[..., :-1] == values[0, 0, :-1]).all():
        return decode_class_mask(image.getchannel("A"), categories, source)  # only the alpha band has content
    values = values[..., : 1 if image.mode == "LA" else 3]
    is_gray, colored = (values == values[..., :1]).all(), [entry for entry in categories if entry.colour]
    if colored and (not is_gray or image.format == "JPEG" or _has_only_listed_colors(image, colored)):
        palette = (SceneClass(name=e.name or "void", colour=str(e.colour), thing=False, id=e.id) for e in colored)
        labels = parse_sketch(image, ClassList(tuple(palette)), source, white_is_unlabeled=False).labels
        black = next((entry.name for entry in colored if entry.colour == "#000000"), "")
        return labels + 1, [black, *(entry.name for entry in colored)]
    names = {entry.id: entry.name for entry in categories}
    if names.keys() == {0, IGNORE_ID} and (binary := _threshold_mask(values, image.format == "JPEG")) is not None:
        return _index_ids(binary, names, source)
    if not is_gray:
        raise ScenewrightError(f"{source} is in colour: its class list must give colours, or be COCO's panoptic JSON")
    if image.format == "JPEG":
        advice = "save masks as PNG, or for black and white masks list only the ids 0 and 255"
        raise ScenewrightError(f"{source} is a JPEG, which changes a mask's ids; {advice}")
    ids = values[..., 0].astype(np.uint8) if image.mode == "1" else values[..., 0]
    # With many classes, 0 and 255 can validly mean class 0 and unlabeled. Otherwise it is probably a binary mask.
    is_ambiguous = IGNORE_ID not in names and (len(names) <= 2 or is_void(names.get(0, "")))
    if is_ambiguous and ids.max() == IGNORE_ID and ids.min() == 0:
        ignore_count = np.count_nonzero(ids == IGNORE_ID)
        if (stray_count := np.count_nonzero(ids) - ignore_count) <= MAX_STRAY_FRACTION * ignore_count:
            content = f"{'almost ' * bool(stray_count)}only 0 and 255"
            raise ScenewrightError(f"{source} holds {content}, and its class list has no 255; give a class that id")
    if ids.max() == IGNORE_ID and tuple(categories) == _load_cityscapes_categories():
        advice = "use the labelIds masks, or a class list of the 19 train ids"
        raise ScenewrightError(f"{source} holds 255, as train ids do, but the list cityscapes has label ids; {advice}")
    return _index_ids(ids, {0: UNLISTED_ZERO_NAME, IGNORE_ID: "", **names}, source)


@cache
def _load_cityscapes_categories() -> tuple[DatasetCategory, ...]:
    return read_categories(BUILTIN_LISTS["cityscapes"])


def _threshold_mask(values: Array, is_jpeg: bool) -> Array | None:
    """Round [H, W, bands] `values` to 0 and 255. Return None if other values occur away from an edge."""
    is_foreground = values[..., 0] > IGNORE_ID // 2
    rounded = is_foreground.astype(np.int16) * IGNORE_ID
    is_noisy = (np.abs(values - rounded[..., None]) > MAX_JPEG_NOISE * is_jpeg).any(-1)
    if not is_noisy.any():
        return rounded
    size = 2 * JPEG_BLOCK_SIZE + 1
    is_near_edge = ndimage.maximum_filter(is_foreground, size) != ndimage.minimum_filter(is_foreground, size)
    has_other_class = (values[is_foreground] < IGNORE_ID - MAX_JPEG_NOISE).mean() > 0.5 if is_foreground.any() else True
    return None if has_other_class or (is_noisy & ~is_near_edge).any() else rounded


def _has_only_listed_colors(image: Image.Image, colored: Sequence[DatasetCategory]) -> bool:
    """Image editors renumber palettes, so listed colors take precedence over palette indices."""
    if image.mode not in ("P", "RGB", "RGBA"):
        return False
    used = {f"#{bytes(rgb).hex()}" for _, rgb in image.convert("RGB").getcolors(256) or ()}  # type: ignore[arg-type]
    return used <= {entry.colour for entry in colored}


def _index_ids(ids: Array, names: Mapping[int, str], source: str) -> IndexedMask:
    run_starts = np.diff(flat := ids.ravel(), prepend=flat[0] - 1 if flat[0] else 1) != 0  # fewer to sort
    values = np.unique(flat[run_starts])
    if unknown_ids := [value for value in values.tolist() if value not in names]:
        raise ScenewrightError(f"{source} holds the value {unknown_ids[0]}, which is not in its class list")
    return np.searchsorted(values, ids), [names[value] for value in values.tolist()]


def map_to_labels(indices: Array, names: Sequence[str], classes: ClassList) -> Array:
    """Convert [H, W] indices into `names` to labels of `classes`."""
    unused = np.bincount(indices.ravel(), minlength=len(names)) == 0
    labels = [IGNORE_LABEL if is_void(name) or unused[i] else classes.get_label(name) for i, name in enumerate(names)]
    return np.array(labels, np.int16)[indices]


def decode_panoptic_mask(
    image: Image.Image, names: Mapping[int, str], classes: ClassList, source: str
) -> SegmentationMaps:
    """Decode a COCO panoptic PNG. `names` maps each segment ID to its class name."""
    ids = np.asarray(image.convert("RGB")).astype(np.int32) @ np.array([1, 256, 256**2], np.int32)
    indices, used = _index_ids(ids, {0: "", **names}, source)
    labels = map_to_labels(indices, used, classes)
    is_thing = np.array([*(entry.thing for entry in classes.entries), False])[labels]
    instances = ((indices + 1) * is_thing).astype(np.int32)
    return SegmentationMaps.blank(*image.size)._replace(labels=labels, instances=instances)
