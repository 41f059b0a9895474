"""The log of an unfinished `generate -n`, from which the same command resumes."""

import itertools
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from scenewright.errors import ScenewrightError, format_error, warn
from scenewright.io.file_io import read_text, wrap_write_errors
from scenewright.io.run_directory import compute_digest
from scenewright.networks.config import StageRecord


class ResumeLog:
    """`names` maps an output's key and seed to its file name, which is logged before the file is written."""

    def __init__(self, path: Path) -> None:
        self._path = path
        lines = read_text(path).split("\n")[:-1] if path.exists() else []
        try:
            self.names = {(str(key), int(seed)): str(name) for key, seed, name in map(json.loads, lines)}
        except (ValueError, TypeError) as error:
            raise ScenewrightError(f"{path} is damaged, so delete it: {format_error(error)}") from error

    @property
    def first_seed(self) -> int | None:
        return min((seed for _, seed in self.names), default=None)

    def add(self, key: str, seed: int, name: str) -> None:
        self.names[key, seed] = name
        with wrap_write_errors(self._path), self._path.open("a", encoding="ascii") as file:
            file.write(json.dumps([key, seed, name]) + "\n")


@contextmanager
def open_resume_log(directory: Path, request: object) -> Iterator[ResumeLog]:
    """The log is a hidden file in `directory`, deleted if the block succeeds. Concurrent runs each have their own."""
    with wrap_write_errors(directory):
        for index in itertools.count():
            path = directory / f".scenewright-1-{compute_digest([request, index])[:16]}"
            try:
                (lock := FileLock(path.with_suffix(".lock"), blocking=False)).acquire()
                break
            except Timeout:  # without flock, the lock is a marker file, which can outlive a killed process
                advice = f"if that one has stopped, delete {lock.lock_file} and run it again to resume it"
                warn(f"the same command holds a lock in {directory}, so this one starts separately; {advice}")
    try:
        yield ResumeLog(path)
        path.unlink(missing_ok=True)
    finally:
        with suppress(OSError):  # before release, or it might be another run's lock. Windows deletes it on release
            Path(lock.lock_file).unlink()
        lock.release()


def format_history_key(history: Sequence[StageRecord]) -> str:
    """Identify a model in a log's file name. The format is fixed: changing it would orphan existing logs."""
    fields = (", ".join(f"{key}={value!r}" for key, value in record.model_dump().items()) for record in history)
    return "(" + ", ".join(f"Lesson({text})" for text in fields) + "," * (len(history) == 1) + ")"
