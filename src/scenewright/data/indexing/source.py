"""The arguments that name a dataset, and the archives that they expand to."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from scenewright.data.formats.archives import Archive, expand_shard_urls, is_shard_pattern, redact_url
from scenewright.data.formats.side_by_side import MASK_SIDES
from scenewright.data.formats.splits import infer_path_splits
from scenewright.errors import ScenewrightError

MAX_STREAMED_SHARDS = 32_768  # each gives a memory-mapped token shard, and Linux allows a process 65,530 mappings


@dataclass(frozen=True)
class DatasetSource:
    """See `Folder`. `path` may be a URL with credentials, so messages quote `name`."""

    path: str
    classes: Path | None
    captions: Path | None
    masks: Path | None
    mask_side: str | None
    indexed_shards: int | None
    allow_captions_only: bool

    def __post_init__(self) -> None:
        if not self.is_pattern and not Path(self.path).is_dir():
            raise ScenewrightError(f"{self.name} is neither a directory nor a pattern of .tar or .parquet shards")
        if self.mask_side not in (None, *MASK_SIDES):
            raise ScenewrightError(f"mask_side must be left or right, got {self.mask_side!r}")
        if self.masks and self.mask_side:
            raise ScenewrightError(f"give masks or mask_side, not both; got {self.masks} and {self.mask_side}")
        if self.is_pattern and (self.masks or self.captions or self.mask_side):
            raise ScenewrightError(
                f"masks, mask_side and captions apply only to a directory of images, got {self.name}"
            )
        if self.masks and self.root.resolve().is_relative_to(self.masks.resolve()):
            raise ScenewrightError(f"masks must be a directory that does not contain the images, got {self.masks}")
        if self.indexed_shards is not None and self.indexed_shards < 1:
            raise ScenewrightError(f"indexed_shards must be at least 1, got {self.indexed_shards}")

    @cached_property
    def is_pattern(self) -> bool:
        return is_shard_pattern(self.path)

    @property
    def name(self) -> str:
        return redact_url(self.path)

    @property
    def root(self) -> Path:
        """The directory with the class list and the credit. For a URL, no such directory exists."""
        return Path(self.name).parent if self.is_pattern and self.name == self.path else Path(self.name)

    @cached_property
    def pattern_archives(self) -> list[Archive]:
        return self.build_archives(expand_shard_urls(self.path)) if self.is_pattern else []

    def build_archives(self, urls: Sequence[str]) -> list[Archive]:
        """Give each archive its split. All but `indexed_shards` evenly spaced training shards are streamed."""
        paths = [Path(re.sub(r"(?s)[?#].*", "", url) if "://" in url else url).with_suffix("").parts for url in urls]
        shared_count = next((i for i, names in enumerate(zip(*paths, strict=False)) if len(set(names)) > 1), -1)
        splits = infer_path_splits({names[shared_count:] for names in paths})
        archives = [
            Archive(redact_url(url), url, index, "://" in url, splits[names[shared_count:]])
            for index, (url, names) in enumerate(zip(urls, paths, strict=True))
        ]
        if self.indexed_shards:
            shards = [archive for archive in archives if not archive.is_parquet]
            shards = [archive for archive in shards if archive.split in ("", "train")] or shards
            count = min(self.indexed_shards, len(shards))
            if len(shards) - count > MAX_STREAMED_SHARDS:
                raise ScenewrightError(
                    f"{self.name} has {len(shards):,} shards; at most {MAX_STREAMED_SHARDS:,} can be streamed"
                )
            indexed = {position * len(shards) // count for position in range(count)}
            for position, archive in enumerate(shards):
                archive.is_streamed = position not in indexed
        return archives

    def restore_url(self, archive: Archive) -> Archive:
        """Complete an `archive` that was read from the cache, in place."""
        if archive.is_remote:
            archive.url = self.pattern_archives[archive.index].url
        return archive
