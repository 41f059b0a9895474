"""Runs every format reader on a directory, and lists the files that none of them used."""

import os
from collections.abc import Sequence
from pathlib import Path

from scenewright.data.dataset import CLASSES_FILE, CREDIT_FILE, PAIRS_FILE
from scenewright.data.formats.archives import Archive
from scenewright.data.formats.captions import add_captions, describe_missing_columns, extract_captions, read_captions
from scenewright.data.formats.coco import is_coco, read_coco
from scenewright.data.formats.index import DatasetIndex, MaskPair, wrap_validation_errors
from scenewright.data.formats.label_map_discovery import find_label_maps
from scenewright.data.formats.labelme import is_labelme, read_labelme
from scenewright.data.formats.landmarks import read_landmarks
from scenewright.data.formats.manifests import read_manifests
from scenewright.data.formats.masks import read_masks
from scenewright.data.formats.parquet import read_image_columns
from scenewright.data.formats.splits import assign_splits
from scenewright.data.formats.tables import TABLE_SUFFIXES
from scenewright.data.formats.yolo import is_yolo, read_yolo
from scenewright.errors import ScenewrightError
from scenewright.io.file_io import read_json, read_text

# Files that hold images, masks or captions in a format that no reader supports.
UNSUPPORTED_SUFFIXES = {
    "convert them to PNG or JPEG": ".heic .heif .jxl .jp2 .jfif .ppm .pgm .exr .dng .cr2 .cr3 .nef .arw .dcm",
    "convert tables to CSV or Parquet": ".arrow .xlsx .xls",
}


def index_directory(
    root: Path, classes: Path | None, captions: Path | None, masks: Path | None, requires_labels: bool
) -> DatasetIndex:
    """Find the images under `root` and their labels. `captions` and `masks` replace all other labels of their kind."""

    def list_files(pairs: Sequence[MaskPair]) -> DatasetIndex:
        index = DatasetIndex(root, classes, mask_directory=masks, pairs=pairs)
        _report_unsupported_files(index)
        _separate_parquet_shards(index)
        return index

    index = list_files([])
    pairs, problems = ([], []) if masks else read_manifests(index, requires_labels)
    if pairs:
        index = list_files(pairs)
    _read_annotations(index, captions)
    # Label maps were listed as images until now, and competed with their own images for captions.
    if label_maps := find_label_maps(index, requires_labels):
        index = list_files([*pairs, *label_maps])
        _read_annotations(index, captions)
    index.problems += problems
    if captions:
        replace_captions(captions, index)
    index.remove_foreign_labels()
    assign_splits(index)
    return index


def _separate_parquet_shards(index: DatasetIndex) -> None:
    """A Parquet file with embedded images is a shard. Any other is a table."""
    for file in index.files.pop(".parquet", []):
        try:
            has_images = read_image_columns(Archive(str(file), str(file))).image
            index.files["parquet shard" if has_images else ".parquet"].append(file)
        except ScenewrightError as error:
            index.notes.append(str(error))


def _read_annotations(index: DatasetIndex, captions: Path | None) -> None:
    for file in index.files[".json"]:
        with index.collect_errors(file):
            _read_json(file, index)
    read_masks(index)
    read_landmarks(index)
    yolo_files = []
    tables = [file for suffix in TABLE_SUFFIXES for file in index.files[suffix] if file.name != PAIRS_FILE]
    for file in index.files[".txt"] + index.files[".caption"]:
        with index.collect_errors(file):
            if not (index.has_image(file.stem) or index.has_image(Path(file.stem).stem)):
                tables += [file] * ("caption" in file.stem.casefold())
            elif is_yolo(file, index):
                yolo_files.append(file)
            else:
                index.find_image_record(file).captions[file] += read_text(file).splitlines()
    read_yolo([] if index.mask_directory else yolo_files, index)
    for file in tables if captions is None else ():
        with index.collect_errors(file):
            _read_discovered_table(file, index)


def list_ignored_files(index: DatasetIndex) -> list[str]:
    """Return the files and directories that contribute nothing and that no problem or note names."""
    used: set[Path | None] = {
        *index.records,
        *index.files[".tar"],
        *index.files["parquet shard"],
        *index.reported_files,
    }
    used |= {*index.list_indices, *index.split_lists, *(pair.manifest for pair in index.pairs), index.user_categories}
    used |= {index.root / name for name in (CLASSES_FILE, CREDIT_FILE, PAIRS_FILE)}
    label_files = (file for record in index.records.values() for file in record.list_label_files())
    used_paths = {os.path.abspath(str(file)) for file in {*used, *label_files} if file}
    unused = [file for files in index.files.values() for file in files if os.path.abspath(file) not in used_paths]
    directories = (f"{directory}{os.sep}" for directory in index.skipped_directories)
    return sorted([*map(str, unused), *directories])


def _read_json(file: Path, index: DatasetIndex) -> None:
    content = read_json(file)
    if is_coco(content):
        read_coco(file, content, index)
    elif is_labelme(content):
        if not index.mask_directory:
            read_labelme(file, content, index)
    elif isinstance(content, list):
        add_captions(content, file, index)
    elif isinstance(content, dict) and index.has_image(file.stem) and (captions := extract_captions(content)):
        index.find_image_record(file).captions[file] += captions


def _read_discovered_table(file: Path, index: DatasetIndex) -> None:
    if not read_captions(file, index) and any(word in file.stem.casefold() for word in ("caption", "metadata")):
        index.notes.append(describe_missing_columns(file))
        index.reported_files.add(file)


def replace_captions(file: Path, index: DatasetIndex) -> None:
    for record in index.records.values():
        record.captions.clear()
    with wrap_validation_errors(file):
        if file.suffix.lower() == ".json":
            _read_json(file, index)
        elif not read_captions(file, index):
            raise ScenewrightError(describe_missing_columns(file))
    if not any(any(record.captions.values()) for record in index.records.values()):
        raise ScenewrightError(f"{file} has no caption for any image; it needs file names and captions")


def _report_unsupported_files(index: DatasetIndex) -> None:
    for advice, suffixes in UNSUPPORTED_SUFFIXES.items():
        for files in filter(None, map(index.files.get, suffixes.split())):
            others = f" and {len(files) - 1:,} more" * (len(files) > 1)
            index.notes.append(f"{files[0]}{others}: {files[0].suffix} files are not supported; {advice}")
            index.reported_files.update(files)
