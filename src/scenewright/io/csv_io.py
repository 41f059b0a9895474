"""Read CSV and TSV files as spreadsheets export them."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from itertools import islice

from scenewright.errors import ScenewrightError
from scenewright.io.file_io import MAX_DATA_BYTES, PathLike, read_text

DELIMITERS = "\t,;|"
MAX_TITLE_ROWS = 20  # rows that are searched for the header


def normalize_column_name(cell: str) -> str:
    return re.sub(r"[\W_]+", "", cell.casefold())


def read_table(path: PathLike, *required_columns: Collection[str]) -> Iterator[dict[str, str]] | None:
    """Return rows keyed by normalized column name, or None if no header has a name from each `required_columns`."""
    text = read_text(path, MAX_DATA_BYTES)
    for delimiter in DELIMITERS:
        rows = _parse_rows(text, delimiter, path)
        try:
            for cells in islice(rows, MAX_TITLE_ROWS):
                header = [normalize_column_name(cell) for cell in cells]
                if all(set(header) & set(names) for names in required_columns):
                    return _label_rows(rows, header, path)
        except ScenewrightError:  # quoting is invalid under the wrong delimiter
            continue
    return None


def _parse_rows(text: str, delimiter: str, path: PathLike) -> Iterator[list[str]]:
    reader = csv.reader(io.StringIO(text, None), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield [cell.strip() for cell in cells]
    except csv.Error as error:
        raise ScenewrightError(f"{path}, line {reader.line_num}: {error}; check its quotation marks") from error


def _label_rows(rows: Iterator[list[str]], header: list[str], path: PathLike) -> Iterator[dict[str, str]]:
    for cells in rows:
        if any(cells[len(header) :]):
            raise ScenewrightError(f"{path}: the row of {cells[0]!r} has too many cells; put quotes around its text")
        if [normalize_column_name(cell) for cell in cells] != header:
            yield dict.fromkeys(header, "") | dict(zip(header, cells, strict=False))
