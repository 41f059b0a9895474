"""A dataset's labels, words and attributes, which size a model. Collected in one pass, in constant memory."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from scenewright.data.dataset import Dataset, SampleMetadata, chunk_indices
from scenewright.errors import ScenewrightError
from scenewright.scene.attributes import AttributeVocabulary, sort_attribute_vocabulary
from scenewright.text.bpe import split_words

if TYPE_CHECKING:
    import torch

CHUNK_SIZE = 500  # samples per worker job
MAX_DISTINCT_SIZES = 256


@dataclass(frozen=True)
class DatasetStatistics:
    """`sizes` holds the first distinct image sizes. `digest` hashes each sample's labels and captions."""

    labels: tuple[int, ...]
    word_counts: Counter[str]
    attribute_counts: Counter[tuple[str, str]]
    sizes: frozenset[tuple[int, int]]
    digest: str

    @staticmethod
    def from_dataset(data: Dataset, device: torch.device) -> DatasetStatistics:
        from scenewright.data.prefetch import prefetch_map  # not at the top, so that `data inspect` needs no torch

        if not (statistics := data.statistics if isinstance(data, IndexedDataset) else None):
            chunks = chunk_indices(range(len(data)), CHUNK_SIZE)
            counts = prefetch_map(lambda indices: count_chunk(map(data.get_metadata, indices)), chunks, device)
            statistics = merge_chunks(counts)
        if not statistics.labels:
            raise ScenewrightError("the data set has no labeled pixel to train on")
        return statistics

    @property
    def attribute_vocabulary(self) -> AttributeVocabulary:
        return sort_attribute_vocabulary(self.attribute_counts)


@runtime_checkable
class IndexedDataset(Protocol):
    """A dataset that may already know its statistics."""

    @property
    def statistics(self) -> DatasetStatistics | None: ...


@dataclass
class ChunkCounts:
    """The statistics of consecutive samples. Dictionaries keep the order of first occurrence."""

    labels: set[int] = field(default_factory=set)
    words: Counter[str] = field(default_factory=Counter)
    attributes: Counter[tuple[str, str]] = field(default_factory=Counter)
    sizes: dict[tuple[int, int], None] = field(default_factory=dict)
    digest_input: bytearray = field(default_factory=bytearray)


def count_chunk(samples: Iterable[SampleMetadata]) -> ChunkCounts:
    counts = ChunkCounts()
    for metadata in samples:
        counts.labels |= metadata.labels
        counts.sizes[metadata.size] = None
        counts.words.update(split_words(" ".join(metadata.captions)))
        counts.attributes.update(pair for instance in metadata.instances for pair in instance.attributes.items())
        counts.digest_input += ascii((sorted(metadata.labels), metadata.captions)).encode()
    return counts


class StatisticsAccumulator:
    """Merges chunks in order. The result does not depend on where the chunks' boundaries are."""

    def __init__(self) -> None:
        self._total, self._digest = ChunkCounts(), hashlib.sha256()

    def add_chunk(self, chunk: ChunkCounts) -> None:
        total = self._total
        total.labels |= chunk.labels
        total.words.update(chunk.words)
        total.attributes.update(chunk.attributes)
        total.sizes = dict.fromkeys(islice(total.sizes | chunk.sizes, MAX_DISTINCT_SIZES))
        self._digest.update(chunk.digest_input)

    def get_statistics(self) -> DatasetStatistics:
        total, digest = self._total, self._digest.hexdigest()
        labels = tuple(sorted(total.labels))
        return DatasetStatistics(labels, total.words, total.attributes, frozenset(total.sizes), digest)


def merge_chunks(chunks: Iterable[ChunkCounts]) -> DatasetStatistics:
    accumulator = StatisticsAccumulator()
    for chunk in chunks:
        accumulator.add_chunk(chunk)
    return accumulator.get_statistics()
