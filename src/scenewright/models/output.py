"""A generated image, and its serialization as a PNG with the generation inputs as metadata."""

import io
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Literal, Self

from PIL import Image
from PIL.PngImagePlugin import PngInfo
from pydantic import BaseModel, Field

from scenewright.errors import ScenewrightError, format_error
from scenewright.io.file_io import PathLike, parse_versioned_json, write_bytes
from scenewright.io.image_io import read_image
from scenewright.models.validation import check_type
from scenewright.scene.attributes import InstanceAttributes, ValidatedAttributes
from scenewright.scene.classes import ClassList, load_coco_classes
from scenewright.scene.io import png_metadata
from scenewright.scene.scene import Scene

METADATA_KEY = "scenewright:picture"
FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP"}


class _Metadata(BaseModel):
    version: Literal[1] = 1
    text: str
    seed: int
    guidance: float
    model: str
    tokens: tuple[tuple[Annotated[int, Field(ge=0, lt=2**31)], ...], ...]
    looks: dict[int, ValidatedAttributes] = {}


def _parse_metadata(image: Image.Image, path: PathLike) -> _Metadata:
    try:
        return _Metadata.model_validate(parse_versioned_json(image.info[METADATA_KEY], 1, path))
    except ValueError as error:
        raise ScenewrightError(f"the metadata in {path} is damaged: {format_error(error)}") from error


def read_stored_prompt(image: Image.Image, path: PathLike) -> str:
    """Return the prompt in the metadata of `image`, or "" if it has none."""
    return _parse_metadata(image, path).text if METADATA_KEY in image.info else ""


def get_image_format(path: PathLike) -> str:
    check_type("path", path, str | os.PathLike, "a path")
    if (image_format := FORMATS.get(Path(path).suffix.lower())) is None:
        raise ScenewrightError(f"cannot write {path}: expected a name that ends in {', '.join(FORMATS)}")
    return image_format


@dataclass(frozen=True, repr=False)
class Picture:
    """`scene` is the input scene, with any unlabeled area sampled. `tokens` are the rows of image tokens.

    `looks` are the attributes that each instance was generated with, whether fixed by the scene or sampled.
    """

    image: Image.Image
    scene: Scene
    text: str
    seed: int
    guidance: float
    model: str
    tokens: tuple[tuple[int, ...], ...]
    looks: InstanceAttributes = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_type("image", self.image, Image.Image, "a PIL image")
        check_type("scene", self.scene, Scene, "a Scene")

    def save(self, path: PathLike) -> None:
        """A PNG also stores the prompt, scene, tokens, seed and model name. JPEG and WebP store only pixels."""
        write_bytes(path, self.to_bytes(get_image_format(path)))

    def save_scene(self, path: PathLike) -> None:
        """Save `scene` with each kind that has no class of its own, such as pig. A person's is left to the prompt."""
        kinds = [attributes for name, attributes in self.scene.classes.kinds.values() if name != "person"]
        looks = {}
        for key, sampled in self.looks.items():
            kind = next((attributes for attributes in kinds if attributes.items() <= sampled.items()), {})
            looks[key] = {**kind, **self.scene.looks.get(key, {})}
        replace(self.scene, looks={**self.scene.looks, **{key: row for key, row in looks.items() if row}}).save(path)

    def to_bytes(self, format: str = "PNG") -> bytes:
        png_info, buffer, scene = PngInfo(), io.BytesIO(), self.scene
        metadata = _Metadata.model_validate(self, from_attributes=True)
        png_info.add_text(METADATA_KEY, metadata.model_dump_json(ensure_ascii=True))
        scene_metadata = png_metadata.serialize_scene(scene.layers, scene.classes, scene.looks, self.image)
        png_info.add_text(png_metadata.METADATA_KEY, scene_metadata)
        self.image.save(buffer, format, pnginfo=png_info, quality=95, compress_level=1)
        return buffer.getvalue()

    @classmethod
    def open(cls, path: PathLike, classes: ClassList | None = None) -> Self:
        """Read a PNG that `save` wrote. `classes` are as for `Scene.open`."""
        check_type("path", path, str | os.PathLike | io.IOBase, "a path")
        check_type("classes", classes, ClassList | None, "a model's `classes`")
        if picture := cls.from_metadata(read_image(path), path, classes):
            return picture
        raise ScenewrightError(f"{path} was not made by Scenewright, or another program has changed it")

    @classmethod
    def from_metadata(cls, image: Image.Image, path: PathLike, classes: ClassList | None = None) -> Self | None:
        """Like `open`, for an `image` that was read from `path`. Return None if it has no valid metadata."""
        if METADATA_KEY not in image.info or (scene := png_metadata.deserialize_scene(image, path)) is None:
            return None
        fields = _parse_metadata(image, path).model_dump(exclude={"version"})
        image.info.clear()
        return cls(image, Scene(*scene).remap_classes(classes or load_coco_classes()), **fields)

    def __repr__(self) -> str:
        return f"Picture({self.text!r}, {self.image.width}x{self.image.height}, seed={self.seed}, model={self.model!r})"
