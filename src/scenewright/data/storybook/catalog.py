"""The objects and people of the storybook data set, and their attributes."""

import csv
from importlib.resources import files
from typing import Literal, NamedTuple, cast

DEFAULT_COUNT = 20_000  # training samples
CUSTOM_CHARACTER_SAMPLE_COUNT = 4000  # when fine-tuning on custom characters
CELL_SIZE = 16  # pixels; background details lie on the image tokenizer's grid

COLORS = {
    "red": (228, 58, 66),
    "blue": (56, 116, 232),
    "green": (52, 176, 92),
    "yellow": (252, 208, 52),
    "pink": (250, 142, 192),
    "purple": (150, 84, 208),
    "white": (240, 238, 244),
    "black": (62, 58, 74),
    "brown": (146, 94, 62),
}
GRAY = (0, 0)  # the `hues` value of an achromatic asset

# `water` is on its surface and `sea` below it. `sky` and `wall` are behind all other instances.
PlacementZone = Literal["land", "air", "water", "sea", "sky", "wall"]
# A `profile` faces left in its file, and is also mirrored. So is a `quadruped`, which also has poses. A `figure` is an
# upright body, with the asset as its head if there is one.
DrawingStyle = Literal["frontal", "profile", "quadruped", "figure"]


class AssetSpec(NamedTuple):
    """A row of catalog.csv. `classes` are its possible scene labels, the usual one first.

    `weight` is its relative frequency, and `size` its longer side in meters. With `hues` (the center and half-width of
    its body's hue range, in degrees) it is also recolored to all COLORS. A figure's `color` is that of its clothes.
    """

    file: str
    classes: tuple[str, ...]
    nouns: tuple[str, ...]
    weight: float = 1.0
    size: float = 1.2
    color: str = ""
    hues: tuple[int, int] | None = None
    style: DrawingStyle = "frontal"
    zone: PlacementZone = "land"

    @property
    def allows_any_color(self) -> bool:
        """Whether every color is plausible for this kind."""
        is_painted = self.classes[0] in ("car", "bus", "truck", "bicycle", "kite", "boat", "umbrella")
        return is_painted or self.style == "figure"

    @property
    def is_recolorable(self) -> bool:
        return bool(self.hues) or self.style == "figure"


QUADRUPEDS = ("dog", "cat", "horse", "sheep", "cow", "elephant", "zebra", "giraffe")
# A kind without a class of its own is labeled with a proxy class (section 4.7): its own, or another of that family.
CLASS_FAMILIES = (
    QUADRUPEDS,
    ("bird", "cat", "dog"),
    ("teddy bear", "person", "dog"),
    ("car", "truck", "bus", "bicycle"),
    ("airplane", "kite", "boat"),
    ("apple", "orange", "banana", "carrot", "broccoli", "cake", "donut", "pizza"),
    ("sports ball", "suitcase", "handbag", "backpack", "book", "clock", "cup", "umbrella"),
    ("chair", "bed"),
    ("potted plant", "house"),
)


def _parse_row(row: dict[str, str]) -> AssetSpec:
    name = row["class"]
    family = next(family for family in CLASS_FAMILIES if name in family) if row["proxy"] else ()
    center, _, half_width = row["hues"].partition(" ")
    return AssetSpec(
        file=row["file"],
        classes=tuple(dict.fromkeys([name, *family])),
        nouns=(row["kind"], *filter(None, row["nouns"].split("|"))),
        weight=float(row["weight"]),
        size=float(row["size"]),
        color=row["colour"],
        hues=(int(center), int(half_width)) if center else None,
        style=cast(DrawingStyle, row["style"]),
        zone=cast(PlacementZone, row["zone"]),
    )


_ROWS = csv.DictReader(files(__package__).joinpath("catalog.csv").read_text("utf-8").splitlines())
ASSETS = {row["kind"]: _parse_row(row) for row in _ROWS}


def get_asset_spec(kind: str) -> AssetSpec:
    """A `kind` that is neither in ASSETS nor a person is a custom character, whose class has the same name."""
    if kind in HAIRSTYLES:
        return AssetSpec("", ("person",), (kind,), size=1.15 if kind in ("boy", "girl") else 1.7, style="figure")
    return ASSETS.get(kind) or AssetSpec("", (kind,), (kind,))


PROXY_KINDS = ("rabbit", "lion", "dinosaur", "castle")  # those that the benchmark paints with another class

# Excluded from training, to test generalization: these kinds in the sky or on the sea, and these colors.
GROUNDED = frozenset(
    {"dog", "cat", "cow", "elephant", "zebra", "giraffe", "teddy bear", "car", "truck", "bicycle", "house"}
)
HELD_OUT_COLORS = frozenset({("horse", "green"), ("bus", "purple"), ("cat", "blue"), ("umbrella", "yellow")})

HAIRSTYLES = {
    "boy": ("short", "curly"),
    "girl": ("bunches", "long"),
    "man": ("short", "beard"),
    "woman": ("long", "bun"),
}
SKINS = {"light": (255, 216, 184), "tan": (218, 158, 110), "dark": (142, 92, 62)}
HAIRS = {
    "black": (42, 34, 42),
    "brown": (104, 62, 40),
    "blond": (246, 208, 104),
    "ginger": (224, 116, 44),
    "grey": (200, 200, 210),
}
ACTION_POSES = ("walking", "running", "jumping", "sitting", "sleeping")
POSES = ("standing", "waving", "cheering", *ACTION_POSES)
MOODS = ("happy", "sad", "surprised")


class SpriteAttributes(NamedTuple):
    """An instance's appearance. `kind` is a key of ASSETS or HAIRSTYLES. A person's `colour` is the clothing's."""

    kind: str
    colour: str = ""
    facing: str = ""
    hair: str = ""
    hairstyle: str = ""
    skin: str = ""
    pose: str = ""
    mood: str = ""

    @property
    def is_person(self) -> bool:
        return self.kind in HAIRSTYLES

    @property
    def zone(self) -> PlacementZone:
        return get_asset_spec(self.kind).zone


def list_poses(kind: str) -> tuple[str, ...]:
    """Return the poses of a `kind` of the catalog, the default one first."""
    if kind in HAIRSTYLES:
        return POSES
    style = get_asset_spec(kind).style
    return ("standing", *ACTION_POSES) if style in ("figure", "quadruped") else ()


def list_attribute_names(kind: str) -> set[str]:
    """Return the attributes that every instance of a `kind` of the catalog has."""
    if kind in HAIRSTYLES:
        return set(SpriteAttributes._fields)
    asset = ASSETS[kind]
    flags = {"colour": asset.color, "facing": asset.style != "frontal", "skin": asset.classes == ("person",)}
    return {name for name, flag in (flags | {"kind": True, "pose": list_poses(kind)}).items() if flag}


class InstanceSpec(NamedTuple):
    """One instance. Its sprite fills its box, which is in pixels."""

    class_name: str
    attributes: SpriteAttributes
    top: int
    left: int
    height: int
    width: int
    is_airborne: bool = False

    @property
    def is_plain(self) -> bool:
        """Whether it has its class's default appearance, so that a caption may omit it."""
        if self.attributes.pose in ACTION_POSES:
            return False
        if self.attributes.is_person:
            return self.attributes.mood == "happy"
        asset = get_asset_spec(self.attributes.kind)
        return self.class_name in asset.nouns and (asset.allows_any_color or self.attributes.colour == asset.color)

    @property
    def bottom(self) -> int:
        return self.top + self.height

    @property
    def center_x(self) -> float:
        return self.left + self.width / 2

    @property
    def extent(self) -> int:
        return max(self.height, self.width)
