"""The cache key of a dataset's index, which changes with any file that the index depends on."""

import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path

import PIL

from scenewright.data.dataset import CLASSES_FILE
from scenewright.data.formats.archives import Archive
from scenewright.data.formats.listing import (
    IMAGE_SUFFIXES,
    OUTPUT_MARKER_FILES,
    classify_file,
    find_own_class_file,
    is_hidden,
    is_output_directory,
    list_sibling_image_directories,
)
from scenewright.data.indexing.source import DatasetSource

READER_PACKAGES = ("data", "io", "scene", "text")  # whose code determines an index's content
LOG_SUFFIXES = (".log", ".out", ".err")  # a job's own log may grow inside the dataset's directory
REQUEST_THREAD_COUNT = 16


def compute_fingerprint(source: DatasetSource, labeler_key: str | None) -> str:
    """Reads no file of the dataset, only sizes and times."""
    values: list[object] = [_hash_reader_code(), PIL.__version__, source, labeler_key]
    files = [source.classes, source.captions]
    if source.is_pattern:
        indexed = [archive for archive in source.pattern_archives if not archive.is_streamed]
        with ThreadPoolExecutor(REQUEST_THREAD_COUNT) as pool:
            values += pool.map(Archive.read_version, indexed)
        files += [find_own_class_file(source.root), source.root / CLASSES_FILE]
    else:
        digest, has_images = _hash_tree(source.root)
        directories = (
            [source.masks] if source.masks else [] if has_images else list_sibling_image_directories(source.root)
        )
        values += [digest, *(_hash_tree(directory)[0] for directory in directories)]
        files += [find_own_class_file(source.masks.parent)] if source.masks else []
    values += [(os.path.abspath(file), _describe_file(file)) for file in files if file]
    return hashlib.sha256(ascii([os.path.abspath(source.root), *values]).encode()).hexdigest()[:32]


@cache
def _hash_reader_code() -> str:
    root = Path(__file__).parents[2]
    files = (file for name in READER_PACKAGES for file in sorted((root / name).rglob("*")))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files if file.suffix in (".py", ".csv"))).hexdigest()


def _describe_file(file: Path | os.DirEntry[str]) -> str:
    """The change time reveals a replacement that kept the modification time, as `cp -p` does."""
    try:
        status = file.stat()
    except OSError:  # missing, or a broken link; the reader reports it
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _hash_tree(root: Path) -> tuple[int, bool]:
    """Return a digest of the files that `walk_files` yields, and whether an image that is no mask was seen.

    The digest is a sum, so a directory is read in any order, and no list of its files is held in memory.
    """
    total, has_images, pending, seen = 0, False, [os.fspath(root)], set[str]()
    while pending:
        if (real_path := os.path.realpath(directory := pending.pop())) in seen:
            continue
        seen.add(real_path)
        subtotal, subdirectories, markers, first_image = 0, [], [], None
        with suppress(OSError), os.scandir(directory) as entries:  # the reader lists an unreadable directory
            for entry in (entry for entry in entries if not is_hidden(entry.name)):
                if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
                    subdirectories.append(entry.path)
                elif not entry.name.endswith(LOG_SUFFIXES):
                    description = os.fsencode(f"{entry.path}\0{_describe_file(entry)}")
                    subtotal += int.from_bytes(hashlib.blake2s(description).digest())
                    if entry.name in OUTPUT_MARKER_FILES:
                        markers.append(entry.name)
                    elif not first_image and entry.name.lower().endswith(IMAGE_SUFFIXES):
                        first_image = Path(entry.path)
        if not is_output_directory(directory, markers):
            total += subtotal
            pending += sorted(subdirectories, reverse=True)
            has_images = has_images or bool(first_image and classify_file(first_image, root) == "image")
    return total, has_images
