"""The dataset interface that training and evaluation use."""

from types import MappingProxyType
from typing import NamedTuple, Protocol

from PIL import Image

from scenewright.scene.attributes import Attributes, InstanceAttributes
from scenewright.scene.classes import ClassList
from scenewright.scene.instance_geometry import InstanceGeometry, measure_instances
from scenewright.scene.layers import SegmentationMaps

CLASSES_FILE, CREDIT_FILE, PAIRS_FILE = "classes.json", "credit.txt", "pairs.csv"  # in a dataset's root directory


class Sample(NamedTuple):
    """An RGB image, its segmentation maps at the same size, one or more captions, and optional attributes."""

    image: Image.Image
    layers: SegmentationMaps
    captions: tuple[str, ...]
    attributes: InstanceAttributes = MappingProxyType({})
    image_attributes: Attributes = MappingProxyType({})  # such as the time of day
    has_sides: bool = False  # a class such as "left eye" is present, so a mirrored sample would be mislabeled
    # Each instance with its whole box, also where that is occluded, from back to front. Only a renderer knows these.
    amodal_instances: tuple[InstanceGeometry, ...] | None = None

    def get_metadata(self) -> SampleMetadata:
        instances = tuple(measure_instances(self.layers, self.attributes).values())
        return SampleMetadata(frozenset(self.layers.count_class_pixels()), self.captions, self.image.size, instances)

    def resize_and_center_crop(self, width: int, height: int) -> Sample:
        if self.image.size == (width, height):
            return self
        scale = max(width / self.image.width, height / self.image.height)
        size = (round(self.image.width * scale), round(self.image.height * scale))
        image, layers = self.image.resize(size, Image.Resampling.LANCZOS), self.layers.resize(*size)
        left, top = (size[0] - width) // 2, (size[1] - height) // 2
        return self._replace(image=image, layers=layers).crop(left, top, width, height)

    def crop(self, left: int, top: int, width: int, height: int) -> Sample:
        layers = self.layers.map_layers(lambda layer: layer[top : top + height, left : left + width])
        image = self.image.crop((left, top, left + width, top + height))
        return self._replace(image=image, layers=layers, amodal_instances=None)


class SampleMetadata(NamedTuple):
    """The fields of a sample that are available without decoding its image."""

    labels: frozenset[int]
    captions: tuple[str, ...]
    size: tuple[int, int]
    instances: tuple[InstanceGeometry, ...]


class Dataset(Protocol):
    """Deterministic random access: an index always gives the same sample."""

    classes: ClassList
    credit: str

    def __len__(self) -> int: ...
    def __getitem__(self, index: int) -> Sample: ...
    def get_metadata(self, index: int) -> SampleMetadata: ...
    def load_large_image(self, index: int, scale: int = 2) -> Image.Image:
        """Return the sample's image as stored or, if it is rendered, at `scale` times the sample's size."""


def chunk_indices(indices: range, length: int) -> list[range]:
    """Split `indices` into chunks of `max(1, length)`. The last chunk may be shorter."""
    length = max(1, length)
    return [indices[start : start + length] for start in range(0, len(indices), length)]
