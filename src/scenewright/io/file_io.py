"""Size-limited reads and atomic writes."""

import io
import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes
from safetensors import SafetensorError

from scenewright.errors import ScenewrightError, format_error

PathLike = str | os.PathLike[str]

MAX_TEXT_BYTES = 4 * 2**20
MAX_DATA_BYTES = 2 * 2**30  # for annotation files; COCO's largest is about 1 GiB

PARTIAL_FILE_PATTERN = ".*.partial"  # a file that is still being written


class InMemoryFile(io.BytesIO):
    """A binary buffer with a `name` for error messages."""

    def __init__(self, content: bytes, name: str) -> None:
        super().__init__(content)
        self._name = name

    def __str__(self) -> str:
        return self._name


def read_bytes(path: PathLike | InMemoryFile, max_bytes: int = MAX_TEXT_BYTES) -> bytes:
    try:
        with path if isinstance(path, InMemoryFile) else open(path, "rb") as file:
            content = b"".join(islice(iter(lambda: file.read(2**20), b""), max_bytes // 2**20 + 1))
    except OSError as error:
        raise ScenewrightError(f"cannot read {path}: {format_error(error)}") from error
    if len(content) > max_bytes:
        raise ScenewrightError(f"{path} is too large: the limit is {max_bytes // 1024:,} KiB")
    return content


def read_text(path: PathLike | InMemoryFile, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """Decode UTF-8, UTF-16 or UTF-32, else Windows-1252. Charset detection alone would misread some valid UTF-8."""
    content = read_bytes(path, max_bytes)
    with suppress(UnicodeDecodeError):
        return content.decode(json.detect_encoding(content))
    if (match := from_bytes(content, cp_isolation=["cp1252"]).best()) is None:
        raise ScenewrightError(f"{path} is not UTF-8 text; save it as UTF-8")
    return str(match)


def read_json(path: PathLike | InMemoryFile) -> Any:
    try:
        return json.loads(read_bytes(path, MAX_DATA_BYTES))
    except RecursionError:
        raise ScenewrightError(f"{path} is nested too deeply") from None
    except ValueError as error:
        raise ScenewrightError(f"{path} is not JSON: {format_error(error)}") from error


def parse_versioned_json(content: str | bytes, max_version: int, path: PathLike) -> Any:
    """Parse the JSON of a stored format, and reject a "version" above `max_version`."""
    try:
        fields = json.loads(content)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    reject_newer_version(fields, max_version, path)
    return fields


def reject_newer_version(fields: object, max_version: int, path: PathLike) -> None:
    version = str(fields.get("version")) if isinstance(fields, dict) else ""
    if version.isdecimal() and float(version) > max_version:
        raise ScenewrightError(f"{path} is for a newer Scenewright; upgrade to open it")


def write_bytes(path: PathLike, content: bytes | memoryview) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


def check_writable(path: PathLike) -> None:
    """Raise if `path` is a directory, a device or a read-only file, or if its directory is not writable."""
    with wrap_write_errors(path):
        target = Path(os.path.realpath(path))
        with suppress(FileNotFoundError, NotADirectoryError):
            target.stat()  # `exists` would hide a name that is too long, or a directory without search permission
        existing = next(ancestor for ancestor in (target, *target.parents) if ancestor.exists())
        if not (existing.is_file() if existing == target else existing.is_dir()):
            raise OSError(0, "it is not a plain file" if existing == target else f"{existing.name} is not a directory")
        if not os.access(existing, os.W_OK):
            raise OSError(0, "permission denied")


@contextmanager
def write_atomically(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path beside `path`, and rename it to `path` if the block raises no exception."""
    check_writable(path)
    target = Path(os.path.realpath(path))
    temporary_path = target.with_name(PARTIAL_FILE_PATTERN.replace("*", secrets.token_hex(6)))
    with wrap_write_errors(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary_path
            with temporary_path.open("r+b") as written:
                os.fsync(written.fileno())
            if target.exists():
                shutil.copymode(target, temporary_path)
            temporary_path.replace(target)
        finally:
            temporary_path.unlink(missing_ok=True)


@contextmanager
def reserve_path(path: Path) -> Iterator[bool]:
    """Create `path` exclusively, so that two processes never choose the same name. Yield whether that succeeded."""
    with wrap_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            path.touch(exist_ok=False)
        except FileExistsError:
            is_reserved = False
        else:
            is_reserved = True
    try:
        yield is_reserved
    finally:
        if is_reserved and path.stat().st_size == 0:
            path.unlink()


@contextmanager
def wrap_write_errors(path: PathLike) -> Iterator[None]:
    """Convert an `OSError`, such as a full disk, to a `ScenewrightError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise ScenewrightError(f"cannot write {path}: {format_error(error)}") from error


@contextmanager
def wrap_model_read_errors(file: Path) -> Iterator[Path]:
    """Convert any failure to read a model's `file` to a `ScenewrightError` that names it."""
    try:
        yield file
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise ScenewrightError(f"damaged model: {file}: {format_error(error)}") from error
