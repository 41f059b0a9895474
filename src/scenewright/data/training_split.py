"""Decides which images a run trains on, and which it validates on."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from scenewright.data.dataset import Dataset, Sample, SampleMetadata, chunk_indices
from scenewright.data.folder import Folder
from scenewright.data.statistics import CHUNK_SIZE, DatasetStatistics, count_chunk, merge_chunks
from scenewright.data.subsets import RemappedDataset, select_indices
from scenewright.errors import ScenewrightError, format_names, warn
from scenewright.scene.layers import Array

VALIDATION_SIZE, VALIDATION_STRIDE = 100, 7  # the default size, which is capped at one sample per stride
MAX_OWN_VALIDATION_SIZE = 1000  # all are tokenized, and only a few batches are scored


class TrainingSplit(NamedTuple):
    """`split_dataset(data, validation_size)` gives the two sets. The digests are None for a synthetic dataset."""

    data: Dataset
    validation_size: int
    training_digests: Array | None = None
    own_validation_digests: Array | None = None  # empty if the user's split only excludes images


class InterleavedDataset:
    """The `training` indices of `folder`, with `validation` at the positions that `split_dataset` holds out.

    Only the training images determine the classes and words of a model, so other classes are unlabeled in `validation`.
    """

    def __init__(self, folder: Folder, training: Array, validation: Dataset | None) -> None:
        self.classes, self.credit, self.stream = folder.classes, folder.credit, folder.stream
        self._training, self.statistics = select_indices(folder, training), folder.training_statistics
        if not np.array_equal(training, folder.read_splits().get("train", ())):
            self.statistics = folder.statistics if len(training) == len(folder) else self._compute_statistics()
        self._validation = RemappedDataset(
            validation or select_indices(folder, training[:0]), self.classes, self.statistics.labels
        )

    def _compute_statistics(self) -> DatasetStatistics:
        chunks = chunk_indices(range(len(self._training)), CHUNK_SIZE)
        return merge_chunks(count_chunk(map(self._training.get_metadata, indices)) for indices in chunks)

    def __len__(self) -> int:
        return len(self._training) + len(self._validation)

    def _locate_sample(self, index: int) -> tuple[Dataset, int]:
        count = len(self._validation)
        block, offset = divmod(index, len(self) // max(count, 1))
        return (
            (self._validation, block)
            if block < count and not offset
            else (self._training, index - min(block + 1, count))
        )

    def __getitem__(self, index: int) -> Sample:
        data, index = self._locate_sample(index)
        return data[index]

    def get_metadata(self, index: int) -> SampleMetadata:
        data, index = self._locate_sample(index)
        return data.get_metadata(index)

    def load_large_image(self, index: int, scale: int = 2) -> Image.Image:
        data, index = self._locate_sample(index)
        return data.load_large_image(index, scale)


def select_training_split(
    data: Dataset, validation: Dataset | None, held_out: int | None, use_own_split: bool = True
) -> TrainingSplit:
    """Validate on `validation`, else on `held_out` training images, else on the dataset's own validation split.

    With `use_own_split`, the dataset's own validation and test images are never trained on.
    """
    if validation is not None and held_out is not None:
        raise ScenewrightError(f"give validation or held_out, not both; got held_out={held_out}")
    if not isinstance(data, Folder) or not (validation is None or isinstance(validation, Folder)):
        if validation is not None:
            raise ScenewrightError("validation needs data and validation to be directories or shards, without pairs")
        return TrainingSplit(data, _resolve_held_out(held_out, len(data)))
    splits, digests = data.read_splits() if use_own_split else {}, data.read_image_digests()
    training = splits.get("train", np.arange(len(data)))
    if splits:
        counts = ", ".join(f"{len(indices):,} {name}" for name, indices in splits.items() if len(indices))
        warn(f"the data set has its own split ({counts}), so only the train images are trained on")
    if validation is not None:
        indices = validation.read_splits().get("val", np.arange(len(validation)))
        training = _exclude_images(training, digests, validation.read_image_digests()[indices])
        return _attach_validation(data, training, validation, indices)
    if held_out is None and len(splits.get("val", ())):
        return _attach_validation(data, training, data, splits["val"])
    count = _resolve_held_out(held_out, len(training))
    training_digests = np.delete(digests[training], np.arange(count) * (len(training) // max(count, 1)))
    if not splits:
        return TrainingSplit(data, count, training_digests)
    return TrainingSplit(InterleavedDataset(data, training, None), count, training_digests, digests[:0])


def _resolve_held_out(held_out: int | None, image_count: int) -> int:
    held_out = min(VALIDATION_SIZE, image_count // VALIDATION_STRIDE) if held_out is None else held_out
    if not 0 <= held_out < image_count:
        raise ScenewrightError(f"held_out={held_out}, but from 0 to {image_count - 1:,} images can be held out")
    return held_out


def _exclude_images(training: Array, digests: Array, validation_digests: Array) -> Array:
    """The validation directory may lie inside the training directory."""
    is_shared = np.isin(digests[training], validation_digests)
    if is_shared.all():
        raise ScenewrightError(f"all {len(training):,} training images are in the validation set too")
    if is_shared.any():
        warn(f"{is_shared.sum():,} training images are in the validation set too, so they are not trained on")
    return training[~is_shared]


def _attach_validation(data: Folder, training: Array, source: Folder, indices: Array) -> TrainingSplit:
    if not len(indices):
        raise ScenewrightError("the validation set has only train and test images; name the directory to use")
    names = [source.classes[label].name for label in source.statistics.labels]
    if names and not any(name in data.classes for name in names):
        raise ScenewrightError(
            f"the validation set has none of the training set's classes; it has {format_names(names)}"
        )
    indices = indices[np.linspace(0, len(indices) - 1, min(len(indices), MAX_OWN_VALIDATION_SIZE)).round().astype(int)]
    interleaved = InterleavedDataset(data, training, select_indices(source, indices))
    digests = data.read_image_digests()[training], source.read_image_digests()[indices]
    return TrainingSplit(interleaved, len(indices), *digests)
