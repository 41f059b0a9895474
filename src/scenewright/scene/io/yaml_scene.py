"""Rasterize a YAML scene: a list of classes with boxes or polygons, drawn in order."""

import re
from typing import Annotated, Any, Self

import numpy as np
from PIL import Image, ImageDraw
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from scenewright.errors import ScenewrightError, format_error
from scenewright.io.file_io import reject_newer_version
from scenewright.scene.attributes import InstanceAttributes, ValidatedAttributes
from scenewright.scene.classes import ClassList
from scenewright.scene.layers import SegmentationMaps

MAX_SIDE = 4096
MAX_REGIONS = 1000

UnitFraction = Annotated[float, Field(ge=0, le=1)]
Extent = Annotated[float, Field(gt=0, le=1)]


def parse_size(text: str) -> int | tuple[int, int]:
    """Parse `256` or `320x224`."""
    if not (match := re.fullmatch(r"(\d{1,9})(?:\s*[x\u00d7]\s*(\d{1,9}))?(?:\s*px)?", text.strip().lower())):
        raise ScenewrightError(f"a size is a number of pixels or WIDTHxHEIGHT, such as 256 or 320x224, not {text!r}")
    return (int(match[1]), int(match[2])) if match[2] else int(match[1])


class _RegionSpec(BaseModel):
    """A region with neither `box` nor `polygon` covers the whole scene."""

    model_config = ConfigDict(extra="forbid")

    name: str = Field(alias="class")
    box: tuple[UnitFraction, UnitFraction, Extent, Extent] | None = None
    polygon: Annotated[list[tuple[UnitFraction, UnitFraction]], Field(min_length=3)] | None = None
    look: ValidatedAttributes = {}

    @model_validator(mode="before")
    @classmethod
    def _expand_short_form(cls, entry: Any) -> Any:
        """Expand `sky`, `dog: [box]` and `sea: [[point], ...]`."""
        if isinstance(entry, str):
            return {"class": entry}
        if isinstance(entry, dict) and len(entry) == 1 and not {"class", "box", "polygon", "look"} & set(entry):
            [(name, shape)] = entry.items()
            is_polygon = isinstance(shape, list) and any(isinstance(point, list) for point in shape)
            return {"class": name, "polygon" if is_polygon else "box": shape}
        return entry

    @model_validator(mode="after")
    def _check_single_shape(self) -> Self:
        if self.box and self.polygon:
            raise ValueError("give a box or a polygon, not both")
        return self


class _SceneSpec(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: int = Field(1, ge=1, le=1)
    size: str | tuple[int, int] = "512"
    regions: list[Any] = Field(max_length=MAX_REGIONS)


def rasterize_scene_spec(
    content: object, classes: ClassList, source: str
) -> tuple[SegmentationMaps, InstanceAttributes]:
    if not isinstance(content, list | dict):
        raise ScenewrightError(f"{source} is not a list of classes with boxes or polygons")
    reject_newer_version(content, 1, source)
    location, attributes = source, {}
    try:
        spec = _SceneSpec.model_validate({"regions": content} if isinstance(content, list) else content)
        size = parse_size(spec.size) if isinstance(spec.size, str) else spec.size
        size = (size, size) if isinstance(size, int) else size
        if not all(1 <= side <= MAX_SIDE for side in size):
            raise ScenewrightError(f"size must be from 1 to {MAX_SIDE} pixels a side, got {size[0]}x{size[1]}")
        index_map, labels = Image.new("I", size), [-1]
        for entry_index, entry in enumerate(spec.regions, start=1):
            location = f"{source}, entry {entry_index}"
            region = _RegionSpec.model_validate(entry)
            label, kind_attributes = classes.resolve_name(region.name)
            labels.append(label)
            if region.look and not classes[label].thing:
                raise ScenewrightError(f"only things have looks, and {region.name} is a stuff class")
            attributes[entry_index] = {**kind_attributes, **region.look}
            _rasterize_region(index_map, region, entry_index)
    except ValidationError as error:
        hint = " (a box is [left, top, width, height] and a point is [x, y], from 0 to 1)" if location != source else ""
        raise ScenewrightError(f"{location}: {format_error(error)}{hint}") from error
    except ScenewrightError as error:
        raise ScenewrightError(f"{location}: {error}") from error
    indices = np.asarray(index_map)
    is_thing = np.array([label >= 0 and classes[label].thing for label in labels])
    layers = SegmentationMaps.blank(*size)._replace(labels=np.array(labels, np.int16)[indices])
    return layers._replace(instances=indices * is_thing[indices]), attributes


def _rasterize_region(index_map: Image.Image, region: _RegionSpec, entry_index: int) -> None:
    width, height = index_map.size
    if region.polygon:
        ImageDraw.Draw(index_map).polygon([(x * width, y * height) for x, y in region.polygon], fill=entry_index)
    else:
        x, y, box_width, box_height = region.box or (0, 0, 1, 1)
        right, bottom = round((x + box_width) * width), round((y + box_height) * height)
        index_map.paste(entry_index, (round(x * width), round(y * height), right, bottom))
