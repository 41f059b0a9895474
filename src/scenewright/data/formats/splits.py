"""Finds the user's own division of a dataset into training, validation and test images."""

import re
from collections.abc import Collection
from contextlib import suppress

from scenewright.data.formats.file_names import SPLIT_PATTERN, find_splits, infer_file_role
from scenewright.data.formats.index import DatasetIndex
from scenewright.errors import ScenewrightError
from scenewright.io.file_io import MAX_DATA_BYTES, read_text

Names = tuple[str, ...]  # the components of a path


def infer_path_splits(paths: Collection[Names]) -> dict[Names, str]:
    """Return "train", "val", "test" or "" for each of `paths`, by the last component that names one split.

    A name with other words, such as test_tubes, counts only if some path names the training split.
    """
    has_training = any("train" in find_splits(names) for names in paths)

    def infer_split(name: str) -> str:
        splits, other_words = find_splits([name]), re.search("[a-z]", SPLIT_PATTERN.sub("", name.casefold()))
        return min(splits) if len(splits) == 1 and (has_training or not other_words) else ""

    return {names: next(filter(None, map(infer_split, reversed(names))), "") for names in paths}


def assign_splits(index: DatasetIndex) -> None:
    """The precedence is: a manifest, the image's directory, a list file such as val.txt."""
    lists = [file for file in index.files[".txt"] if SPLIT_PATTERN.fullmatch(file.stem.casefold())]
    # VOC has lists for each task, and those in ImageSets/Segmentation apply.
    for file in [file for file in lists if infer_file_role(file.parent.name) == "mask"] or lists:
        with index.collect_errors(file):
            for line in filter(str.strip, read_text(file, MAX_DATA_BYTES).splitlines()):
                for name in (line, line.split()[0]):  # a second column may name the mask
                    with suppress(ScenewrightError):  # a list may name images that were not downloaded
                        index.resolve_image_record(name, file).split = min(find_splits([file.stem]))
                        index.split_lists.add(file)
                        break
    path_splits = infer_path_splits(set(map(index.list_directories, index.records)))
    manifest_splits = {pair.image: pair.split for pair in index.pairs if pair.split}
    for file, record in index.records.items():
        record.split = manifest_splits.get(file) or path_splits[index.list_directories(file)] or record.split
