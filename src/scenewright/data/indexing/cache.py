"""Opens a dataset's cached index, or builds it together with any other process that wants the same one.

Processes coordinate only through file locks. Each takes the next job that is neither finished nor locked, so ranks
need no collective, and the jobs of a killed process are taken over.
"""

import pickle
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from scenewright.data.formats.archives import Archive
from scenewright.data.formats.webdataset import UnexpectedRoleError
from scenewright.data.indexing.fingerprint import compute_fingerprint
from scenewright.data.indexing.jobs import LabelFn, run_job
from scenewright.data.indexing.plan import IndexPlan, build_plan
from scenewright.data.indexing.source import DatasetSource
from scenewright.data.indexing.store import IndexStore, write_index
from scenewright.errors import format_error, warn
from scenewright.io.file_io import wrap_write_errors, write_bytes
from scenewright.io.progress import create_progress

INDEX_FILE = "index.sqlite"
MAX_UNUSED_SECONDS = 30 * 24 * 3600


def open_index(source: DatasetSource, label_fn: LabelFn | None, labeler_key: str | None) -> IndexStore:
    """`labeler_key` identifies `label_fn`. The labels of an unidentified function are not kept."""
    if label_fn and labeler_key is None:
        directory = Path(_get_temporary_directory().name, str(time.monotonic_ns()))
    else:
        directory = _prepare_cache_directory(compute_fingerprint(source, labeler_key))
    extra_roles: list[str] = []
    while not (directory / INDEX_FILE).exists():
        try:
            with wrap_write_errors(directory):
                _IndexBuilder(directory, source, label_fn, extra_roles).build_index()
        except UnexpectedRoleError as error:  # the class list may change, so all jobs start again
            extra_roles.append(error.role)
    return IndexStore(directory / INDEX_FILE)


@cache
def _get_temporary_directory() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="scenewright-")


def _prepare_cache_directory(fingerprint: str) -> Path:
    """Mark the index as used, and delete those that have not been used for `MAX_UNUSED_SECONDS`."""
    root = user_cache_path("scenewright") / "datasets"
    try:
        root.mkdir(0o700, parents=True, exist_ok=True)  # it holds pickles and the user's captions
        (root / fingerprint).mkdir(exist_ok=True)
        (root / fingerprint).touch()
    except OSError as error:
        warn(f"cannot write {root}: {format_error(error)}; the data set's index is not kept")
        return Path(_get_temporary_directory().name, fingerprint)
    for directory in root.iterdir():
        with suppress(OSError):  # another process may be deleting it
            if time.time() - directory.stat().st_mtime > MAX_UNUSED_SECONDS:
                shutil.rmtree(directory)
    return root / fingerprint


@dataclass(frozen=True)
class _IndexBuilder:
    directory: Path
    source: DatasetSource
    label_fn: LabelFn | None
    extra_roles: Sequence[str]

    @property
    def _work_directory(self) -> Path:
        return self.directory / "-".join(["work", *self.extra_roles])

    @property
    def _is_finished(self) -> bool:
        """Check this under each lock: the process that finishes deletes the work directory."""
        return (self.directory / INDEX_FILE).exists()

    def build_index(self) -> None:
        with self._create_lock("index"):
            if self._is_finished:
                return
            if not (self._work_directory / "plan").exists():
                self._write_plan()
            plan: IndexPlan = self._load_value("plan")
        self._run_jobs(plan)
        with self._create_lock("index"):
            if not self._is_finished:
                results = (self._load_value(f"{index}.result") for index in range(plan.job_count))
                write_index(self.directory / INDEX_FILE, plan, self._load_value("ignored"), results)
                shutil.rmtree(self._work_directory)

    def _write_plan(self) -> None:
        plan, jobs, ignored_files = build_plan(self.source, self.extra_roles)
        for index, job in enumerate(jobs):
            self._save_value(f"{index}.job", job)
        self._save_value("ignored", ignored_files)
        self._save_value("plan", plan)

    def _run_jobs(self, plan: IndexPlan) -> None:
        """The first pass skips locked jobs, and the second waits for them."""
        pending = list(range(plan.job_count))
        with create_progress() as progress:
            task_id = progress.add_task("read", total=plan.job_count)
            for blocking in (False, True):
                indices, pending = pending, []
                for position, index in enumerate(indices, plan.job_count - len(indices) + 1):
                    try:
                        with self._create_lock(str(index), blocking):
                            self._run_job(index, plan, lambda fraction: progress.advance(task_id, fraction))
                    except Timeout:
                        pending.append(index)
                    progress.update(task_id, completed=position - len(pending))

    def _run_job(self, index: int, plan: IndexPlan, advance: Callable[[float], None]) -> None:
        # In this order: the result is deleted only after the index exists.
        if (self._work_directory / f"{index}.result").exists() or self._is_finished:
            return
        job = self._load_value(f"{index}.job")
        job = self.source.restore_url(job) if isinstance(job, Archive) else job
        result = run_job(job, plan, self.label_fn, self.directory / f"{index}.images", advance)
        self._save_value(f"{index}.result", result)

    def _create_lock(self, name: str, blocking: bool = True) -> FileLock:
        return FileLock(self.directory / "locks" / name, blocking=blocking)

    def _save_value(self, name: str, value: object) -> None:
        write_bytes(self._work_directory / name, pickle.dumps(value))

    def _load_value(self, name: str) -> Any:
        return pickle.loads((self._work_directory / name).read_bytes())
