"""Builds a dataset's `ClassList` from the categories that its annotations declare."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from scenewright.data.dataset import CLASSES_FILE
from scenewright.data.formats.index import DatasetIndex
from scenewright.errors import ScenewrightError
from scenewright.scene.classes import ClassList, load_coco_classes, normalize_class_name, read_classes
from scenewright.scene.io.categories import DatasetCategory, build_classes, read_categories
from scenewright.scene.io.label_maps import IGNORE_ID, UNLISTED_ZERO_NAME

BACKGROUND = DatasetCategory(id=0, name="background", colour="#808080", thing=False)
# Stuff in COCO-Stuff, Cityscapes, CamVid or ADE20K, under names that COCO's panoptic list lacks.
STUFF_NAMES = frozenset([
    "branch", "bush", "cage", "carpet", "ceiling tile", "cloth", "clothes", "cloud", "clouds", "cupboard", "dirt track",
    "earth", "field", "floor marble", "floor stone", "floor tile", "fog", "forest", "ground", "guard rail", "hill",
    "lake", "land", "leaves", "mat", "metal", "moss", "mud", "napkin", "parking", "path", "plant", "plastic", "pole",
    "rail track", "railing", "runway", "salad", "sidewalk", "skyscraper", "stairway", "stone", "straw", "terrain",
    "tunnel", "vegetable", "vegetation", "wall concrete", "wall panel", "waterdrops", "waterfall", "wood",
])  # fmt: skip
STUFF_SUFFIXES = (" other", " stuff")  # COCO-Stuff's, as in sky-other and desk-stuff


def build_class_list(index: DatasetIndex, has_scenes: bool) -> ClassList:
    """Background is a class if a category list names it, or if only things are annotated.

    Left unlabeled, it could not be requested in a scene, and generation would fill it with the nearest stuff.
    """
    if has_scenes:
        path = index.user_categories or index.root / CLASSES_FILE
        return build_classes(index.categories, _read_scene_classes(path) if path.exists() else load_coco_classes())
    categories = list(index.categories)
    if index.user_categories:  # it may give colors and kinds to classes that other files only name
        overrides = {entry.name.casefold(): entry for entry in read_categories(index.user_categories)}
        categories = [_merge_category(entry, overrides.get(entry.name.casefold(), entry)) for entry in categories]
    classes = build_classes(categories)
    categories = [_resolve_kind(entry, classes) for entry in categories]
    classes = build_classes(categories)
    if index.has_background or all(classes[classes.get_label(entry.name)].thing for entry in categories):
        return build_classes([BACKGROUND, *categories])
    return classes


def check_id_offset(
    list_indices: Mapping[Path, int],
    category_lists: Sequence[Sequence[DatasetCategory]],
    used_categories: set[tuple[int, str]],
) -> list[str]:
    """Reject a class list that appears to be one id above its masks, or return a problem if it only may be.

    `used_categories` has the list index and the name of each mask value; an unlisted 255 has the empty name.
    """
    problems = []
    for path, list_index in list_indices.items():
        names = {entry.id: entry.name for entry in category_lists[list_index]}
        used_names = {name for used_index, name in used_categories if used_index == list_index}
        has_two_voids = names.get(0, "").casefold() in ("unlabeled", "unlabelled") and {"", names[0]} <= used_names
        if has_two_voids and IGNORE_ID not in names and names[max(names)] not in used_names:
            raise ScenewrightError(
                f"the ids in {path} may be one too high: the masks use both 255 and 0 ({names[0]}), and never "
                f"{max(names)}. If so, as in COCO-Stuff, add the line '# id_offset: -1'; if not, list 255"
            )
        if 0 not in names and UNLISTED_ZERO_NAME in used_names and names[max(names)] not in used_names:
            problems.append(
                f"{path} has no id 0, so 0 was read as unlabeled, but no mask uses its last id, {max(names)}. If the "
                "masks count from 0, add the line '# id_offset: -1'; if not, list 0 as unlabeled"
            )
    return problems


def _resolve_kind(entry: DatasetCategory, classes: ClassList) -> DatasetCategory:
    """Give a category without a kind the one that it has in `classes`, unless its name is a known stuff name."""
    if entry.thing is not None or entry.name in load_coco_classes():
        return entry
    name = normalize_class_name(entry.name)
    is_stuff = name in STUFF_NAMES or name.endswith(STUFF_SUFFIXES)
    return entry.model_copy(update={"thing": not is_stuff and classes[classes.get_label(name)].thing})


def _read_scene_classes(path: Path) -> ClassList:
    if path.name == CLASSES_FILE:
        return read_classes(path)
    return build_classes(entry for entry in read_categories(path) if not entry.is_void)


def _merge_category(entry: DatasetCategory, override: DatasetCategory) -> DatasetCategory:
    return entry.model_copy(update=override.model_dump(include={"colour", "thing"}, exclude_none=True))
