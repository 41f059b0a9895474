"""Read a page's `scene` field, in which a character's name can stand for a class."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from scenewright.scene.attributes import Attributes
from scenewright.scene.classes import ClassList
from scenewright.scene.scene import Scene
from scenewright.story.schema import PageSpec


class Character(NamedTuple):
    class_name: str
    attributes: Attributes


Characters = Mapping[str, Character]  # by casefolded name


def load_sketch(page: PageSpec, characters: Characters, directory: Path, classes: ClassList) -> Scene | None:
    """Return None for a page without `scene`. A path is relative to `directory`."""
    if not page.scene:
        return None
    if isinstance(page.scene, str):
        return Scene.open(directory / page.scene, classes)
    content = page.scene if isinstance(page.scene, dict) else {"regions": page.scene}
    if isinstance(regions := content.get("regions"), list):
        content = {**content, "regions": [_expand_character(entry, characters) for entry in regions]}
    return Scene.from_spec(content, classes, "the list")


def _expand_character(entry: Any, characters: Characters) -> Any:
    """Replace a character's name in a YAML scene's `entry` with its class and attributes."""
    if isinstance(entry, dict) and len(entry) == 1 and (name := next(iter(entry))).casefold() in characters:
        entry = {"class": name, "box": entry[name]}
    if isinstance(entry, dict) and (character := characters.get(str(entry.get("class")).strip().casefold())):
        overrides = entry.get("look", {})
        attributes = {**character.attributes, **overrides} if isinstance(overrides, dict) else overrides
        return {**entry, "class": character.class_name, "look": attributes}
    return entry
