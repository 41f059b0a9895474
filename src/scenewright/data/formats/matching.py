"""Finds the image that a label file refers to, by hash lookups: file names may repeat in any number of directories."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import lru_cache
from heapq import nlargest
from pathlib import Path, PurePath
from typing import NamedTuple

from scenewright.data.formats.file_names import find_splits, infer_file_role, normalize_stem
from scenewright.errors import ScenewrightError

Directories = tuple[str, ...]


class _Query(NamedTuple):
    """Holds only the directory names that some candidate has, so that queries which scan the same images are equal."""

    stem: str
    file_name: str
    source_name: str
    exact_context: Directories  # empty unless an image with this stem has exactly this context
    required_directories: frozenset[str]
    shared_directories: frozenset[str]
    splits: frozenset[str]


def _get_context(directories: Iterable[str]) -> Directories:
    """Remove role names such as "images" and "masks", which differ between an image and its own labels."""
    return tuple(name for name in directories if not infer_file_role(name))


class ImageMatcher:
    """`get_directories` returns the names of a file's ancestor directories inside the dataset."""

    def __init__(self, images: Iterable[Path], get_directories: Callable[[Path], Directories]) -> None:
        self._get_directories = get_directories
        self._by_stem = defaultdict[str, list[Path]](list)
        self._by_context = defaultdict[tuple[str, Directories], list[Path]](list)
        self._by_directory = defaultdict[tuple[str, str], set[Path]](set)
        self._context_names = set[str]()
        self._rank_cached = lru_cache(4096)(self._rank_candidates)
        for image in images:
            key, directories = normalize_stem(image.stem), get_directories(image)
            self._by_stem[key].append(image)
            self._by_context[key, _get_context(directories)].append(image)
            self._context_names.update(_get_context(directories))
            for name in directories:
                self._by_directory[key, name].add(image)

    def has_stem(self, stem: str) -> bool:
        return normalize_stem(stem) in self._by_stem

    def find_image(self, stem: str, reference: PurePath, source: Path) -> Path:
        """Return the nearest image with `stem` that the file `source` can mean by the path `reference`.

        An image in another split never matches, nor one outside a directory that `reference` names and that has images.
        """
        key, directories = normalize_stem(stem), (*self._get_directories(source), *reference.parts[:-1])
        contexts = (_get_context(directories), _get_context(reference.parts[:-1]))
        exact_context = next((context for context in contexts if (key, context) in self._by_context), ())
        required = frozenset(name for name in reference.parts[:-1] if name in self._context_names)
        shared = frozenset(name for name in directories if (key, name) in self._by_directory)
        query = _Query(stem, reference.name, source.name, exact_context, required, shared, find_splits(directories))
        if not (best := self._rank_cached(query)):
            elsewhere = " in the same split and directory" if key in self._by_stem else ""
            raise ScenewrightError(f"{source}: there is no image {reference.as_posix()}{elsewhere}")
        if len(best) > 1:
            raise ScenewrightError(f"{source}: {reference.as_posix()} could be {best[0]} or {best[1]}; rename one")
        return best[0]

    def find_foreign_sources(self, image: Path, sources: Collection[Path]) -> list[Path]:
        """Of `sources` that all label `image`, return those in another directory or split than a nearer one."""

        def get_names(directories: Directories, file_name: str = "") -> set[str]:
            return {*_get_context(directories), *find_splits((*directories, file_name))}

        image_names = get_names(self._get_directories(image), image.stem)
        names = {source: get_names(self._get_directories(source), source.stem) for source in sources}
        max_shared = max(len(names[source] & image_names) for source in sources)
        return [s for s in sources if names[s] - image_names and len(names[s] & image_names) < max_shared]

    def _list_candidates(self, query: _Query) -> Collection[Path]:
        key = normalize_stem(query.stem)
        if query.exact_context:
            return self._by_context[key, query.exact_context]
        if not (context := _get_context(query.shared_directories)):
            return self._by_stem.get(key, [])
        for names in filter(None, (context, query.required_directories)):
            image_sets = sorted((self._by_directory.get((key, name), set()) for name in names), key=len)
            if images := set.intersection(*image_sets):
                return images
        return []

    def _rank_candidates(self, query: _Query) -> list[Path]:
        """Return the best match, or the two best if they tie."""
        scores, source_splits = {}, find_splits([query.source_name])
        for image in sorted(self._list_candidates(query)):
            splits = find_splits(directories := self._get_directories(image))
            is_other_split = splits and query.splits and splits.isdisjoint(query.splits)
            if not is_other_split and query.required_directories.issubset(directories):
                scores[image] = (
                    len(query.shared_directories.intersection(directories)),
                    image.stem == query.stem,
                    bool(splits & source_splits) or any(name in query.source_name for name in directories[-2:]),
                    -len(directories),
                    image.name == query.file_name,
                )
        best = nlargest(2, scores, key=scores.__getitem__)
        return [image for image in best if scores[image] == scores[best[0]]]
