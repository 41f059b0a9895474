"""Parquet files with embedded images, as Hugging Face's `datasets` writes them.

A row cannot be read without decompressing its whole row group, so the images are extracted to one flat file.
"""

import re
from pathlib import Path, PureWindowsPath
from typing import IO, Any, NamedTuple

from scenewright.data.formats.archives import Archive, ArchiveMember
from scenewright.data.formats.captions import extract_captions
from scenewright.data.formats.file_names import infer_file_role
from scenewright.data.formats.index import ImageRecord
from scenewright.data.formats.manifests import IMAGE_COLUMNS, MASK_COLUMNS
from scenewright.data.formats.masks import MASK_ROLES
from scenewright.data.formats.tables import iterate_parquet_rows
from scenewright.data.formats.webdataset import ArchiveReader
from scenewright.errors import ScenewrightError
from scenewright.io.csv_io import normalize_column_name
from scenewright.io.file_io import write_atomically


class ImageColumns(NamedTuple):
    image: str | None
    masks: dict[str, str]  # the column of each role
    ignored: list[str]


def read_image_columns(archive: Archive) -> ImageColumns:
    """Classify the columns of encoded images: binary, or a struct with "bytes"."""
    from pyarrow import parquet, types

    with archive.open_file(read_ahead=False) as file:
        schema = parquet.read_schema(file)
    binary = [field.name for field in schema if types.is_binary(field.type) or types.is_large_binary(field.type)]
    structs = [
        field.name for field in schema if types.is_struct(field.type) and field.type.get_field_index("bytes") >= 0
    ]
    roles = {name: _infer_column_role(name) for name in (*structs, *binary)}
    candidates = [name for name in roles if roles[name] == "image"] + [name for name in structs if not roles[name]]
    masks = {role: name for name, role in reversed(roles.items()) if role and role in MASK_ROLES}
    image = next(iter(candidates), None)
    return ImageColumns(image, masks, [name for name in roles if name != image and name not in masks.values()])


def _infer_column_role(name: str) -> str | None:
    if normalize_column_name(name) in MASK_COLUMNS:
        return "mask"
    if normalize_column_name(name) in (*IMAGE_COLUMNS, "pixelvalues"):
        return "image"
    roles = set(map(infer_file_role, re.findall(r"[a-zA-Z]+", name)))
    return next((role for role in ("instances", "parts", "mask") if role in roles), None)


def read_parquet(archive: Archive, reader: ArchiveReader, extracted_path: Path) -> tuple[Archive, list[ImageRecord]]:
    """Copy the encoded images to `extracted_path`. Return it as an archive, with the records that refer to it."""
    columns, extracted = read_image_columns(archive), Archive(archive.name, str(extracted_path))
    if not (image_column := columns.image):
        raise ScenewrightError(f"{archive.name} has no column of embedded images")
    records = []
    with write_atomically(extracted_path) as temporary_path, temporary_path.open("wb") as output:
        for row_index, row in enumerate(iterate_parquet_rows(archive)):
            path = row[image_column].get("path") if isinstance(row[image_column], dict) else None
            name = PureWindowsPath(path).name if path else f"{Path(archive.name).stem}-{row_index:06}"
            if not (image := _extract_cell(row[image_column], name, extracted, output)):
                reader.problems.append(f"{archive.name}/{name} has no embedded image")
                continue
            records.append(record := ImageRecord(image))
            for role, column in columns.masks.items():
                if mask := _extract_cell(row[column], f"{name} ({column})", extracted, output):
                    reader.add_mask(record, role, mask)
            cells = {normalize_column_name(key): value for key, value in row.items() if isinstance(value, str | list)}
            record.captions[Path(archive.name)] += extract_captions(cells) or []
            reader.ignored_counts.update(f"the column {column} in Parquet files" for column in columns.ignored)
    return extracted, records


def _extract_cell(cell: Any, name: str, extracted: Archive, output: IO[bytes]) -> ArchiveMember | None:
    content = cell["bytes"] if isinstance(cell, dict) else cell
    return ArchiveMember(extracted, name, output.tell(), output.write(content)) if content else None
