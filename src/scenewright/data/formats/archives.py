"""Files that hold many samples, local or remote, and their members, which are read by byte range."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tarfile import TarError
from typing import IO, Any

import fsspec
from braceexpand import braceexpand

from scenewright.errors import ScenewrightError, format_error
from scenewright.io.file_io import InMemoryFile

MAX_SHARDS = 1_000_000
MAX_MEMBER_BYTES = 256 * 2**20
READ_BLOCK_BYTES = 8 * 2**20  # of one request, when an archive is read in order
ARCHIVE_SUFFIXES = (".tar", ".parquet")


def redact_url(url: str) -> str:
    """Remove the host and the query, which may hold credentials."""
    return re.sub(r"(?s)^.*?://[^/?#]*|[?#].*", "", url).rpartition("/")[2] or "the URL" if "://" in url else url


def _redact_log_record(record: logging.LogRecord) -> bool:
    """fsspec logs each retry with the URL and the exception, whose repr has the URL and the request headers."""
    if record.levelno >= logging.WARNING:
        record.msg, record.args, record.exc_info = "an HTTP request failed; retrying", (), None
    return True


logging.getLogger("fsspec.http").addFilter(_redact_log_record)


@dataclass(eq=False)
class Archive:
    """`name` is for messages. `index` is the position in the dataset's list of archives."""

    name: str
    url: str
    index: int = 0
    is_remote: bool = False
    split: str = ""
    is_streamed: bool = False

    def __getstate__(self) -> dict[str, Any]:
        """A remote URL may hold credentials, so it is never stored. `DatasetSource.restore_url` puts it back."""
        return vars(self) | ({"url": ""} if self.is_remote else {})

    @property
    def is_parquet(self) -> bool:
        return self.name.casefold().endswith(".parquet")

    @contextmanager
    def wrap_errors(self) -> Iterator[None]:
        """Convert any failure to read the archive to a `ScenewrightError` that does not quote its URL."""
        try:
            yield
        except ScenewrightError:
            raise
        except TarError:
            raise ScenewrightError(f"{self.name} is not a complete, uncompressed tar file") from None
        except Exception as error:  # each of fsspec's backends has its own error types
            is_private = "://" in self.url and not isinstance(error, ImportError)
            reason = type(error).__name__ if is_private else format_error(error)
            raise ScenewrightError(f"cannot read {self.name}: {reason}") from None

    @contextmanager
    def open_file(self, read_ahead: bool = True) -> Iterator[IO[bytes]]:
        with self.wrap_errors():
            filesystem, path = fsspec.url_to_fs(self.url)
            options = {"block_size": READ_BLOCK_BYTES, "cache_type": "readahead" if read_ahead else "none"}
            with filesystem.open(path, **(options if self.is_remote else {})) as file:
                yield file

    def read_version(self) -> str:
        """Return what the file system reports about the content: its size, and any checksum or modification time."""
        with self.wrap_errors():
            filesystem, path = fsspec.url_to_fs(self.url)
            pattern = re.compile(r"(?i)size|etag|md5|digest|mtime|modified|created|updated")
            return repr(sorted(item for item in filesystem.info(path).items() if pattern.search(item[0])))


@dataclass(frozen=True)
class ArchiveMember:
    archive: Archive
    name: str
    start: int
    size: int

    def read_content(self) -> InMemoryFile:
        if self.size > MAX_MEMBER_BYTES:
            raise ScenewrightError(f"{self} is too large: the limit is {MAX_MEMBER_BYTES // 2**20} MiB")
        with self.archive.wrap_errors():
            filesystem, path = fsspec.url_to_fs(self.archive.url)
            content = filesystem.cat_file(path, self.start, self.start + self.size) if self.size else b""
        if len(content) != self.size:
            raise ScenewrightError(f"cannot read {self}: the shard is truncated, or its server ignores ranges")
        return InMemoryFile(content, str(self))

    def __str__(self) -> str:
        return f"{self.archive.name}/{self.name}"


@dataclass(frozen=True)
class EmbeddedFile:
    """A file whose content is held in its record."""

    name: str
    content: bytes

    def read_content(self) -> InMemoryFile:
        return InMemoryFile(self.content, self.name)

    def __str__(self) -> str:
        return self.name


def is_shard_pattern(source: str) -> bool:
    return any(suffix in source.casefold() for suffix in ARCHIVE_SUFFIXES) and not Path(source).is_dir()


def expand_shard_urls(pattern: str) -> list[str]:
    """Expand a pattern such as `set-{000..099}.tar`."""
    try:
        urls = list(islice(braceexpand(pattern, escape=False), MAX_SHARDS + 1))
    except ValueError:
        raise ScenewrightError(f"the braces in {redact_url(pattern)} are unbalanced") from None
    if len(urls) > MAX_SHARDS:
        raise ScenewrightError(f"{redact_url(pattern)} expands to more than {MAX_SHARDS:,} shards")
    return urls
