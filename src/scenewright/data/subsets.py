"""Dataset views: subsets, the validation split, and remapping to another class list."""

from collections.abc import Callable, Collection

import numpy as np
from PIL import Image

from scenewright.data.dataset import Dataset, Sample, SampleMetadata
from scenewright.scene.classes import IGNORE_LABEL, ClassList
from scenewright.scene.layers import Array, SegmentationMaps


class Subset:
    """`count` samples of `data`. `map_index` takes an index of the subset to an index of `data`."""

    def __init__(self, data: Dataset, count: int, map_index: Callable[[int], int]) -> None:
        self.classes, self.credit = data.classes, data.credit
        self._data, self._count, self._map_index = data, count, map_index

    def __len__(self) -> int:
        return self._count

    def _get_source_index(self, index: int) -> int:
        if not 0 <= index < len(self):
            raise IndexError(index)
        return self._map_index(index)

    def __getitem__(self, index: int) -> Sample:
        return self._data[self._get_source_index(index)]

    def get_metadata(self, index: int) -> SampleMetadata:
        return self._data.get_metadata(self._get_source_index(index))

    def load_large_image(self, index: int, scale: int = 2) -> Image.Image:
        return self._data.load_large_image(self._get_source_index(index), scale)


def select_indices(data: Dataset, indices: Array) -> Subset:
    return Subset(data, len(indices), indices.item)


def order_validation_first(data: Dataset, count: int) -> Subset:
    """Reorder `data`: first `count` evenly strided samples, then all others."""
    stride = len(data) // max(count, 1)

    def map_index(index: int) -> int:
        if index < count:
            return index * stride
        block, offset = divmod(index - count, max(stride - 1, 1))
        return block * stride + offset + 1 if stride > 1 and block < count else index

    return Subset(data, len(data), map_index)


def split_dataset(data: Dataset, count: int) -> tuple[Subset, Subset]:
    """Return the training set and a validation set of `count` samples."""
    ordered = order_validation_first(data, count)
    return Subset(ordered, len(data) - count, lambda index: count + index), Subset(ordered, count, int)


class LabelMapping:
    """Matches the labels of `source` by name to `target`. A class that `target` or `kept_labels` lacks is unlabeled."""

    def __init__(self, source: ClassList, target: ClassList, kept_labels: Collection[int] | None = None) -> None:
        labels = [target.get_label(entry.name) if entry.name in target else IGNORE_LABEL for entry in source.entries]
        labels = [label if kept_labels is None or label in kept_labels else IGNORE_LABEL for label in labels]
        self._target, self.labels = target, np.array([*labels, IGNORE_LABEL], np.int16)
        self._is_thing = np.array([*(entry.thing for entry in target.entries), False])

    def map_sample(self, sample: Sample) -> Sample:
        labels = self.labels[sample.layers.labels]
        instances = sample.layers.instances * self._is_thing[labels]
        if (lacks_id := self._is_thing[labels] & (instances == 0)).any():  # stuff in `source`, a thing in `target`
            new_ids = SegmentationMaps.from_labels(np.where(lacks_id, labels, IGNORE_LABEL), self._target).instances
            instances[lacks_id] = new_ids[lacks_id] + instances.max()
        return sample._replace(layers=sample.layers._replace(labels=labels, instances=instances))

    def map_metadata(self, metadata: SampleMetadata) -> SampleMetadata:
        labels = frozenset(self.labels[list(metadata.labels)].tolist()) - {IGNORE_LABEL}
        instances = (instance._replace(label=int(self.labels[instance.label])) for instance in metadata.instances)
        return metadata._replace(labels=labels, instances=tuple(i for i in instances if self._is_thing[i.label]))


class RemappedDataset(Subset):
    """`data` in the class list `classes`. See `LabelMapping`."""

    def __init__(self, data: Dataset, classes: ClassList, kept_labels: Collection[int] | None = None) -> None:
        super().__init__(data, len(data), int)
        self.classes, self._mapping = classes, LabelMapping(data.classes, classes, kept_labels)

    def __getitem__(self, index: int) -> Sample:
        return self._mapping.map_sample(super().__getitem__(index))

    def get_metadata(self, index: int) -> SampleMetadata:
        return self._mapping.map_metadata(super().get_metadata(index))


def remap_dataset_classes(data: Dataset, classes: ClassList) -> Dataset:
    return data if data.classes == classes else RemappedDataset(data, classes)
