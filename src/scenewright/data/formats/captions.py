"""Reads captions from tables and JSON rows."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from scenewright.data.formats.index import DatasetIndex
from scenewright.data.formats.listing import IMAGE_SUFFIXES, get_image_stem
from scenewright.data.formats.tables import ROW_READERS
from scenewright.errors import ScenewrightError
from scenewright.io.csv_io import normalize_column_name, read_table
from scenewright.io.file_io import MAX_DATA_BYTES, read_text

# Normalized column names, in order of preference. An id column may hold row numbers, and not file names.
FILE_COLUMNS = ("filename", "file", "image", "imagename", "imagepath", "picture", "path", "filepath", "photo", "img")
ID_COLUMNS = ("imageid", "name", "id")
TEXT_COLUMNS = ("caption", "captions", "text", "prompt", "description", "comment", "captiontext", "alttext", "alt")
MAX_QUOTED_LENGTH = 200  # characters of a header in a message

_IMAGE_NAME = rf"\"?(.+?(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))}))(?:#\d+)?\"?"
_HEADERLESS_ROW = re.compile(rf"(?i){_IMAGE_NAME}\s*[\t,;|]\s*(.*)")
_NOT_A_CAPTION = re.compile(rf"(?i)(?:[\d.]+|{_IMAGE_NAME})\s*(?:[\t,;|].*)?")


def read_captions(file: Path, index: DatasetIndex) -> bool:
    """Read delimited text, JSON Lines or Parquet, and return whether `file` had captions."""
    return add_captions(ROW_READERS.get(file.suffix.lower(), _read_table_rows)(file), file, index)


def describe_missing_columns(file: Path) -> str:
    is_parquet = file.suffix.lower() == ".parquet"
    text = ",".join(next(ROW_READERS[".parquet"](file), {})) if is_parquet else read_text(file, MAX_DATA_BYTES)
    first_line = text.lstrip()[:MAX_QUOTED_LENGTH].partition("\n")[0].strip()
    return f"{file} has no captions: it needs columns such as file_name and caption, and starts with {first_line!r}"


def add_captions(rows: Iterable[Any], file: Path, index: DatasetIndex) -> bool:
    """Add each row's captions to its image, and return whether any row had a file name and a caption column."""
    table = [{normalize_column_name(key): value for key, value in row.items()} for row in rows if isinstance(row, dict)]
    name_columns, row_count, errors = _select_name_columns(table, index), 0, []
    for cells in table:
        name = next((cells[column] for column in name_columns if column in cells), None)
        if name is not None and (texts := extract_captions(cells)) is not None:
            row_count += 1
            try:
                index.resolve_image_record(str(name), file).captions[file] += texts
            except ScenewrightError as error:
                errors.append(str(error))
    if errors:
        index.report_problem(file, errors[0] + f" (and {len(errors) - 1:,} more rows)" * (len(errors) > 1))
    return row_count > 0


def _select_name_columns(table: Sequence[Mapping[str, Any]], index: DatasetIndex) -> Sequence[str]:
    """Prefer a known file column, then the column that names the most image files, and only then an id column."""
    if any(column in cells for cells in table for column in FILE_COLUMNS):
        return FILE_COLUMNS
    cell_texts = chain.from_iterable(((column, str(value)) for column, value in cells.items()) for cells in table)
    file_names = (cell for cell in cell_texts if cell[1].lower().endswith(IMAGE_SUFFIXES) and "://" not in cell[1])
    counts = Counter(column for column, name in file_names if index.has_image(get_image_stem(name)))
    return [column for column, _ in counts.most_common(1)] or ID_COLUMNS


def extract_captions(cells: Mapping[str, Any]) -> list[str] | None:
    """Return the values of the first of `TEXT_COLUMNS` in `cells`, including numbered ones such as caption_2."""
    for column in TEXT_COLUMNS:
        if values := [value for key, value in cells.items() if key.rstrip("0123456789") == column]:
            return [str(text) for value in values for text in (value if isinstance(value, list) else [value]) if text]
    return None


def _read_table_rows(file: Path) -> Iterable[dict[str, str]]:
    """A table without a known header must have two columns: a file name and a caption."""
    text_columns = [name + suffix for name in TEXT_COLUMNS for suffix in ("", "0", "1")]
    if rows := read_table(file, FILE_COLUMNS + ID_COLUMNS, text_columns):
        return rows
    lines = read_text(file, MAX_DATA_BYTES).strip().splitlines()
    if lines and not _HEADERLESS_ROW.fullmatch(lines[0]) and len(re.findall(r"[^\t,;|]+", lines[0])) > 2:
        return []
    pairs = [(match[1], match[2].strip('" ')) for match in map(_HEADERLESS_ROW.fullmatch, lines) if match]
    if all(_NOT_A_CAPTION.fullmatch(text) for _, text in pairs):
        return []
    return [{"file": name, "text": text} for name, text in pairs]
