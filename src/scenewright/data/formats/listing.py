"""Lists a dataset's files, and classifies each by its path."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from scenewright.data.formats.file_names import (
    CITYSCAPES_MASK_PATTERN,
    infer_file_role,
    is_redundant_variant,
    split_role_suffix,
)
from scenewright.errors import ScenewrightError
from scenewright.io.file_io import read_json

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".avif", ".bmp", ".gif", ".tif", ".tiff")
CLASS_FILES = (
    r"class(es|_?names|_dict)\.(txt|csv|json|ya?ml)|label(s|map)\.txt|obj\.names|(data(set)?|config)\.ya?ml"
    r"|id2label\.json"
)
WEIGHT_FILES = {"transformer.safetensors", "auto-encoder.safetensors"}
OUTPUT_MARKER_FILES = {"run.json", *WEIGHT_FILES}


def get_image_stem(name: str) -> str:
    """Return the base name of a POSIX or Windows path, without an image suffix."""
    path = PureWindowsPath(name.strip())
    return path.stem if path.suffix.lower() in IMAGE_SUFFIXES else path.name


def is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name == "__MACOSX"


def is_output_directory(directory: str, files: list[str]) -> bool:
    """Whether Scenewright wrote a model or a run there. Other tools write files named run.json too."""
    with suppress(ScenewrightError):
        record = read_json(Path(directory, "run.json")) if "run.json" in files else None
        if isinstance(record, dict) and "version" in record and record.keys() & {"recipe", "prompts", "data"}:
            return True
    return not WEIGHT_FILES.isdisjoint(files)


def walk_files(root: Path, on_skip: Callable[[Path], None] = lambda _: None) -> Iterator[Path]:
    """Yield the files that are not hidden, in sorted order.

    `on_skip` receives each directory that is not searched: unreadable, a model or a run, or linked a second time.
    """
    seen = set()
    for directory, directories, files in os.walk(root, onerror=lambda e: on_skip(Path(e.filename)), followlinks=True):
        if (real_path := os.path.realpath(directory)) in seen or is_output_directory(directory, files):
            on_skip(Path(directory))
            directories.clear()
            continue
        seen.add(real_path)
        directories[:] = sorted(name for name in directories if not is_hidden(name))
        yield from (Path(directory, name) for name in sorted(files) if not is_hidden(name))


def classify_file(file: Path, root: Path) -> str:
    """Return the role of an image file by its path, "suffixed" if its stem may give one, or another file's suffix."""
    suffix = file.suffix.lower()
    named_role = next(filter(None, map(infer_file_role, reversed(file.relative_to(root).parts[:-1]))), None)
    role = named_role or "image"
    if suffix not in IMAGE_SUFFIXES:
        return "scene" if role == "scene" and suffix in (".yaml", ".yml") else suffix
    if suffix in (".jpg", ".jpeg") and role in ("scene", "instances", "parts"):
        return "image"  # the directory name describes the photos' content
    if suffix == ".png" and file.parent != root and _is_panoptic(file.parent):
        return "other"
    if named_role in (None, "mask") and CITYSCAPES_MASK_PATTERN.fullmatch(file.stem):
        return "other" if is_redundant_variant(file) else split_role_suffix(file.stem)[1]
    return "suffixed" if role == "image" and split_role_suffix(file.stem)[1] else role


def _is_panoptic(directory: Path) -> bool:
    """COCO stores panoptic PNGs in a directory that is named after their JSON file."""
    if infer_file_role(directory.name):
        return False
    return directory.name.casefold().startswith("panoptic") or Path(f"{directory}.json").exists()


def list_sibling_image_directories(root: Path) -> list[Path]:
    """A `root` without images may be one of several annotation sets for the images in these directories."""
    return [path for path in sorted(root.resolve().parent.glob("*")) if infer_file_role(path.name) == "image"]


def list_mask_files(directory: Path) -> dict[Path, str]:
    """Return the role, "mask" or "instances", of each image file under the `directory` of --masks."""
    if not directory.is_dir():
        raise ScenewrightError(f"masks must be a directory, got {directory}")
    files = (file for file in walk_files(directory) if file.suffix.lower() in IMAGE_SUFFIXES)
    roles = {
        file: "instances" if split_role_suffix(file.stem)[1] == "instances" else "mask"
        for file in files
        if not is_redundant_variant(file)
    }
    if "mask" not in roles.values():
        raise ScenewrightError(f"found no masks in {directory}")
    return roles


def find_own_class_file(directory: Path) -> Path | None:
    """Return the class list in `directory` itself. Roboflow's _classes.csv has the lowest precedence."""
    files = directory.iterdir() if directory.is_dir() else ()
    matches = (file for file in files if re.fullmatch(CLASS_FILES, file.name.casefold().removeprefix("_")))
    return min(matches, key=lambda file: (file.name.startswith("_"), file), default=None)
