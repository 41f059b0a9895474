"""LabelMe's JSON files. Its own package is a Qt program under the GPL, so they are read here."""

import math
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from PIL import Image, ImageDraw
from pydantic import Base64Bytes, BaseModel, Field, FiniteFloat

from scenewright.data.formats.annotations import POLYGON_PRIORITY, SceneBuilder, Size
from scenewright.data.formats.index import DatasetIndex
from scenewright.errors import ScenewrightError
from scenewright.io.file_io import InMemoryFile
from scenewright.io.image_io import read_image
from scenewright.scene.io.categories import DatasetCategory
from scenewright.scene.layers import Array

LINE_WIDTH, POINT_RADIUS = 10, 5  # in pixels, as in LabelMe's own exports


class _Shape(BaseModel):
    label: str = Field(max_length=200)
    points: list[tuple[FiniteFloat, FiniteFloat]] = Field(min_length=1)
    shape_type: str | None = None
    group_id: int | None = None
    mask: Base64Bytes | None = None

    def rasterize_mask(self, size: Size) -> Array:
        image = Image.new("1", size)
        draw, kind = ImageDraw.Draw(image), self.shape_type or "polygon"
        points = [(x, y) for x, y in np.clip(self.points, -4 * max(size), 4 * max(size)).tolist()]
        if kind in ("polygon", "oriented_rectangle") and len(points) > 2:
            draw.polygon(points, 1)
        elif kind == "rectangle":
            draw.rectangle([*np.min(points, 0), *np.max(points, 0)], 1)
        elif kind == "circle":
            draw.circle(points[0], math.dist(points[0], points[-1]), 1)
        elif kind in ("line", "linestrip"):
            draw.line(points, 1, LINE_WIDTH)
        elif kind in ("point", "points"):
            for point in points:
                draw.circle(point, POINT_RADIUS, 1)
        elif kind == "mask" and self.mask:
            inside = np.asarray(read_image(InMemoryFile(self.mask, f"the mask of {self.label}")).convert("L")) > 0
            image.paste(Image.fromarray(inside), (int(points[0][0]), int(points[0][1])))
        else:
            raise ScenewrightError(f"its shape {self.label!r} is a {kind} of {len(points)} points, which has no area")
        return np.asarray(image)


class _LabelMeFile(BaseModel):
    shapes: list[_Shape]
    path: str = Field("", alias="imagePath")
    width: int | None = Field(None, alias="imageWidth")
    height: int | None = Field(None, alias="imageHeight")


@dataclass(frozen=True)
class LabelMeAnnotation:
    """Later shapes are in front. Shapes with the same label and group_id form one instance."""

    kind: ClassVar = "LabelMe"
    priority: ClassVar = POLYGON_PRIORITY
    content: _LabelMeFile

    def rasterize(self, builder: SceneBuilder) -> None:
        if self.content.width and self.content.height:
            builder.check_size((self.content.width, self.content.height), "the annotated image")
        group_ids: dict[object, list[int]] = defaultdict(list)
        for position, shape in enumerate(self.content.shapes):
            builder.add_region(shape.label, where := shape.rasterize_mask(builder.layers.size))
            group = group_ids[position if shape.group_id is None else (shape.label, shape.group_id)]
            group += builder.layers.instances[where][:1].tolist()
            builder.layers.instances[where] = group[:1]


def is_labelme(content: object) -> bool:
    return isinstance(content, dict) and "shapes" in content and "imagePath" in content


def read_labelme(file: Path, content: Any, index: DatasetIndex) -> None:
    parsed = _LabelMeFile.model_validate(content)
    record = index.resolve_image_record(file.stem if index.has_image(file.stem) else parsed.path, file)
    record.annotations[file].append(LabelMeAnnotation(parsed))
    index.register_categories([DatasetCategory(id=1, name=shape.label) for shape in parsed.shapes], things=True)
