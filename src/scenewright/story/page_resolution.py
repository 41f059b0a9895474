"""Resolve each page of a story to a prompt, a seed and a complete scene with its characters' attributes."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from scenewright.errors import warn
from scenewright.models.base import ScenePipeline
from scenewright.scene.attributes import BEHIND_ATTRIBUTE, Attributes, validate_attributes
from scenewright.scene.edit_commands import SceneEditCommands, parse_attribute_command
from scenewright.scene.scene import Scene
from scenewright.story.locations import prefix_messages
from scenewright.story.schema import PageSpec, StorySpec
from scenewright.story.sketches import Character, Characters, load_sketch

TRANSIENT_ATTRIBUTES = ("facing", "pose", "mood")  # these vary by page; a character fixes the rest
PLANNED_ATTRIBUTES = (*TRANSIENT_ATTRIBUTES, BEHIND_ATTRIBUTE[0])


class ResolvedPage(NamedTuple):
    """All inputs of a page's image."""

    text: str
    scene: Scene
    seed: int


def resolve_pages(spec: StorySpec, path: Path, model: ScenePipeline) -> list[ResolvedPage | None]:
    """Return an entry per page: None for a page with its own `picture`.

    Sampling the scenes takes most of the time, so the inputs of all pages are checked first.
    """
    characters = {}
    for name, description in spec.characters.items():
        with prefix_messages(f"{path}, characters, {name}"):
            class_name, attributes = model.cast(description, spec.seed)
            characters[name.casefold()] = Character(class_name, _drop_transient_attributes(attributes))
    classes = model.classes.add_kinds(model.kinds)
    reported = [set[str]() for _ in spec.pages]  # each page's warnings, which sampling would repeat
    sketches: dict[int, Scene | None] = {}
    for index, page in enumerate(spec.pages):
        with prefix_messages(f"{path}, page {index + 1}, {'changes' if page.changes else 'scene'}", reported[index]):
            sketches[index] = load_sketch(page, characters, path.parent, classes)
            _check_attributes(page, sketches[index], model)
        with prefix_messages(f"{path}, page {index + 1}, prompt", reported[index]):
            text = _replace_names(page.prompt, characters)[0]
            if model.rejects_unusable_prompts and not (page.scene or page.changes):
                model.check_prompt_usable(text)
            model.encode_prompt(text)

    resolved: list[ResolvedPage | None] = [None] * len(spec.pages)
    for index in _order_pages(spec.pages):
        page, sketch = spec.pages[index], sketches.pop(index)
        if page.changes and (previous := resolved[index - 1]):
            with prefix_messages(f"{path}, page {index + 1}, changes", reported[index]):
                looks = {key: _drop_transient_attributes(values) for key, values in previous.scene.looks.items()}
                commands = SceneEditCommands(**dict(page.changes), names=characters)
                sketch = commands.apply(Scene(previous.scene.layers, classes, looks))
        with prefix_messages(f"{path}, page {index + 1}, prompt", reported[index]):
            seed = spec.seed if page.seed is None else page.seed
            resolved[index] = _resolve_page(page.prompt, sketch, seed, characters, model)
    return resolved


def _drop_transient_attributes(attributes: Attributes) -> Attributes:
    return {name: value for name, value in attributes.items() if name not in TRANSIENT_ATTRIBUTES}


def _check_attributes(page: PageSpec, sketch: Scene | None, model: ScenePipeline) -> None:
    """Warn about the page's attributes that `model` does not know."""
    commands = page.changes.look if page.changes else []
    changed = {index: validate_attributes(parse_attribute_command(text)[1]) for index, text in enumerate(commands)}
    model.filter_attributes(sketch.looks if sketch else changed)


def _order_pages(pages: Sequence[PageSpec]) -> list[int]:
    """Return the indices of the generated pages. A page with `changes` directly follows the page that it edits.

    Whether the target of a change exists is known only once the previous scene is sampled. A target that no earlier
    page of its sequence names is the likeliest to be missing, so such sequences are first.
    """
    sequences: list[list[int]] = []
    for index, page in enumerate(pages):
        if page.changes:
            sequences[-1].append(index)
        elif not page.picture:
            sequences.append([index])
    sequences.sort(key=lambda indices: _names_all_targets([pages[index] for index in indices]))
    return [index for indices in sequences for index in indices]


def _names_all_targets(pages: Sequence[PageSpec]) -> bool:
    named = ""
    for page in pages:
        if page.changes:
            if any(name.casefold() not in named for name in SceneEditCommands(**dict(page.changes)).list_targets()):
                return False
            named += f"{page.changes.add} {page.changes.replace}".casefold()
        named += f"{page.prompt} {page.scene}".casefold()
    return True


def _get_noun(character: Character) -> str:
    return next(iter(character.attributes.values()), character.class_name)


def _replace_names(prompt: str, characters: Characters) -> tuple[str, list[str]]:
    """Return the prompt for the model, and the names that it mentions.

    The scene carries the attributes, so one word replaces a name, which keeps the prompt within the token limit.
    """
    names = "|".join(map(re.escape, sorted(characters, key=len, reverse=True))) or r"(?!)"
    mention = re.compile(rf"\{{?(?<!\w)({names})(?!\w)\}}?(?:['\u2019]s\b)?")
    text = mention.sub(lambda match: _get_noun(characters[match[1]]), prompt.casefold())
    return text, list(dict.fromkeys(mention.findall(prompt.casefold())))


def _resolve_page(
    prompt: str, sketch: Scene | None, seed: int, characters: Characters, model: ScenePipeline
) -> ResolvedPage:
    text, names = _replace_names(prompt, characters)
    scene = model.plan(text, scene=sketch, seed=seed)
    assigned = dict(sketch.looks) if sketch else {}
    instances = sorted(scene.layers.list_instances(), key=lambda item: item.region[1].start + item.region[1].stop)
    for name in names:
        class_name, attributes = characters[name]
        if any(attributes.items() <= other.items() for other in assigned.values()):
            continue
        kind = set(list(attributes.items())[:1])
        same_kind = {key for key, other in scene.looks.items() if kind <= other.items()}
        # An instance whose only fixed attribute is the character's kind is as available as one given by its class.
        taken = {key for key, other in assigned.items() if set(other.items()) != kind}
        unassigned = [(key, scene.classes[label].name) for key, label, *_ in instances if key not in taken]
        candidates = [key for key, other_class in unassigned if key in same_kind or other_class == class_name]
        if not candidates:
            if scene.shares():  # a model that samples no scene generates the character from the prompt alone
                warn(f"the scene has no {_get_noun(characters[name])} to be {name}")
            continue
        assigned[min(candidates, key=lambda key: key not in same_kind)] = attributes
    # A character keeps the pose and the position in depth that the plan gave to an instance of its kind.
    looks = dict(scene.looks)
    for key, attributes in assigned.items():
        planned = looks.get(key, {}) if set(list(attributes.items())[:1]) <= looks.get(key, {}).items() else {}
        looks[key] = {
            **attributes,
            **{name: planned[name] for name in PLANNED_ATTRIBUTES if name in planned},
            **attributes,
        }
    return ResolvedPage(text, model.plan(text, scene=replace(scene, looks=looks), seed=seed), seed)
