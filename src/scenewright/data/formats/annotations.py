"""Annotation types, and their rasterization into an image's segmentation maps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Protocol

import numpy as np
from PIL import Image
from scipy import ndimage

from scenewright.errors import ScenewrightError
from scenewright.io.file_io import InMemoryFile
from scenewright.io.image_io import read_image
from scenewright.scene.attributes import InstanceAttributes
from scenewright.scene.classes import HUMAN_PARTS, IGNORE_LABEL, ClassList
from scenewright.scene.human_parsing import build_human_layer, rasterize_face_landmarks
from scenewright.scene.io.categories import DatasetCategory, is_void
from scenewright.scene.io.label_maps import decode_class_mask, decode_panoptic_mask, map_to_labels
from scenewright.scene.layers import Array, SegmentationMaps, fill_from_nearest, resize_nearest
from scenewright.scene.scene import Scene

Size = tuple[int, int]

# Rasterization order. After a panoptic annotation, only human parts and faces are added.
PANOPTIC_PRIORITY, SEMANTIC_PRIORITY, INSTANCE_PRIORITY, POLYGON_PRIORITY, PARTS_PRIORITY, FACE_PRIORITY = range(6)
MIN_INTERIOR_FRACTION = 0.2  # of an instance's pixels; with fewer, it may be the rim of another
MAX_RIM_WIDTH = 4  # pixels


class ArchiveFile(Protocol):
    def read_content(self) -> InMemoryFile: ...


File = Path | ArchiveFile


def open_file(file: File) -> Path | InMemoryFile:
    return file if isinstance(file, Path) else file.read_content()


def has_same_aspect_ratio(size: Size, other: Size) -> bool:
    """Allows for the rounding of one side of the smaller size."""
    return abs(size[0] * other[1] - size[1] * other[0]) < max(*size, *other)


@dataclass
class SceneBuilder:
    """Accumulates one image's annotations, which refer to `category_lists` by index."""

    layers: SegmentationMaps
    classes: ClassList
    category_lists: Sequence[Sequence[DatasetCategory]]
    attributes: InstanceAttributes = field(default_factory=dict)
    used_categories: set[tuple[int, str]] = field(default_factory=set)  # (list index, name) of each mask value
    class_masks: dict[File, Array] = field(default_factory=dict)  # the labels of each semantic mask so far
    shape_areas: dict[int, Array] = field(default_factory=dict)  # by priority: the area of each pixel's front shape

    def check_size(self, size: Size, description: object) -> None:
        if tuple(size) != self.layers.size:
            width, height = self.layers.size
            raise ScenewrightError(f"the image is {width}x{height}, but {description} is {size[0]}x{size[1]}")

    def read_mask(self, file: File) -> Image.Image:
        """The mask may have any size with the image's aspect ratio."""
        image = read_image(open_file(file))
        if not has_same_aspect_ratio(image.size, self.layers.size):
            self.check_size(image.size, file)
        return image

    def decode_mask(self, file: File, list_index: int) -> tuple[Array, list[str]]:
        indices, names = decode_class_mask(self.read_mask(file), self.category_lists[list_index], str(file))
        self.used_categories.update((list_index, name) for name in names)
        return self.resize_to_image(indices), names

    def resize_to_image(self, values: Array) -> Array:
        return values if values.shape == self.layers.labels.shape else resize_nearest(values, *self.layers.size)

    def add_region(self, name: str, where: Array | tuple[Array, ...]) -> None:
        """Label the pixels `where`. A region of a thing class becomes a new instance."""
        label = IGNORE_LABEL if is_void(name) else self.classes.get_label(name)
        instance_id = self.layers.instances.max() + 1 if label >= 0 and self.classes[label].thing else 0
        self.layers.labels[where], self.layers.instances[where] = label, instance_id

    def add_person(self, where: Array) -> None:
        """Add the non-instance pixels `where` to the nearest person if `where` overlaps one, else to a new one."""
        layers, person = self.layers, self.classes.get_label("person")
        is_person = (layers.labels == person) & (layers.instances > 0)
        new = where & (layers.instances == 0)
        if (is_person & where).any():
            layers.labels[new], layers.instances[new] = person, fill_from_nearest(layers.instances, is_person)[new]
        else:
            new_person = SegmentationMaps.from_labels(np.where(new, person, IGNORE_LABEL), self.classes)
            self.layers = new_person.composite_over(layers)._replace(human=layers.human, face=layers.face)


class Annotation(Protocol):
    kind: ClassVar[str]
    priority: ClassVar[int]

    def rasterize(self, builder: SceneBuilder) -> None: ...


@dataclass(frozen=True)
class SceneFileAnnotation:
    kind: ClassVar = "scenes"
    priority: ClassVar = PANOPTIC_PRIORITY
    file: File

    def rasterize(self, builder: SceneBuilder) -> None:
        scene = Scene.open(open_file(self.file), builder.classes)
        builder.check_size(scene.size, self.file)
        builder.layers, builder.attributes = scene.layers.map_layers(np.copy), scene.looks


@dataclass(frozen=True)
class PanopticAnnotation:
    kind: ClassVar = "COCO panoptic"
    priority: ClassVar = PANOPTIC_PRIORITY
    file: File
    names: Mapping[int, str]

    def rasterize(self, builder: SceneBuilder) -> None:
        layers = decode_panoptic_mask(builder.read_mask(self.file), self.names, builder.classes, str(self.file))
        builder.layers = layers.map_layers(builder.resize_to_image)


@dataclass(frozen=True)
class SemanticMaskAnnotation:
    kind: ClassVar = "class masks"
    priority: ClassVar = SEMANTIC_PRIORITY
    file: File
    list_index: int

    def rasterize(self, builder: SceneBuilder) -> None:
        labels = map_to_labels(*builder.decode_mask(self.file, self.list_index), builder.classes)
        for other_file, other in builder.class_masks.items():
            if ((labels != other) & (labels != IGNORE_LABEL) & (other != IGNORE_LABEL)).any():
                raise ScenewrightError(f"{other_file} and {self.file} give different classes to the same pixels")
        builder.class_masks[self.file] = labels
        builder.layers = SegmentationMaps.from_labels(labels, builder.classes).composite_over(builder.layers)


@dataclass(frozen=True)
class InstanceMaskAnnotation:
    """Splits the things of a semantic mask into instances."""

    kind: ClassVar = "instance masks"
    priority: ClassVar = INSTANCE_PRIORITY
    file: File

    def rasterize(self, builder: SceneBuilder) -> None:
        values = np.atleast_3d(np.asarray(builder.read_mask(self.file))).astype(np.int64)
        values = builder.resize_to_image(values @ 256 ** np.arange(values.shape[-1]))
        layers, is_thing = builder.layers, builder.layers.instances > 0
        keys = np.where(values > 0, values, -layers.instances) * len(builder.classes) + layers.labels
        layers.instances[is_thing] = 1 + np.unique(keys[is_thing], return_inverse=True)[1]


class OverdrawnInstanceMaskAnnotation(InstanceMaskAnnotation):
    """SPADE draws polygons over a copy of the class mask, which leaves a thin rim of the class ID around each."""

    def rasterize(self, builder: SceneBuilder) -> None:
        super().rasterize(builder)
        labels, instances = builder.layers.labels, builder.layers.instances
        is_interior = ndimage.minimum_filter(instances, 3) == ndimage.maximum_filter(instances, 3)
        is_thin = np.bincount(instances.ravel(), is_interior.ravel()) < MIN_INTERIOR_FRACTION * np.bincount(
            instances.ravel()
        )
        is_rim = is_thin[instances] & (instances > 0)
        for label in np.unique(labels[is_rim]):
            if (is_solid := (labels == label) & ~is_rim).any():
                where = is_rim & (labels == label) & ndimage.maximum_filter(is_solid, 2 * MAX_RIM_WIDTH + 1)
                instances[where] = fill_from_nearest(instances, is_solid)[where]


@dataclass(frozen=True)
class HumanPartsAnnotation:
    kind: ClassVar = "human parts"
    priority: ClassVar = PARTS_PRIORITY
    file: File
    list_index: int

    def rasterize(self, builder: SceneBuilder) -> None:
        parts = build_human_layer(*builder.decode_mask(self.file, self.list_index))
        builder.add_person(parts > 0)
        builder.layers.human[:] = parts * (builder.layers.labels == builder.classes.get_label("person"))


@dataclass(frozen=True)
class FaceLandmarkAnnotation:
    kind: ClassVar = "face landmarks"
    priority: ClassVar = FACE_PRIORITY
    points: Array  # [68, 2]

    def rasterize(self, builder: SceneBuilder) -> None:
        parts, face_mask = rasterize_face_landmarks(self.points, builder.layers.size)
        builder.add_person(face_mask)
        layers = builder.layers
        face_mask = face_mask & (layers.labels == builder.classes.get_label("person"))
        layers.human[face_mask & (layers.human == 0)] = HUMAN_PARTS.index("face")
        layers.face[face_mask] = parts[face_mask]


def select_annotations(annotations: Sequence[Annotation]) -> list[Annotation]:
    """Return those of `annotations` that take effect, in rasterization order."""
    annotations = sorted(annotations, key=lambda annotation: annotation.priority)
    if annotations and annotations[0].priority == PANOPTIC_PRIORITY:
        annotations[1:] = [annotation for annotation in annotations if annotation.priority >= PARTS_PRIORITY]
    return annotations
