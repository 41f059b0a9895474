"""COCO's JSON files: panoptic, instances, stuff and captions."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, ClassVar

import numpy as np
from pycocotools import mask as rle
from pydantic import BaseModel, Field, FiniteFloat

from scenewright.data.formats.annotations import (
    POLYGON_PRIORITY,
    SEMANTIC_PRIORITY,
    Annotation,
    PanopticAnnotation,
    SceneBuilder,
)
from scenewright.data.formats.index import DatasetIndex
from scenewright.errors import ScenewrightError
from scenewright.scene.io.categories import DatasetCategory
from scenewright.scene.io.label_maps import Segment
from scenewright.scene.layers import Array


class _Image(BaseModel):
    id: int | str
    file_name: str
    width: int | None = None
    height: int | None = None


class _Rle(BaseModel):
    size: tuple[int, int]
    counts: Annotated[str, Field(pattern="^[0-o]*$")] | list[Annotated[int, Field(ge=0, lt=2**31)]]


class _Annotation(BaseModel):
    image_id: int | str
    caption: str | None = None
    category_id: int | None = None
    segmentation: list[list[FiniteFloat]] | _Rle = []
    file_name: str = ""
    segments_info: list[Segment] | None = None


class _CocoFile(BaseModel):
    images: list[_Image]
    categories: list[DatasetCategory] | None = None
    annotations: list[Any]  # validated per image, so that an invalid one affects only its image


def _rasterize_polygons(polygons: Sequence[Sequence[float]], size: tuple[int, int]) -> Array:
    """Return an [H, W] bool mask, by COCO's rasterizer. Each polygon is x, y, x, y and so on, in pixels."""
    limit = 4 * max(size)  # the rasterizer's memory grows with a polygon's perimeter
    clipped = [np.clip(p[: len(p) // 2 * 2], -limit, limit).tolist() for p in polygons if len(p) >= 6]
    if not clipped:
        return np.zeros(size[::-1], bool)
    return rle.decode(rle.merge(rle.frPyObjects(clipped, size[1], size[0]))) > 0


def rasterize_shapes(shapes: Sequence[tuple[str, Any]], builder: SceneBuilder, priority: int) -> None:
    """Rasterize (class name, polygons or RLE) pairs.

    COCO and YOLO store no depth, so a smaller shape is in front of a larger one of the same `priority`, from any file.
    """
    if missing := [name for name, shape in shapes if not shape]:
        raise ScenewrightError(f"its {missing[0]} has no segmentation; a box is not a polygon")
    masks, labels = [(n, np.flatnonzero(_decode_shape(shape, builder))) for n, shape in shapes], builder.layers.labels
    front_areas = builder.shape_areas.setdefault(priority, np.full(labels.size, labels.size, np.int32))
    for name, pixels in sorted(masks, key=lambda pair: -len(pair[1])):
        visible = pixels[front_areas[pixels] >= len(pixels)]
        front_areas[visible] = len(pixels)
        builder.add_region(name, np.unravel_index(visible, labels.shape))


def _decode_shape(shape: Any, builder: SceneBuilder) -> Array:
    if not isinstance(shape, _Rle):
        return _rasterize_polygons(shape, builder.layers.size)
    builder.check_size(shape.size[::-1], "its run-length mask")
    encoded: Any = shape.model_dump()
    try:
        encoded = rle.frPyObjects(encoded, *shape.size) if isinstance(shape.counts, list) else encoded
        mask = rle.decode(encoded)
    except ValueError:
        raise ScenewrightError("its run-length mask is damaged") from None
    if mask.sum() != rle.area(encoded):
        raise ScenewrightError("its run-length mask is damaged")
    return mask > 0


@dataclass(frozen=True)
class CocoInstanceAnnotation:
    kind: ClassVar = "COCO instances"
    priority: ClassVar = POLYGON_PRIORITY
    shapes: Sequence[tuple[str, Any]]
    size: tuple[int, int] | None

    def rasterize(self, builder: SceneBuilder) -> None:
        builder.check_size(self.size or builder.layers.size, "the annotated image")
        rasterize_shapes(self.shapes, builder, self.priority)


class CocoStuffAnnotation(CocoInstanceAnnotation):
    kind: ClassVar = "COCO stuff"
    priority: ClassVar = SEMANTIC_PRIORITY


def is_coco(content: object) -> bool:
    return isinstance(content, dict) and all(isinstance(content.get(key), list) for key in ("images", "annotations"))


def read_coco(file: Path, content: dict[str, Any], index: DatasetIndex) -> None:
    coco = _CocoFile.model_validate(content)
    categories, images = coco.categories or [], {image.id: image for image in coco.images}
    by_image = defaultdict[float | str, list[Any]](list)
    for annotation in coco.annotations:
        if isinstance(annotation, dict) and isinstance(image_id := annotation.get("image_id"), int | float | str):
            by_image[image_id].append(annotation)
    names = {category.id: category.name for category in categories}
    present = [image for image in images.values() if index.has_image(PureWindowsPath(image.file_name).stem)]
    if len(present) < len(images):
        index.report_problem(file, f"{file}: {len(images) - len(present):,} of its {len(images):,} images are missing")
    # In a file of boxes only, such as a detection export beside masks, a box without a segmentation is no error.
    has_shapes = any(annotation.get("segmentation") for group in by_image.values() for annotation in group)
    mask_directories = [file.with_suffix(""), *sorted(file.parent.glob("panoptic*/")), file.parent]
    is_stuff, has_labels = "stuff" in file.name.casefold(), False

    def get_name(category_id: int | None, image: _Image) -> str:
        if category_id not in names:
            raise ScenewrightError(f"{file}: {image.file_name} has the unlisted category_id {json.dumps(category_id)}")
        return names[category_id]

    def convert_entries(entries: list[_Annotation], image: _Image) -> Iterator[Annotation]:
        objects = [e for e in entries if e.segmentation or (has_shapes and e.category_id is not None)]
        if shapes := [(get_name(entry.category_id, image), entry.segmentation) for entry in objects]:
            size = (image.width, image.height) if image.width and image.height else None
            yield (CocoStuffAnnotation if is_stuff else CocoInstanceAnnotation)(shapes, size)
        for entry in entries:
            if entry.segments_info is not None:
                candidates = [directory / Path(entry.file_name).name for directory in mask_directories]
                segments = {segment.id: get_name(segment.category_id, image) for segment in entry.segments_info}
                yield PanopticAnnotation(next(filter(Path.is_file, candidates), candidates[0]), segments)

    for image in present:
        with index.collect_errors(file):
            entries = [_Annotation.model_validate(annotation) for annotation in by_image[image.id]]
            record = index.resolve_image_record(image.file_name, file)
            if captions := [entry.caption for entry in entries if entry.caption]:
                record.captions[file] += captions
            if not index.mask_directory and (annotations := list(convert_entries(entries, image))):
                record.annotations[file] += annotations
                has_labels = True
    if has_labels:
        index.register_categories(categories, things=not is_stuff)
