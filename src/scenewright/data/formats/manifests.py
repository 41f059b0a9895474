"""Reads manifests: tables with a column of image paths and a column of mask paths."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any

from scenewright.data.formats.captions import FILE_COLUMNS
from scenewright.data.formats.file_names import find_splits
from scenewright.data.formats.index import DatasetIndex, MaskPair
from scenewright.data.formats.listing import IMAGE_SUFFIXES
from scenewright.data.formats.tables import ROW_READERS, TABLE_SUFFIXES
from scenewright.errors import ScenewrightError
from scenewright.io.csv_io import normalize_column_name, read_table

# Normalized column names, in order of preference. Hugging Face's imagefolder appends "_file_name" to a column's name.
MASK_COLUMNS = tuple(
    name + suffix
    for name in ("mask", "label", "annotation", "segmentation", "conditioningimage")
    for suffix in ("", "path", "file", "filename")
)
IMAGE_COLUMNS = (*FILE_COLUMNS, "imagefile", "imagefilename")


def read_manifests(index: DatasetIndex, requires_labels: bool) -> tuple[list[MaskPair], list[str]]:
    """Return the pairs of all manifests in `index`, and the problems of their rows.

    A table in which no row holds the paths of two existing images is no manifest.
    """
    pairs, problems = list[MaskPair](), list[str]()
    tables = [file for suffix in TABLE_SUFFIXES for file in index.files[suffix]]
    listed = (file for files in index.files.values() for file in files if tables)
    images = {os.path.abspath(file): file for file in listed if file.suffix.lower() in IMAGE_SUFFIXES}

    def find_file(name: str, table: Path) -> Path | None:
        paths = (directory / PureWindowsPath(name).as_posix() for directory in (table.parent, index.root))
        return next(filter(None, (images.get(os.path.abspath(path)) for path in paths)), None)

    for table in (table for table in tables if requires_labels or index.find_class_file(table)):
        found, missing = [], []
        with suppress(ScenewrightError):  # the caption reader reports an invalid table
            for image_name, mask_name, split in _read_path_pairs(table):
                image, mask = find_file(image_name, table), find_file(mask_name, table)
                if not image or not mask:
                    missing.append(mask_name if image else image_name)
                elif image != mask:
                    found.append(MaskPair(mask, image, split=split, manifest=table))
        pairs += found
        if found and missing:
            more = f" (and {len(missing) - 1:,} more rows)" * (len(missing) > 1)
            problems.append(f"{table}: there is no image {missing[0]} in the data set's directory{more}")
    return pairs, problems


def _read_path_pairs(table: Path) -> Iterator[tuple[str, str, str]]:
    """Yield each row's image, mask and split. Without a split column, the table's name may give one."""
    read_rows = ROW_READERS.get(table.suffix.lower())
    rows: Iterable[Any] = read_rows(table) if read_rows else read_table(table, IMAGE_COLUMNS, MASK_COLUMNS) or ()
    for row in (row for row in rows if isinstance(row, dict)):
        paths = {normalize_column_name(key): value for key, value in row.items() if _is_image_path(value)}
        image, mask = (next(filter(None, map(paths.get, columns)), None) for columns in (IMAGE_COLUMNS, MASK_COLUMNS))
        if image and mask:
            splits = find_splits([str(row.get("split") or table.stem)])
            yield image, mask, min(splits) if len(splits) == 1 else ""


def _is_image_path(value: object) -> bool:
    return isinstance(value, str) and value.lower().endswith(IMAGE_SUFFIXES)
