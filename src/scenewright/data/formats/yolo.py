"""YOLO segmentation labels: one line per instance, with its class id and a polygon in normalized coordinates."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from scenewright.data.formats.annotations import POLYGON_PRIORITY, SceneBuilder
from scenewright.data.formats.coco import rasterize_shapes
from scenewright.data.formats.file_names import infer_file_role
from scenewright.data.formats.index import DatasetIndex
from scenewright.errors import ScenewrightError
from scenewright.io.file_io import read_text

TOLERANCE = 0.1  # exporters let a polygon extend slightly beyond the image


@dataclass(frozen=True)
class YoloAnnotation:
    kind: ClassVar = "YOLO"
    priority: ClassVar = POLYGON_PRIORITY
    file: Path
    list_index: int

    def rasterize(self, builder: SceneBuilder) -> None:
        names, shapes = {entry.id: entry.name for entry in builder.category_lists[self.list_index]}, []
        for line_number, line in enumerate(read_text(self.file).splitlines(), 1):
            if not line.strip():
                continue
            try:
                class_id, *values = map(float, line.split())
                points = np.reshape(values, (-1, 2))
                if len(points) < 3 or not (abs(points - 0.5) <= 0.5 + TOLERANCE).all():
                    raise ValueError
            except ValueError:
                expected = "a class and at least three points from 0 to 1; a box is not a polygon"
                raise ScenewrightError(f"{self.file}, line {line_number}: expected {expected}") from None
            if class_id not in names:
                raise ScenewrightError(f"{self.file} holds the class {class_id:g}, which is not in its class list")
            shapes.append((names[int(class_id)], [(points * builder.layers.size).ravel()]))
        rasterize_shapes(shapes, builder, self.priority)


def is_yolo(file: Path, index: DatasetIndex) -> bool:
    """Whether the text `file` is in a label directory or starts with five numbers."""
    if "mask" in map(infer_file_role, file.relative_to(index.root).parts[:-1]):
        return True
    words = read_text(file).split(maxsplit=5)[:5]
    return len(words) == 5 and all(word.replace(".", "", 1).isdigit() for word in words)


def read_yolo(files: list[Path], index: DatasetIndex) -> None:
    list_indices = [index.find_category_list(file) for file in files]
    for list_index in sorted(set(list_indices)):
        index.register_categories(index.category_lists[list_index], things=True)
    for file, list_index in zip(files, list_indices, strict=True):
        with index.collect_errors(file):
            index.find_image_record(file).annotations[file].append(YoloAnnotation(file, list_index))
