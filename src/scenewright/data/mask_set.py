"""A directory of class masks that have no images."""

from pathlib import Path

import numpy as np

from scenewright.data.formats.class_lists import check_id_offset
from scenewright.data.formats.file_names import split_role_suffix
from scenewright.data.formats.index import DatasetIndex
from scenewright.data.formats.listing import find_own_class_file, list_mask_files
from scenewright.data.formats.readers import replace_captions
from scenewright.errors import ScenewrightError, warn
from scenewright.io.file_io import PathLike
from scenewright.io.image_io import read_image
from scenewright.scene.classes import ClassList
from scenewright.scene.io.categories import resolve_class_file
from scenewright.scene.io.label_maps import decode_class_mask
from scenewright.scene.scene import Scene


def _get_image_path(mask: Path) -> Path:
    """Return the path by which a caption file refers to `mask`: a.png for a_mask.png."""
    return mask.with_stem(split_role_suffix(mask.stem)[0])


class _MaskIndex(DatasetIndex):
    """Has a record for the missing image of each of `masks`, so that the caption readers apply."""

    def __init__(self, directory: Path, class_file: Path | None, masks: list[Path]) -> None:
        self._masks = masks
        super().__init__(directory, class_file)

    def _classify_files(self) -> None:
        self.files["image"] = [*map(_get_image_path, self._masks)]


class MaskSet:
    """The masks under `path`. `classes` defaults to a class list in that directory or in its parent."""

    def __init__(self, path: PathLike, classes: PathLike | None = None, captions: PathLike | None = None) -> None:
        self.directory = Path(path)
        self.files = [file for file, role in list_mask_files(self.directory).items() if role == "mask"]
        class_file = None if classes is None else resolve_class_file(classes)
        for directory in (self.directory, self.directory.absolute().parent):
            class_file = class_file or find_own_class_file(directory)
        if class_file is None:
            raise ScenewrightError(f"the labels in {path} are class ids; give their class list with --classes")
        self._class_file, self._index = class_file, _MaskIndex(self.directory, class_file, self.files)
        self._list_index = self._index.find_category_list(self.files[0])
        self.categories = self._index.category_lists[self._list_index]
        self._used_names = set[str]()
        if captions is not None:
            replace_captions(Path(captions), self._index)
        for problem in self._index.problems:
            warn(problem)

    def get_name(self, mask: Path) -> str:
        """Return the path of `mask` inside the directory, without its suffix."""
        return mask.relative_to(self.directory).with_suffix("").as_posix()

    def get_captions(self, mask: Path) -> list[str]:
        texts = (text for group in self._index.records[_get_image_path(mask)].captions.values() for text in group)
        return [" ".join(text.split()) for text in texts if text.strip()]

    def read_class_names(self, mask: Path) -> set[str]:
        """Return the names of the values in `mask`, void ones included."""
        indices, names = decode_class_mask(read_image(mask), self.categories, str(mask))
        used_names = {names[index] for index in np.flatnonzero(np.bincount(indices.ravel()))}
        self._used_names |= used_names
        return used_names

    def check_id_offset(self) -> None:
        """Raise if the masks that `read_class_names` has read suggest that their class list is one id off."""
        used_categories = {(self._list_index, name) for name in self._used_names}
        for problem in check_id_offset(self._index.list_indices, self._index.category_lists, used_categories):
            warn(problem)

    def load_scene(self, mask: Path, classes: ClassList) -> Scene:
        return Scene.from_label_map(mask, self._class_file, classes)
