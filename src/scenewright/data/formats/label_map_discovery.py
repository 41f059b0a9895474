"""Finds masks by content: a directory of piecewise constant images that parallels another one with the same stems."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from enum import IntEnum
from functools import cached_property
from pathlib import Path

import numpy as np

from scenewright.data.formats.annotations import has_same_aspect_ratio
from scenewright.data.formats.file_names import infer_file_role, normalize_stem
from scenewright.data.formats.index import DatasetIndex, MaskPair
from scenewright.errors import ScenewrightError
from scenewright.io.image_io import read_image
from scenewright.scene.io.categories import read_categories

SAMPLE_COUNT = 3  # files of a series that are decoded
MIN_CONSTANT_FRACTION = 0.8  # of a label map's pixels, which equal their right and lower neighbors
MAX_VALUE_COUNT = 200  # in one label map


class Content(IntEnum):
    """In ascending order of evidence that a file is a mask."""

    PHOTO = 0
    FLAT_COLORS = 1  # an illustration, or a mask in unknown colors
    LABELS = 2  # IDs, or the colors of the class list


@dataclass(frozen=True, eq=False)
class _Series:
    """The images in one directory that have one suffix."""

    files: Sequence[Path]
    directories: tuple[str, ...]
    class_file: Path | None

    @cached_property
    def files_by_key(self) -> dict[str, Path]:
        """Keyed by stem, without a word that ends every stem, such as the _L of CamVid's masks."""
        endings = {match[0] if (match := re.search(r"[._-][a-zA-Z]+$", file.stem)) else "" for file in self.files}
        ending = endings.pop() if len(endings) == 1 < len(self.files) else ""
        return {normalize_stem(file.stem.removesuffix(ending)): file for file in self.files}

    @cached_property
    def content(self) -> Content:
        is_named_images = self.directories and infer_file_role(self.directories[-1]) == "image"
        if is_named_images or self.files[0].suffix.lower() in (".jpg", ".jpeg"):
            return Content.PHOTO
        samples = self.files[:: -(-len(self.files) // SAMPLE_COUNT)]
        return sorted(_classify_content(file, self.class_file) for file in samples)[(len(samples) - 1) // 2]

    def __str__(self) -> str:
        return str(self.files[0].parent / f"*{self.files[0].suffix}")

    def list_parallel_keys(self) -> set[tuple[str, ...]]:
        """Two series share a key if their paths differ in at most one directory."""
        names = self.directories
        return {names[:index] + names[index + 1 :] for index in range(len(names) + 1)}


def find_label_maps(index: DatasetIndex, requires_labels: bool) -> list[MaskPair]:
    """Return the label maps among the images of `index` whose directories have no annotations."""
    labeled = set() if index.mask_directory else {f.parent for f, record in index.records.items() if record.annotations}
    groups = defaultdict[tuple[Path, str], list[Path]](list)
    for file in (file for file in index.records if file.parent not in labeled):
        groups[file.parent, file.suffix.lower()].append(file)
    all_series = [_Series(f, index.list_directories(f[0]), index.find_class_file(f[0])) for f in groups.values()]
    if labeled or not requires_labels:  # the dataset is usable without them, so a class list must not be demanded
        all_series = [series for series in all_series if series.class_file]
    pairs = []
    for images, label_maps in _match_series(all_series).items():
        for series, role in _assign_roles(images, label_maps, has_class_masks=bool(index.mask_directory)):
            for key, file in series.files_by_key.items():
                image = images.files_by_key.get(key)
                pairs.append(MaskPair(file, image or file, role if image else "other"))
    return pairs


def _match_series(all_series: Sequence[_Series]) -> dict[_Series, list[_Series]]:
    """Return the series of label maps for each series of images."""
    key_counts = Counter(key for series in all_series for key in series.files_by_key)
    all_series = [series for series in all_series if any(key_counts[key] > 1 for key in series.files_by_key)]
    parallel = defaultdict[tuple[tuple[str, ...], Content], list[_Series]](list)
    for series in all_series:
        for key in series.list_parallel_keys():
            parallel[key, series.content].append(series)
    matches = defaultdict[_Series, list[_Series]](list)
    for masks in all_series:
        keys = [(key, content) for key in sorted(masks.list_parallel_keys()) for content in Content]
        candidates = {images: None for key in keys if key[1] < masks.content for images in parallel[key]}
        ranks = {images: _rank_images(images, masks) for images in candidates if _can_label(masks, images)}
        best = [images for images, rank in ranks.items() if rank == max(ranks.values())]
        if len(best) > 1:
            raise ScenewrightError(f"{masks} could label {best[0]} or {best[1]}; name the images, and give --masks")
        for images in best:
            matches[images].append(masks)
    return matches


def _can_label(masks: _Series, images: _Series) -> bool:
    splits = [set(re.findall("train|val|test", "/".join(series.directories).casefold())) for series in (masks, images)]
    shared = sorted(masks.files_by_key.keys() & images.files_by_key.keys())
    if (all(splits) and splits[0].isdisjoint(splits[1])) or 2 * len(shared) < min(len(masks.files), len(images.files)):
        return False
    for key in shared[:SAMPLE_COUNT]:
        try:
            if has_same_aspect_ratio(*(read_image(series.files_by_key[key]).size for series in (masks, images))):
                return True
        except ScenewrightError:  # validation reports it
            continue
    return False


def _rank_images(images: _Series, masks: _Series) -> tuple[int, float]:
    """Prefer photos to illustrations, and then the most similar path: stems may repeat in every directory."""
    return -images.content, SequenceMatcher(None, "/".join(images.directories), "/".join(masks.directories)).ratio()


def _assign_roles(images: _Series, label_maps: list[_Series], has_class_masks: bool) -> Iterator[tuple[_Series, str]]:
    """Content does not distinguish instance IDs from class IDs, so the directory's name must."""
    instances = [s for s in label_maps if re.search(r"(?i)(?<![a-z])inst(ances?)?(?![a-z])", "/".join(s.directories))]
    others = [series for series in label_maps if series not in instances]
    best = [] if has_class_masks else [s for s in others if s.content == max(other.content for other in others)]
    if len(best) > 1:
        raise ScenewrightError(f"{best[0]} and {best[1]} both look like masks of {images}; choose with --masks")
    for series in label_maps:
        is_instances = series in instances[:1] and (best or has_class_masks)
        yield series, "mask" if series in best else "instances" if is_instances else "other"


def _classify_content(file: Path, class_file: Path | None) -> Content:
    try:
        image = read_image(file)
    except ScenewrightError:  # validation reports it
        return Content.PHOTO
    values = np.atleast_3d(np.asarray(image))
    is_constant = ((values[:-1, :-1] == values[1:, :-1]) & (values[:-1, :-1] == values[:-1, 1:])).all(-1)
    if np.count_nonzero(is_constant) <= MIN_CONSTANT_FRACTION * is_constant.size:
        return Content.PHOTO
    if values.shape[-1] == 1:
        return Content.LABELS if len(np.unique(values)) <= MAX_VALUE_COUNT else Content.PHOTO
    color_counts = image.convert("RGB").getcolors(MAX_VALUE_COUNT)
    colors = np.array([color for _, color in color_counts or ()], np.uint8)
    if not color_counts:
        return Content.PHOTO
    listed = {entry.colour for entry in read_categories(class_file)} if class_file else set()
    is_listed = {f"#{bytes(color).hex()}" for color in colors} <= listed | {"#000000"}
    return Content.LABELS if is_listed or (colors == colors[:, :1]).all() else Content.FLAT_COLORS
