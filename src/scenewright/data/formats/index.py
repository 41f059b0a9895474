"""Classifies a dataset's files by role, and collects the annotations that the format readers find."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from itertools import takewhile
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from pydantic import ValidationError

from scenewright.data.formats.annotations import Annotation, File, select_annotations
from scenewright.data.formats.archives import Archive
from scenewright.data.formats.file_names import (
    normalize_stem,
    split_role_suffix,
)
from scenewright.data.formats.listing import (
    IMAGE_SUFFIXES,
    classify_file,
    find_own_class_file,
    get_image_stem,
    list_mask_files,
    list_sibling_image_directories,
    walk_files,
)
from scenewright.data.formats.matching import ImageMatcher
from scenewright.errors import ScenewrightError, format_error
from scenewright.scene.classes import load_coco_classes, normalize_class_name
from scenewright.scene.io.categories import DatasetCategory, read_categories


@dataclass
class ImageRecord:
    """An image with its annotations and captions, each keyed by the file that it was read from."""

    image: File
    annotations: dict[File, list[Annotation]] = field(default_factory=lambda: defaultdict(list))
    captions: dict[File, list[str]] = field(default_factory=lambda: defaultdict(list))
    generated_captions: tuple[str, ...] = ()
    split: str = ""  # "train", "val" or "test", if the dataset says so
    archive: Archive | None = None  # that holds its files

    def list_annotations(self) -> list[Annotation]:
        """Return the annotations that take effect, in rasterization order."""
        return select_annotations([annotation for group in self.annotations.values() for annotation in group])

    def list_label_files(self) -> list[File]:
        """Return the files of the annotations that take effect, and then those of the captions."""
        selected = set(map(id, self.list_annotations()))
        files: list[File] = []
        for source, group in self.annotations.items():
            files += [file for a in group if id(a) in selected for file in (source, getattr(a, "file", source))]
        return list(dict.fromkeys([*files, *(source for source, captions in self.captions.items() if captions)]))


class MaskPair(NamedTuple):
    """A mask and its image, paired by a manifest or by content. The role "other" marks a mask that is not used."""

    mask: Path
    image: Path
    role: str = "mask"
    split: str = ""
    manifest: Path | None = None


class DatasetIndex:
    """`user_categories` and `mask_directory` are the paths of --classes and --masks, if given.

    `pairs` override what the names of their files say. Without `search`, the files under `root` are ignored.
    """

    def __init__(
        self,
        root: Path,
        user_categories: Path | None,
        search: bool = True,
        mask_directory: Path | None = None,
        pairs: Sequence[MaskPair] = (),
    ) -> None:
        self.root, self.user_categories, self.mask_directory, self.pairs = root, user_categories, mask_directory, pairs
        self.files: dict[str, list[Path]] = defaultdict(list)  # images by their role, and other files by suffix
        self.category_lists: list[tuple[DatasetCategory, ...]] = []
        self.list_indices: dict[Path, int] = {}  # of each class file in `category_lists`
        self.categories: dict[DatasetCategory, None] = {}
        self.has_background = False
        self.problems: list[str] = []
        self.notes: list[str] = []  # problems that do not imply that labels were lost
        self.reported_files: set[Path] = set()  # the subjects of `problems` and `notes`
        self.skipped_directories: list[Path] = []
        self.split_lists: set[Path] = set()
        self._find_own_class_file = cache(find_own_class_file)
        self._sibling_root: Path | None = None
        self._get_directories = cache(self._list_directories)
        if search:
            self._classify_files()
        self.records = {file: ImageRecord(file) for file in sorted(self.files["image"])}
        self._matcher = ImageMatcher(self.records, self.list_directories)

    def _classify_files(self) -> None:
        roles = {pair.image: "image" for pair in self.pairs} | {pair.mask: "paired" for pair in self.pairs}
        mask_roles = list_mask_files(self.mask_directory) if self.mask_directory else {}
        resolve = cache(Path.resolve)
        mask_directories = {resolve(file.parent) for file in mask_roles}
        for file in walk_files(self.root, self.skipped_directories.append):
            role = roles.get(file) or classify_file(file, self.root)
            if mask_roles and file.suffix.lower() in IMAGE_SUFFIXES and resolve(file.parent) in mask_directories:
                continue
            self.files["other" if mask_roles and role in ("mask", "scene") else role].append(file)
        for file, role in mask_roles.items():
            self.files[role].append(file)
        if not self.files["image"] and any(self.files[kind] for kind in ("mask", ".json", ".txt")) and not mask_roles:
            self._sibling_root = self.root.resolve().parent
            for sibling in list_sibling_image_directories(self.root):
                self.files["image"] += [file for file in walk_files(sibling) if file.suffix.lower() in IMAGE_SUFFIXES]
        stems = {normalize_stem(file.stem) for file in self.files["image"]}
        for file in self.files.pop("suffixed", []):
            stem, role = split_role_suffix(file.stem)
            if normalize_stem(stem) not in stems:  # "face_mask.png" may be a photo of a face mask
                role = "image"
                stems.add(normalize_stem(file.stem))
            self.files["other" if mask_roles and role in ("mask", "scene") else role].append(file)

    def list_directories(self, file: Path) -> tuple[str, ...]:
        """Return the names of the ancestor directories of `file` inside the dataset."""
        return self._get_directories(file.parent)

    def _list_directories(self, directory: Path) -> tuple[str, ...]:
        path, root = Path(os.path.abspath(directory)), os.path.abspath(self.root)
        if path.is_relative_to(root):
            return (self.root.resolve().name,) * bool(self._sibling_root) + path.relative_to(root).parts
        other_root = self._sibling_root or (self.mask_directory and os.path.abspath(self.mask_directory))
        return path.relative_to(other_root).parts if other_root and path.is_relative_to(other_root) else ()

    def resolve_image_record(self, name: str, source: Path) -> ImageRecord:
        """Return the image that the file `source` refers to as `name`."""
        return self.records[self._matcher.find_image(get_image_stem(name), PureWindowsPath(name.strip()), source)]

    def find_image_record(self, file: Path) -> ImageRecord:
        """Return the image that has the stem of the sidecar `file`."""
        stem = file.stem if self.has_image(file.stem) else split_role_suffix(file.stem)[0]
        if self.mask_directory and not self.has_image(stem):  # any word may mark its masks, as in CamVid's NAME_L.png
            stem = re.sub(r"[._-][a-zA-Z]+$", "", stem)
        return self.resolve_image_record(stem, file)

    def has_image(self, stem: str) -> bool:
        return self._matcher.has_stem(stem)

    def remove_foreign_labels(self) -> None:
        """Where files of one kind compete for an image, drop those that belong to another directory or split."""
        dropped = defaultdict[Path, list[Path]](list)
        for image, record in self.records.items():
            rivals = defaultdict[tuple[bool, str], list[Path]](list)
            for source, group in record.annotations.items():
                rivals[True, group[0].kind].append(Path(str(source)))
            for source in record.captions:
                rivals[False, Path(str(source)).suffix.lower()].append(Path(str(source)))
            for (is_annotation, _), sources in rivals.items():
                for source in self._matcher.find_foreign_sources(image, sources) if len(sources) > 1 else ():
                    del (record.annotations if is_annotation else record.captions)[source]
                    dropped[source].append(image)
        for source, images in dropped.items():
            suffix = f" (and {len(images) - 1:,} more)" * (len(images) > 1)
            self.report_problem(source, f"{source} has no image of its own: {images[0]}{suffix} has nearer labels")

    def find_class_file(self, file: Path) -> Path | None:
        """Return the user's class list, or else the one in the nearest ancestor directory of `file`."""
        if self.user_categories:
            return self.user_categories
        is_in_masks = self.mask_directory and file.is_relative_to(self.mask_directory)
        is_external = is_in_masks and not file.is_relative_to(self.root)
        top = self.mask_directory.parent if self.mask_directory and is_external else self.root
        directories = [*takewhile(lambda directory: directory != top, file.parents), top, self.root]
        return next(filter(None, map(self._find_own_class_file, directories)), None)

    def find_category_list(self, file: Path) -> int:
        """Return the index in `category_lists` of the list that defines the ids in `file`."""
        if (path := self.find_class_file(file)) is None:
            raise ScenewrightError(f"the labels in {file.parent} are class ids; give their class list with --classes")
        if path not in self.list_indices:
            self.list_indices[path] = self.add_category_list(read_categories(path))
        return self.list_indices[path]

    def add_category_list(self, categories: tuple[DatasetCategory, ...]) -> int:
        self.category_lists.append(categories)
        return len(self.category_lists) - 1

    def register_categories(self, categories: Sequence[DatasetCategory], things: bool | None = None) -> None:
        """`things` is the default kind of a class for which neither `categories` nor COCO gives one."""
        for entry in categories:
            self.has_background |= normalize_class_name(entry.name) in ("background", "bg")
            if not entry.is_void:
                lacks_kind = entry.thing is None and entry.name not in load_coco_classes()
                self.categories[entry.model_copy(update={"thing": things}) if lacks_kind else entry] = None

    def report_problem(self, file: Path, message: str) -> None:
        self.problems.append(message)
        self.reported_files.add(file)

    @contextmanager
    def collect_errors(self, file: Path) -> Iterator[None]:
        """Record an error in `problems`, so that an invalid file affects only its own images."""
        try:
            with wrap_validation_errors(file):
                yield
        except ScenewrightError as error:
            self.report_problem(file, str(error))


@contextmanager
def wrap_validation_errors(file: Path) -> Iterator[None]:
    """Convert a pydantic error to a one-line `ScenewrightError` that names `file`."""
    try:
        yield
    except ValidationError as error:
        raise ScenewrightError(f"{file}: {format_error(error)}") from error
