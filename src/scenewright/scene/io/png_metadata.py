"""Store a scene in a PNG text chunk. The chunk is valid only while the PNG's pixels are unchanged."""

import base64
import hashlib
import zlib
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image
from pydantic import BaseModel, PositiveInt

from scenewright.errors import ScenewrightError, format_error
from scenewright.io.file_io import PathLike, parse_versioned_json
from scenewright.io.image_io import MAX_PIXELS
from scenewright.scene.attributes import InstanceAttributes, ValidatedAttributes
from scenewright.scene.classes import FACE_PARTS, HUMAN_PARTS, IGNORE_LABEL, ClassList, SceneClass
from scenewright.scene.layers import SegmentationMaps

METADATA_KEY = "scenewright:scene"
LAYER_DTYPES = ("<i2", "<i4", "u1", "u1")  # of the four layers


class _SceneMetadata(BaseModel):
    version: Literal[1] = 1
    pixels: str  # the digest of the image that the metadata was saved with
    width: PositiveInt
    height: PositiveInt
    classes: tuple[SceneClass, ...]  # the classes in use, which the stored labels index
    layers: str  # the four layers, concatenated, zlib-compressed and base64-encoded
    looks: dict[int, ValidatedAttributes] = {}


def check_scene_path(path: PathLike) -> None:
    if Path(path).suffix.lower() != ".png":
        raise ScenewrightError(f"cannot write {path}: a scene is saved as .png")


def compute_image_digest(image: Image.Image) -> str:
    return hashlib.sha256(repr(image.size).encode() + image.convert("RGBA").tobytes()).hexdigest()


def serialize_scene(layers: SegmentationMaps, classes: ClassList, looks: InstanceAttributes, image: Image.Image) -> str:
    used = sorted(layers.count_class_pixels())
    label_lookup = np.full(len(classes) + 1, IGNORE_LABEL, np.int16)
    label_lookup[used] = range(len(used))
    layers = layers._replace(labels=label_lookup[layers.labels])
    raw = b"".join(layer.astype(dtype).tobytes() for layer, dtype in zip(layers, LAYER_DTYPES, strict=True))
    return _SceneMetadata(
        pixels=compute_image_digest(image),
        width=layers.labels.shape[1],
        height=layers.labels.shape[0],
        classes=tuple(classes[label] for label in used),
        layers=base64.b64encode(zlib.compress(raw)).decode(),
        looks={instance_id: dict(attributes) for instance_id, attributes in looks.items()},
    ).model_dump_json(ensure_ascii=True)


def deserialize_scene(
    image: Image.Image, path: PathLike
) -> tuple[SegmentationMaps, ClassList, InstanceAttributes] | None:
    """Return the stored scene, or None if there is none or another program has changed the pixels."""
    if METADATA_KEY not in image.info:
        return None
    try:
        metadata = _SceneMetadata.model_validate(parse_versioned_json(image.info[METADATA_KEY], 1, path))
        is_unchanged = metadata.pixels == compute_image_digest(image)
        return (_decode_layers(metadata), ClassList(metadata.classes), metadata.looks) if is_unchanged else None
    except (ValueError, zlib.error) as error:
        raise ScenewrightError(f"the scene stored in {path} is damaged: {format_error(error)}") from error


def _decode_layers(metadata: _SceneMetadata) -> SegmentationMaps:
    pixel_count = metadata.width * metadata.height
    if pixel_count > MAX_PIXELS:
        raise ValueError(f"its size, {metadata.width}x{metadata.height}, is too large")
    offsets = np.cumsum([0, *(pixel_count * np.dtype(dtype).itemsize for dtype in LAYER_DTYPES)])
    raw = bytearray(zlib.decompressobj().decompress(base64.b64decode(metadata.layers), int(offsets[-1])))
    flat = (np.frombuffer(raw, dtype, pixel_count, offsets[index]) for index, dtype in enumerate(LAYER_DTYPES))
    layers = SegmentationMaps(*(layer.reshape(metadata.height, metadata.width) for layer in flat))
    lowest = (IGNORE_LABEL, 0, 0, 0)
    highest = (len(metadata.classes) - 1, MAX_PIXELS, len(HUMAN_PARTS) - 1, len(FACE_PARTS))
    if any(layer.min() < low or layer.max() > high for layer, low, high in zip(layers, lowest, highest, strict=True)):
        raise ValueError("a label is out of range")
    return layers
