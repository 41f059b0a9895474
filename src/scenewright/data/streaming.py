"""Reads WebDataset shards that have no index: in order, in one pass, with the `webdataset` library."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from scenewright.data.dataset import Dataset, Sample
from scenewright.data.formats.archives import Archive, EmbeddedFile
from scenewright.data.formats.webdataset import ArchiveReader, is_hidden_member
from scenewright.data.images import validate_image
from scenewright.data.indexing.plan import IndexPlan
from scenewright.errors import ScenewrightError


@dataclass(frozen=True)
class ShardStream:
    """`plan` is that of the indexed shards, whose class list applies to `archives` too."""

    archives: Sequence[Archive]
    plan: IndexPlan
    mirror: bool

    def iterate_samples(self, shard_index: int, problems: list[str]) -> Iterator[Sample]:
        """Yield the valid samples of one shard, and append the problems of the others to `problems`."""
        reader = ArchiveReader(self.plan.constructors, problems)
        for name, files in _iterate_members(self.archives[shard_index]):
            try:
                if record := reader.build_record(name, files):
                    sample = self.plan.builder.build_sample(record, validate_image(record.image, True)[0])
                    yield sample if self.mirror else sample._replace(has_sides=True)
            except ScenewrightError as error:
                problems.append(f"{name}: {error}")


@runtime_checkable
class _StreamedDataset(Protocol):
    stream: ShardStream | None


def get_stream(data: Dataset) -> ShardStream | None:
    """Return the shards that belong to `data` beyond its indexed samples."""
    return data.stream if isinstance(data, _StreamedDataset) else None


def _iterate_members(archive: Archive) -> Iterator[tuple[str, dict[str, EmbeddedFile]]]:
    """Yield each sample's name, and its members by extension."""
    from webdataset.tariterators import group_by_keys, tar_file_expander  # it imports torch

    with archive.open_file() as file:
        source: Any = [{"url": archive.name, "stream": file}]
        for sample in group_by_keys(tar_file_expander(source, select_files=lambda name: not is_hidden_member(name))):
            name = f"{archive.name}/{sample['__key__']}"
            members = {key: content for key, content in sample.items() if isinstance(content, bytes)}
            yield name, {key: EmbeddedFile(f"{name}.{key}", content) for key, content in members.items()}
