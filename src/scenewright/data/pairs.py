"""Image pairs that differ only in what their captions state (Homemade DALL·E, section 3.3)."""

from collections import defaultdict
from pathlib import Path, PureWindowsPath

from scenewright.data.dataset import PAIRS_FILE, Dataset
from scenewright.data.folder import Folder
from scenewright.data.formats.file_names import normalize_stem
from scenewright.data.formats.listing import get_image_stem
from scenewright.data.subsets import Subset
from scenewright.errors import ScenewrightError, warn
from scenewright.io.csv_io import read_table
from scenewright.io.file_io import PathLike

PAIR_COLUMNS = ("picture", "partner")


class PairedDataset(Subset):
    """A dataset whose sample at each index is paired with that of `paired_data`."""

    def __init__(self, data: Dataset, paired_data: Dataset) -> None:
        super().__init__(data, len(data), int)
        self.paired_data = paired_data


def load_pairs(data: Folder, root: PathLike) -> Dataset:
    """Return a `PairedDataset` if `root` has a pairs table, and else `data`."""
    if not (file := Path(root) / PAIRS_FILE).is_file():
        return data
    if (rows := read_table(file, *([column] for column in PAIR_COLUMNS))) is None:
        raise ScenewrightError(f"{file} needs the columns {' and '.join(PAIR_COLUMNS)}")
    indices_by_name, pairs, problems = defaultdict[str | tuple[str, ...], list[int]](list), [], []
    for index in range(len(data)):  # keyed by the stem, and by each trailing part of the path
        path = Path(data.get_name(index))
        indices_by_name[normalize_stem(path.stem)].append(index)
        for start in range(len(path.parts)):
            indices_by_name[path.parts[start:]].append(index)

    def find_index(name: str) -> int:
        if len(candidates := indices_by_name[normalize_stem(get_image_stem(name))]) > 1:
            candidates = indices_by_name[PureWindowsPath(name).parts]
        if len(candidates) != 1:
            raise ScenewrightError(f"{file}: {name!r} is not the name of exactly one usable image")
        return candidates[0]

    for row in rows:
        try:
            pairs.append([find_index(row[column]) for column in PAIR_COLUMNS])
        except ScenewrightError as error:
            problems.append(str(error))
    if not pairs:
        raise ScenewrightError(problems[0] if problems else f"{file} lists no pairs")
    if problems:
        warn(f"skipped {len(problems):,} of {len(pairs) + len(problems):,} pairs, first: {problems[0]}")
    return PairedDataset(*(Subset(data, len(pairs), indices.__getitem__) for indices in zip(*pairs, strict=True)))
