"""`Scene`: the segmentation map that conditions generation."""

import dataclasses
import hashlib
import io
import json
import os
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from scenewright.errors import ScenewrightError
from scenewright.io.file_io import InMemoryFile, PathLike, write_bytes
from scenewright.io.image_io import read_image
from scenewright.io.yaml_io import read_yaml
from scenewright.scene import operations
from scenewright.scene.attributes import Attributes, InstanceAttributes, validate_attributes
from scenewright.scene.classes import IGNORE_LABEL, ClassList, load_coco_classes
from scenewright.scene.io import png_metadata
from scenewright.scene.io.label_maps import read_label_map
from scenewright.scene.io.sketch import parse_sketch
from scenewright.scene.io.yaml_scene import rasterize_scene_spec
from scenewright.scene.layers import Array, SegmentationMaps


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Scene:
    """The panoptic, human and face layers of section 3.1, with instances. Any pixel may be unlabeled.

    `looks` holds attributes by instance ID. A scene is immutable: each edit returns a new one. An edit's `target` is a
    class or kind, one instance such as "dog#2" (the second from the left), or a mask as a PIL image.
    """

    layers: SegmentationMaps
    classes: ClassList
    looks: InstanceAttributes = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        present = {instance.instance_id for instance in self.layers.list_instances()} if self.looks else set()
        looks = {key: dict(attributes) for key, attributes in self.looks.items() if attributes and key in present}
        object.__setattr__(self, "looks", looks)

    @classmethod
    def open(cls, path: PathLike | InMemoryFile, classes: ClassList | None = None) -> Self:
        """Read a color-coded sketch, a YAML scene, or a scene or image that Scenewright saved.

        `classes` defines the colors and names: COCO's by default, or a model's `classes`.
        """
        if not isinstance(path, str | os.PathLike | InMemoryFile):
            raise ScenewrightError(f"path must be the path of a scene file, got {type(path).__name__}")
        classes = classes or load_coco_classes()
        name = str(path) if isinstance(path, InMemoryFile) else os.fspath(path)
        if Path(name).suffix.lower() in (".yaml", ".yml"):
            return cls.from_spec(read_yaml(path), classes, name)
        image = read_image(path)
        if saved := png_metadata.deserialize_scene(image, name):
            return cls(*saved).remap_classes(classes)
        is_foreign = png_metadata.METADATA_KEY not in image.info
        return cls(parse_sketch(image, classes, name, white_is_unlabeled=is_foreign), classes)

    @classmethod
    def from_spec(cls, content: object, classes: ClassList | None = None, source: str = "the scene") -> Self:
        """Rasterize a parsed YAML scene, such as `["sky", {"dog": [0.3, 0.5, 0.4, 0.4]}]`. Errors name `source`."""
        classes = classes or load_coco_classes()
        layers, looks = rasterize_scene_spec(content, classes, source)
        return cls(layers, classes, looks)

    @classmethod
    def from_label_map(cls, path: PathLike, labels: PathLike, classes: ClassList | None = None) -> Self:
        """Read a dataset's label map. `labels` is the path of its class list, or of COCO's panoptic JSON."""
        classes = classes or load_coco_classes()
        return cls(read_label_map(path, labels, classes), classes)

    def save(self, path: PathLike) -> None:
        """Write a PNG in the class colors, with all layers and attributes in a text chunk."""
        png_metadata.check_scene_path(path)
        write_bytes(path, self.to_bytes())

    def to_bytes(self) -> bytes:
        image, png_info, buffer = self.image, PngInfo(), io.BytesIO()
        metadata = png_metadata.serialize_scene(self.layers, self.classes, self.looks, image)
        png_info.add_text(png_metadata.METADATA_KEY, metadata)
        image.save(buffer, "PNG", pnginfo=png_info)
        return buffer.getvalue()

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""
        return self.layers.size

    @property
    def image(self) -> Image.Image:
        """The labels in their class colors, with black for unlabeled."""
        palette = np.array([*(entry.rgb for entry in self.classes.entries), (0, 0, 0)], np.uint8)
        return Image.fromarray(palette[self.layers.labels])

    @property
    def digest(self) -> str:
        """A SHA-256 hash of all layers and attributes."""
        digest = hashlib.sha256(json.dumps([self.size, self.looks], sort_keys=True).encode())
        for layer, dtype in zip(self.layers, png_metadata.LAYER_DTYPES, strict=True):
            digest.update(np.ascontiguousarray(layer, dtype).data)
        return digest.hexdigest()

    def shares(self) -> dict[str, float]:
        """Return each class's fraction of the area, largest first. The remainder is unlabeled."""
        counts = self.layers.count_class_pixels()
        order = sorted(counts, key=lambda label: -counts[label])
        return {self.classes[label].name: counts[label] / self.layers.labels.size for label in order}

    def remap_classes(self, classes: ClassList) -> Self:
        """Return the scene with labels that index `classes`, matched by name."""
        if classes == self.classes:
            return self if classes.kinds == self.classes.kinds else dataclasses.replace(self, classes=classes)
        labels = np.full(len(self.classes) + 1, IGNORE_LABEL, np.int16)
        for label in self.layers.count_class_pixels():
            labels[label] = classes.get_label(self.classes[label].name)
        return type(self)(self.layers._replace(labels=labels[self.layers.labels]), classes, self.looks)

    def replace(self, target: operations.Target, name: str) -> Self:
        """Return a copy in which `target` has the class or kind `name`."""
        selection, (label, attributes) = self._select_target(target), self.classes.resolve_name(name)
        scene = self._replace_layers(operations.relabel_selection(self.layers, self.classes, selection, label))
        return scene.restyle(selection, attributes) if attributes else scene

    def remove(self, target: operations.Target) -> Self:
        """Return a copy in which the surrounding stuff fills `target`."""
        return self._replace_layers(operations.remove_selection(self.layers, self._select_target(target)))

    def add(self, name: str, box: operations.Box, look: Attributes | None = None) -> Self:
        """Return a copy with a new instance or stuff region. `box` is left, top, width and height, from 0 to 1."""
        label, attributes = operations.resolve_added_name(self.classes, name, box, self.size)
        layers = operations.add_region(self.layers, self.classes, label, box)
        if look and not self.classes[label].thing:
            raise ScenewrightError(f"only things have looks, and {name} is a stuff class")
        added = {int(self.layers.instances.max()) + 1: {**attributes, **validate_attributes(look or {})}}
        return dataclasses.replace(self, layers=layers, looks={**self.looks, **added})

    def move(self, target: operations.Target, box: operations.Box | tuple[float, float]) -> Self:
        """Return a copy with `target` fitted to `box`, or translated to a (left, top)."""
        return self._replace_layers(operations.move_selections(self.layers, [(self._select_target(target), box)]))

    def restyle(self, target: operations.Target, look: Attributes) -> Self:
        """Return a copy in which each instance in `target` has the attributes in `look`."""
        if not (instance_ids := set(np.unique(self.layers.instances[self._select_target(target)]).tolist()) - {0}):
            raise ScenewrightError("only things have looks, and the target has no instance")
        changed = {key: {**self.looks.get(key, {}), **validate_attributes(look)} for key in instance_ids}
        return dataclasses.replace(self, looks={**self.looks, **changed})

    def _select_target(self, target: operations.Target) -> Array:
        return operations.select_target(self.layers, self.classes, self.looks, target)

    def _replace_layers(self, layers: SegmentationMaps) -> Self:
        return dataclasses.replace(self, layers=layers)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Scene):
            return NotImplemented
        has_same_metadata = (self.classes, self.looks) == (other.classes, other.looks)
        return has_same_metadata and all(map(np.array_equal, self.layers, other.layers, strict=True))

    def __repr__(self) -> str:
        return f"Scene({self.size[0]}x{self.size[1]}: {', '.join(self.shares()) or 'unpainted'})"
