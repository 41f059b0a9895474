"""Fits an image of any aspect ratio onto one of a model's few grids, without distortion."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from PIL import Image

from scenewright.models.validation import Size, check_size
from scenewright.networks.config import GridShape, TokenModelConfig
from scenewright.scene.classes import ClassList
from scenewright.scene.layers import Array, SegmentationMaps
from scenewright.scene.scene import Scene


def _scale_to_fit(size: Size, bounds: Size) -> Size:
    scale = min(bounds[0] / size[0], bounds[1] / size[1])
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def _get_center_offset(inner: Size, outer: Size) -> tuple[int, int]:
    return (outer[0] - inner[0]) // 2, (outer[1] - inner[1]) // 2


@dataclass(frozen=True)
class Letterbox:
    """The model generates `canvas_size`. Its central `content_size`, resized to `output_size`, is the image."""

    grid: GridShape
    canvas_size: Size
    content_size: Size
    output_size: Size

    @classmethod
    def from_size(cls, architecture: TokenModelConfig, scene_size: Size | None, size: int | Size | None) -> Self:
        """`size` is (width, height), or the longer side in the aspect ratio of `scene_size` or the first grid."""
        if size is not None:
            check_size(size)
        aspect = size if isinstance(size, tuple) else scene_size or architecture.get_image_size(architecture.grids[0])
        grid = architecture.find_nearest_grid(*aspect)
        content = _scale_to_fit(aspect, canvas := architecture.get_image_size(grid))
        output = _scale_to_fit(aspect, (size, size)) if isinstance(size, int) else size or content
        return cls(grid, canvas, content, output)

    @property
    def scale(self) -> int:
        """The smallest multiple of `content_size` that covers `output_size`, apart from rounding."""
        return math.ceil(max(self.output_size) / (max(self.content_size) + 1))

    def fit_layers(self, layers: SegmentationMaps) -> SegmentationMaps:
        """Resize and edge-pad `layers` to the canvas. Only stuff extends into the padding."""
        size = _scale_to_fit(layers.size, self.content_size)
        padding = self._get_padding(size)
        padded = layers.resize(*size).map_layers(lambda layer: np.pad(layer, padding, "edge"))
        is_padding = np.pad(np.zeros(size[::-1], bool), padding, constant_values=True)
        is_padded_instance = is_padding & (padded.instances > 0)
        return padded.erase(is_padded_instance).fill_unlabeled(is_padded_instance)

    def fit_mask(self, mask: Array) -> Array:
        """Zero-pad an [H, W] `mask` of the content to the canvas."""
        return np.pad(mask, self._get_padding(self.content_size))

    def fit_image(self, image: Image.Image) -> Image.Image:
        """Resize and edge-pad `image` to the canvas."""
        pixels = np.asarray(image.convert("RGB").resize(self.content_size, Image.Resampling.LANCZOS))
        return Image.fromarray(np.pad(pixels, (*self._get_padding(self.content_size), (0, 0)), "edge"))

    def _get_padding(self, size: Size) -> tuple[tuple[int, int], tuple[int, int]]:
        left, top = _get_center_offset(size, self.canvas_size)
        return (top, self.canvas_size[1] - size[1] - top), (left, self.canvas_size[0] - size[0] - left)

    @property
    def _content_box(self) -> tuple[int, int, int, int]:
        left, top = _get_center_offset(self.content_size, self.canvas_size)
        return left, top, left + self.content_size[0], top + self.content_size[1]

    def crop_layers(self, layers: SegmentationMaps) -> SegmentationMaps:
        left, top, right, bottom = self._content_box
        return layers.map_layers(lambda layer: layer[top:bottom, left:right])

    def crop_scene(self, layers: SegmentationMaps, classes: ClassList, sketch: Scene | None) -> Scene:
        """Crop `layers`, which complete `sketch`. If they add nothing, return `sketch` at its own resolution."""
        scene = Scene(self.crop_layers(layers), classes, sketch.looks if sketch else {})
        sketch = sketch and sketch.remap_classes(classes)
        is_unchanged = sketch and scene == replace(sketch, layers=sketch.layers.resize(*self.content_size))
        return sketch if sketch and is_unchanged else scene

    def crop_image(self, image: Image.Image, resample: Image.Resampling = Image.Resampling.LANCZOS) -> Image.Image:
        """Crop `image`, the canvas at any integer scale, to the content, and resize it to `output_size`."""
        left, top, right, bottom = (side * image.width // self.canvas_size[0] for side in self._content_box)
        return image.crop((left, top, right, bottom)).resize(self.output_size, resample)
