"""The categories of a scene's three layers (section 3.1)."""

import csv
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from importlib.resources import files
from pathlib import Path
from unicodedata import normalize

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from scenewright.errors import ScenewrightError, format_error, format_suggestions
from scenewright.io.file_io import read_bytes, write_bytes

IGNORE_LABEL = -1

Kinds = Mapping[str, tuple[str, Mapping[str, str]]]  # name -> (class name, attributes)

# LIP's twenty categories, in its order.
HUMAN_PARTS = (
    "background", "hat", "hair", "glove", "sunglasses", "upper clothes", "dress", "coat", "socks", "pants",
    "jumpsuit", "scarf", "skirt", "face", "left arm", "right arm", "left leg", "right leg", "left shoe", "right shoe",
)  # fmt: skip

_OPPOSITE_SIDE = {"left": "right", "right": "left"}
MIRRORED_PARTS = [
    HUMAN_PARTS.index(" ".join(_OPPOSITE_SIDE.get(word, word) for word in part.split())) for part in HUMAN_PARTS
]

# In the order of appendix A.1. The face layer stores index + 1.
FACE_PARTS = ("eyebrows", "eyes", "nose", "outer mouth", "inner mouth")


class SceneClass(BaseModel):
    """A panoptic category: a thing, which has instances, or stuff, such as sky."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str = Field(min_length=1)
    colour: str = Field(pattern="^#[0-9a-f]{6}$")
    thing: bool
    id: int
    alias: str = ""
    like: str = ""  # the fallback class, for a model that was not trained on this one

    @property
    def rgb(self) -> tuple[int, int, int]:
        red, green, blue = bytes.fromhex(self.colour[1:])
        return red, green, blue


def normalize_class_name(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", normalize("NFC", name)).strip().casefold()


@dataclass(frozen=True)
class ClassList:
    """Ordered panoptic classes. A scene's labels are indices into this list.

    `kinds` are names for a class with attributes, such as a model's "rabbit". They are not stored or compared.
    `proxy_kinds` are those that are not subtypes of their class: a rabbit of the class dog, but not a poodle.
    `kind_aliases` are their synonyms and plurals. `single_kinds` has one instance of a stuff class, such as a tree.
    """

    entries: tuple[SceneClass, ...]
    kinds: Kinds = field(default_factory=dict, compare=False, repr=False)
    proxy_kinds: frozenset[str] = field(default=frozenset(), compare=False, repr=False)
    kind_aliases: Kinds = field(default_factory=dict, compare=False, repr=False)
    single_kinds: Kinds = field(default_factory=dict, compare=False, repr=False)

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, label: int) -> SceneClass:
        return self.entries[label]

    def __contains__(self, name: str) -> bool:
        return normalize_class_name(name) in self._labels_by_name

    @cached_property
    def _labels_by_name(self) -> dict[str, int]:
        aliases = {normalize_class_name(entry.alias): label for label, entry in enumerate(self.entries) if entry.alias}
        return aliases | {normalize_class_name(entry.name): label for label, entry in enumerate(self.entries)}

    def get_label(self, name: str) -> int:
        """Return the index of the class with this `name` or alias, ignoring case."""
        key = normalize_class_name(name)
        if key not in self._labels_by_name:
            hint = format_suggestions(key, [*(entry.name for entry in self.entries), *self.kinds.keys() - {key}])
            raise ScenewrightError(f"unknown class {name!r}{hint}; `scenewright scene palette` lists the classes")
        return self._labels_by_name[key]

    def add_kinds(self, kinds: Kinds) -> ClassList:
        """Return an equal list that also resolves the names in `kinds`, in preference to class names."""
        return replace(self, kinds={**self.kinds, **{normalize_class_name(name): kinds[name] for name in kinds}})

    def resolve_name(self, name: str) -> tuple[int, Mapping[str, str]]:
        """Return the label and attributes of a kind, or the label of a class and no attributes."""
        if not isinstance(name, str):
            raise ScenewrightError(f"name must be a class name, got {type(name).__name__}")
        key = normalize_class_name(name)
        class_name, attributes = self.kinds.get(key) or self.kind_aliases.get(key, (name, {}))
        return self.get_label(class_name), attributes


@cache
def load_coco_classes() -> ClassList:
    """Load COCO's 133 panoptic classes. Unlike in COCO, house is a thing, because users draw individual houses."""
    rows = csv.DictReader(files(__package__).joinpath("coco.csv").read_text("utf-8").splitlines())
    return ClassList(tuple(SceneClass.model_validate({"thing": row.pop("kind") == "thing", **row}) for row in rows))


def read_classes(path: Path) -> ClassList:
    try:
        return ClassList(TypeAdapter(tuple[SceneClass, ...]).validate_json(read_bytes(path)))
    except ValidationError as error:
        raise ScenewrightError(f"{path} is not a class list: {format_error(error)}") from error


def write_classes(classes: ClassList, path: Path) -> None:
    rows = ",\n".join(json.dumps(entry.model_dump(exclude_defaults=True)) for entry in classes.entries)
    write_bytes(path, f"[\n{rows}\n]\n".encode())
