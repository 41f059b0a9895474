"""Stores a canvas in a PNG text chunk, because a scene is flat and loses whatever a stamp occludes."""

import io
from contextlib import suppress
from typing import Literal

import numpy as np
from PIL import Image, PngImagePlugin
from pydantic import BaseModel, ValidationError

from scenewright.errors import ScenewrightError
from scenewright.scene.layers import resize_nearest
from scenewright.scene.scene import Scene
from scenewright.studio.canvas import Canvas

METADATA_KEY = "scenewright:canvas"
PNG_HEADER_LENGTH = 33  # bytes: the signature and the IHDR chunk
MIN_LABEL_AGREEMENT = 0.95  # between a canvas and its scene, whose resolutions may differ


class _CanvasMetadata(BaseModel):
    version: Literal[1] = 1
    canvas: Canvas


def embed_canvas(png: bytes, canvas: Canvas) -> bytes:
    """Return `png` with a chunk for `canvas`, if that has stamps."""
    if not canvas.stamps:
        return png
    metadata = _CanvasMetadata(canvas=canvas).model_dump_json(ensure_ascii=True, exclude_none=True)
    PngImagePlugin.putchunk(chunk := io.BytesIO(), b"tEXt", f"{METADATA_KEY}\0{metadata}".encode())
    return png[:PNG_HEADER_LENGTH] + chunk.getvalue() + png[PNG_HEADER_LENGTH:]


def read_canvas(image: Image.Image, scene: Scene) -> Canvas | None:
    """Return the canvas in `image`, or None if it has none, or one that is damaged or does not match `scene`."""
    with suppress(ValidationError, ScenewrightError):
        canvas = _CanvasMetadata.model_validate_json(image.info.get(METADATA_KEY, "")).canvas
        labels = resize_nearest(canvas.to_scene(scene.classes).layers.labels, *scene.size)
        if np.mean(labels == scene.layers.labels) >= MIN_LABEL_AGREEMENT:
            return canvas
    return None
