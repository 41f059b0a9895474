"""What the name of a file or directory says about its role and its split."""

import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from unicodedata import normalize

# An image file's role comes from its nearest directory with such a name, or from the last word of its stem.
ROLES = {
    "image": r"(jpeg|input_?)?(images?|imgs?)|photos?|pictures?|leftimg8bit",
    "scene": r"scenes?",
    "mask": r"masks?|labels?|labelids|annotations?|seg(mentations?)?(class)?|semantic|gt|ground_?truth|gtfine",
    "instances": r"instances?|instanceids|segmentationobject",
    "parts": r"(human_?)?(parts|parsing)|human",
    "other": r"sketches|.*visuali[sz]ation|.*_viz",
}
# Cityscapes names the files of one image NAME_leftImg8bit and NAME_gtFine_VARIANT.
CITYSCAPES_MASK_PATTERN = re.compile(r"(.+_gt(?:Fine|Coarse)_)(labelIds|labelTrainIds|color|instance(?:Train)?Ids)")
CITYSCAPES_CLASS_VARIANTS = ("labelIds", "labelTrainIds", "color")  # the same labels, in order of preference
SPLIT_PATTERN = re.compile(r"(?<![a-z])(train|val|test)(?:ing|id|idation)?(?![a-z])")


@lru_cache(4096)
def infer_file_role(name: str) -> str | None:
    return next((role for role, pattern in ROLES.items() if re.fullmatch(pattern, name.casefold())), None)


def split_role_suffix(stem: str) -> tuple[str, str]:
    """Split "a_mask" into ("a", "mask"). The role is empty if `stem` has no role suffix."""
    if match := CITYSCAPES_MASK_PATTERN.fullmatch(stem):
        return stem.rsplit("_", 2)[0], "mask" if match[2] in CITYSCAPES_CLASS_VARIANTS else "instances"
    match = re.fullmatch(r"(.+)[._-]([a-zA-Z]+)", stem)
    role = match and infer_file_role(match[2])
    return (match[1], role) if match and role and role != "image" else (stem, "")


def is_redundant_variant(file: Path) -> bool:
    """Whether `file` is a Cityscapes class mask with a preferred variant beside it."""
    match = CITYSCAPES_MASK_PATTERN.fullmatch(file.stem)
    if not match or match[2] not in CITYSCAPES_CLASS_VARIANTS:
        return False
    preferred = CITYSCAPES_CLASS_VARIANTS[: CITYSCAPES_CLASS_VARIANTS.index(match[2])]
    return any(file.with_stem(match[1] + variant).exists() for variant in preferred)


def find_splits(names: Iterable[str]) -> frozenset[str]:
    """Return which of "train", "val" and "test" occur as words in `names`, as in val2017 or instances_training."""
    return frozenset(SPLIT_PATTERN.findall("/".join(names).casefold()))


def normalize_stem(stem: str) -> str:
    """Spreadsheets drop leading zeros, and macOS decomposes accented characters."""
    return normalize("NFC", stem).casefold().lstrip("0").removesuffix("_leftimg8bit")
