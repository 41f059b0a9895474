"""The segmentation maps of a scene, and the geometric operations that apply to all of them."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from scenewright.scene.classes import IGNORE_LABEL, MIRRORED_PARTS, ClassList

Array = NDArray[Any]
Region = tuple[slice, slice]

EIGHT_CONNECTIVITY = np.ones((3, 3), bool)
VERTICAL_FILL_COST = 16


class SegmentationMaps(NamedTuple):
    """Four [H, W] integer maps."""

    labels: Array  # int16: an index into the class list, or IGNORE_LABEL
    instances: Array  # int32: an instance ID, or 0 on stuff
    human: Array  # uint8: an index into HUMAN_PARTS
    face: Array  # uint8: 0, or 1 + an index into FACE_PARTS

    @classmethod
    def blank(cls, width: int, height: int) -> Self:
        shape = (height, width)
        labels = np.full(shape, IGNORE_LABEL, np.int16)
        return cls(labels, np.zeros(shape, np.int32), np.zeros(shape, np.uint8), np.zeros(shape, np.uint8))

    @classmethod
    def from_labels(cls, labels: Array, classes: ClassList) -> Self:
        """Build maps in which each connected component of a thing class is one instance."""
        layers = cls.blank(labels.shape[1], labels.shape[0])
        layers.labels[:] = labels
        count = 0
        for label, region in enumerate(ndimage.find_objects(layers.labels + 1)):
            if region is not None and classes[label].thing:
                components, component_count = ndimage.label(labels[region] == label, EIGHT_CONNECTIVITY)
                layers.instances[region] += np.where(components > 0, components + count, 0)
                count += component_count
        return layers

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""
        return self.labels.shape[1], self.labels.shape[0]

    def map_layers(self, transform: Callable[[Array], Array]) -> SegmentationMaps:
        return SegmentationMaps(*(transform(layer) for layer in self))

    def resize(self, width: int, height: int) -> SegmentationMaps:
        """Resample by nearest neighbor, which never introduces a class."""
        return self.map_layers(lambda layer: resize_nearest(layer, width, height))

    def mirror(self) -> SegmentationMaps:
        """Flip horizontally, and swap left and right human parts."""
        flipped = self.map_layers(lambda layer: layer[:, ::-1])
        return flipped._replace(human=np.array(MIRRORED_PARTS, np.uint8)[flipped.human])

    def remove_parts(self) -> SegmentationMaps:
        return self._replace(human=np.zeros_like(self.human), face=np.zeros_like(self.face))

    def erase(self, mask: Array) -> SegmentationMaps:
        """Return a copy that is unlabeled under the [H, W] `mask`."""
        erased = self.map_layers(lambda layer: layer * ~mask)
        erased.labels[mask] = IGNORE_LABEL
        return erased

    def fill_unlabeled(self, mask: Array | bool = True, row_cost: float = 1) -> SegmentationMaps:
        """Return a copy in which unlabeled pixels under `mask` take the label of the nearest stuff, if any."""
        unlabeled = (self.labels == IGNORE_LABEL) & mask
        stuff = (self.labels != IGNORE_LABEL) & (self.instances == 0)
        if not unlabeled.any() or not stuff.any():
            return self
        return self._replace(labels=np.where(unlabeled, fill_from_nearest(self.labels, stuff, row_cost), self.labels))

    def remove_instances(self) -> SegmentationMaps:
        """Return a copy with instances replaced by stuff, filled mostly sideways so that a horizon stays level."""
        return self.erase(self.instances > 0).fill_unlabeled(row_cost=VERTICAL_FILL_COST)

    def edges(self) -> Array:
        """Return [H, W] bool: where any layer differs from the pixel to the right or below."""
        edges = np.zeros(self.labels.shape, bool)
        for layer in self:
            edges[:, :-1] |= layer[:, :-1] != layer[:, 1:]
            edges[:-1] |= layer[:-1] != layer[1:]
        return edges

    def find_small_components(self, max_fraction: float) -> Array:
        """Return [H, W] bool: each class's connected components that cover less than `max_fraction` of the area."""
        is_small = np.zeros(self.labels.shape, bool)
        for label in self.count_class_pixels():
            components, _ = ndimage.label(self.labels == label, EIGHT_CONNECTIVITY)
            is_small |= (components > 0) & (np.bincount(components.ravel()) < max_fraction * is_small.size)[components]
        return is_small

    def count_class_pixels(self) -> dict[int, int]:
        """Return the pixel count of each label that is present."""
        counts = np.bincount(self.labels.ravel() + 1)[1:]
        return {int(label): int(counts[label]) for label in counts.nonzero()[0]}

    def composite_over(self, below: SegmentationMaps) -> SegmentationMaps:
        """Return these layers with their unlabeled pixels taken from `below`."""
        renumbered = np.where(below.instances > 0, below.instances + self.instances.max(), 0)
        unlabeled = self.labels == IGNORE_LABEL
        pairs = zip(below._replace(instances=renumbered), self, strict=True)
        return SegmentationMaps(*(np.where(unlabeled, *pair) for pair in pairs))

    def list_instances(self) -> list[Instance]:
        instances = []
        for instance_id, region in enumerate(ndimage.find_objects(self.instances), start=1):
            if region is not None:
                mask = self.instances[region] == instance_id
                instances.append(Instance(instance_id, int(self.labels[region][mask][0]), region, mask))
        return instances


class Instance(NamedTuple):
    """`region` is the instance's bounding box, and `mask` its pixels within that box."""

    instance_id: int
    label: int
    region: Region
    mask: Array

    def get_box(self, size: tuple[int, int]) -> tuple[float, float, float, float]:
        """Return left, top, width and height as fractions of the scene's `size` (width, height)."""
        (rows, columns), (height, width) = self.region, self.mask.shape
        return columns.start / size[0], rows.start / size[1], width / size[0], height / size[1]


def resize_nearest(values: Array, width: int, height: int) -> Array:
    """Resample [H, W] `values` by nearest neighbor."""
    rows = ((np.arange(height) + 0.5) * values.shape[0] / height).astype(int)
    columns = ((np.arange(width) + 0.5) * values.shape[1] / width).astype(int)
    return values.take(rows, 0).take(columns, 1)


def fill_from_nearest(values: Array, known: Array, row_cost: float = 1) -> Array:
    """Give each pixel the value of the nearest `known` pixel. A vertical step costs `row_cost` horizontal steps."""
    rows, columns = ndimage.distance_transform_edt(~known, (row_cost, 1), return_distances=False, return_indices=True)
    return values[rows, columns]
