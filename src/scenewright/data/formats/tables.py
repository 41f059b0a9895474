"""Reads the rows of tables that are not delimited text."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from scenewright.data.formats.archives import Archive
from scenewright.errors import ScenewrightError
from scenewright.io.file_io import MAX_DATA_BYTES, read_text

BATCH_ROW_COUNT = 64


def _read_json_lines(file: Path) -> Iterator[Any]:
    for number, line in enumerate(re.split(r"[\r\n]+", read_text(file, MAX_DATA_BYTES)), start=1):
        try:
            yield json.loads(line.strip() or "null")
        except ValueError, RecursionError:
            raise ScenewrightError(f"{file}: entry {number} is not JSON on one line") from None


def _read_parquet_rows(file: Path) -> Iterator[dict[str, Any]]:
    return iterate_parquet_rows(Archive(str(file), str(file)))


def iterate_parquet_rows(archive: Archive) -> Iterator[dict[str, Any]]:
    from pyarrow import parquet  # not at the top: most datasets need none, and it is slow to import

    with archive.open_file() as file:
        for batch in parquet.ParquetFile(file, pre_buffer=False).iter_batches(BATCH_ROW_COUNT):
            yield from batch.to_pylist()


ROW_READERS = {".jsonl": _read_json_lines, ".ndjson": _read_json_lines, ".parquet": _read_parquet_rows}
TABLE_SUFFIXES = (".csv", ".tsv", *ROW_READERS)
