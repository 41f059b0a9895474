"""A finished index: one SQLite file that is read a row at a time, so memory does not grow with the dataset."""

import pickle
import sqlite3
import threading
import weakref
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from scenewright.data.dataset import SampleMetadata
from scenewright.data.formats.index import ImageRecord
from scenewright.data.indexing.jobs import JobResult, ValidationReport
from scenewright.data.indexing.plan import IndexPlan
from scenewright.data.sample_builder import DIGEST_DTYPE
from scenewright.data.statistics import DatasetStatistics, StatisticsAccumulator
from scenewright.errors import ScenewrightError
from scenewright.io.file_io import write_atomically
from scenewright.scene.layers import Array


@dataclass(frozen=True)
class IndexSummary:
    """`training_statistics` cover only the images that are in neither a validation nor a test split."""

    plan: IndexPlan
    report: ValidationReport
    sample_count: int
    statistics: DatasetStatistics
    training_statistics: DatasetStatistics


def write_index(path: Path, plan: IndexPlan, ignored_files: list[str], results: Iterable[JobResult]) -> None:
    """Merge the `results` of all jobs, in order."""
    report, total, training = ValidationReport(), StatisticsAccumulator(), StatisticsAccumulator()
    digests, splits = bytearray(), bytearray()
    try:
        with write_atomically(path) as temporary_path, closing(sqlite3.connect(temporary_path)) as database:
            database.executescript(
                "PRAGMA journal_mode = OFF; CREATE TABLE samples (record BLOB, metadata BLOB);"
                "CREATE TABLE fields (name TEXT PRIMARY KEY, value BLOB)"
            )
            for result in results:
                database.executemany("INSERT INTO samples VALUES (?, ?)", result.rows)
                report.merge_report(result.report)
                total.add_chunk(result.counts)
                training.add_chunk(result.training_counts)
                digests += result.digests
                splits += result.splits
            summary = IndexSummary(plan, report, len(splits), total.get_statistics(), training.get_statistics())
            ignored = ignored_files + [f"{name}: {count:,}" for name, count in sorted(report.ignored_counts.items())]
            fields = {"summary": summary, "ignored": ignored, "digests": digests, "splits": splits}
            database.executemany("INSERT INTO fields VALUES (?, ?)", [(k, pickle.dumps(v)) for k, v in fields.items()])
            database.commit()
    except sqlite3.OperationalError as error:
        raise ScenewrightError(f"cannot write {path}: {error}") from error


class IndexStore:
    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        self._database = sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True, check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self.summary: IndexSummary = self._read_field("summary")

    def read_record(self, index: int) -> ImageRecord:
        return self._read_value("SELECT record FROM samples WHERE rowid = ?", int(index) + 1)

    def read_metadata(self, index: int) -> SampleMetadata:
        return self._read_value("SELECT metadata FROM samples WHERE rowid = ?", int(index) + 1)

    def read_ignored_files(self) -> list[str]:
        return self._read_field("ignored")

    def read_digests(self) -> Array:
        return np.frombuffer(self._read_field("digests"), DIGEST_DTYPE)

    def read_splits(self) -> Array:
        return np.frombuffer(self._read_field("splits"), np.uint8)

    def _read_field(self, name: str) -> Any:
        return self._read_value("SELECT value FROM fields WHERE name = ?", name)

    def _read_value(self, query: str, key: int | str) -> Any:
        try:
            with self._lock:
                row = self._database.execute(query, (key,)).fetchone()
        except sqlite3.DatabaseError as error:
            raise ScenewrightError(f"cannot read {self._path}: {error}; delete its directory to rebuild it") from error
        if row is None:
            raise IndexError(key)
        return pickle.loads(row[0])
