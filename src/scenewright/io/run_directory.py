"""The output directory of a resumable run: locked by one process, and bound to the run's initial settings."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import MappingProxyType
from typing import Any

from filelock import FileLock, Timeout

from scenewright.errors import ScenewrightError, format_error
from scenewright.io import file_io

VERSION = 1
RECORD_FILE, LOCK_FILE = "run.json", "lock"


def compute_digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def check_directory_unused(output: Path, state_directory: Path) -> None:
    """Raise if `output` has files but no run record in `state_directory`, which is `output` or inside it."""
    own_paths = (state_directory, state_directory / LOCK_FILE)
    paths = [path for directory in {output, state_directory} for path in directory.glob("*")]
    has_other_files = any(path not in own_paths and not path.match(file_io.PARTIAL_FILE_PATTERN) for path in paths)
    if output.is_file() or (has_other_files and not (state_directory / RECORD_FILE).exists()):
        raise ScenewrightError(f"{output} holds other files; choose a new or empty directory")


def read_run_record(state_directory: Path) -> dict[str, Any]:
    """Return the settings and metadata of the run in `state_directory`, or {} if none was started."""
    path = state_directory / RECORD_FILE
    try:
        return dict(file_io.parse_versioned_json(file_io.read_bytes(path), VERSION, path)) if path.exists() else {}
    except (ValueError, TypeError) as error:
        raise ScenewrightError(f"{path} is damaged: {format_error(error)}") from error


def bind_run_settings(
    output: Path, state_directory: Path, settings: Mapping[str, Any], metadata: Mapping[str, Any] = MappingProxyType({})
) -> None:
    """Record `settings` for a new run, or raise if they are not those of the existing one. Hold the lock for it."""
    if not (record := state_directory / RECORD_FILE).exists():
        file_io.write_bytes(record, json.dumps({"version": VERSION, **metadata, **settings}, indent=2).encode())
    recorded = read_run_record(state_directory)
    if changed := [name for name, value in settings.items() if recorded.get(name) != value]:
        advice = "repeat its command to resume it, or choose another directory"
        raise ScenewrightError(f"the run in {output} was started with other {' and '.join(changed)}; {advice}")


@contextmanager
def lock_run_directory(
    output: Path, state_directory: Path, settings: Mapping[str, Any], metadata: Mapping[str, Any] = MappingProxyType({})
) -> Iterator[None]:
    """Start a run, or resume one with equal `settings`. `metadata` is only recorded. Partial files are deleted."""
    check_directory_unused(output, state_directory)
    lock = FileLock(state_directory / LOCK_FILE, blocking=False)
    with file_io.wrap_write_errors(output):
        try:
            lock.acquire()
        except Timeout:
            # Without flock, the lock is a marker file, which outlives a process that was killed on another host.
            advice = f"if that run has stopped, delete the lock file {lock.lock_file}"
            raise ScenewrightError(f"another run is working in {output}; {advice}") from None
    try:
        bind_run_settings(output, state_directory, settings, metadata)
        for partial_file in output.rglob(file_io.PARTIAL_FILE_PATTERN):
            partial_file.unlink()
        yield
    finally:
        lock.release()
