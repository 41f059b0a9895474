"""Parse and apply the scene edits of the command line and of stories."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from PIL import Image

from scenewright.errors import ScenewrightError
from scenewright.scene import operations
from scenewright.scene.attributes import Attributes
from scenewright.scene.classes import ClassList, Kinds, normalize_class_name
from scenewright.scene.layers import Array
from scenewright.scene.scene import Scene

MASK_TARGET = "mask"  # the target that selects everything under `mask`


def parse_placement(text: str, allowed_lengths: tuple[int, ...] = (4,)) -> tuple[str, tuple[float, ...]]:
    """Parse `dog@0.1,0.5,0.3,0.3`. The number of coordinates must be in `allowed_lengths`."""
    name, _, numbers = text.rpartition("@")
    try:
        box = tuple(map(float, re.split(r"\s*,\s*|\s+", numbers.strip(" []()"))))
    except ValueError:
        box = ()
    if not name.strip() or len(box) not in allowed_lengths:
        raise ScenewrightError(f"write NAME@LEFT,TOP,WIDTH,HEIGHT, as in dog@0.1,0.5,0.3,0.3, not {text!r}")
    return name.strip(), box


def parse_pair(text: str) -> tuple[str, str]:
    """Parse `grass=sand`."""
    left, _, right = (part.strip() for part in text.partition("="))
    if not left or not right:
        raise ScenewrightError(f"write two words with = between them, as in grass=sand or colour=red, not {text!r}")
    return left, right


def parse_attribute_command(text: str) -> tuple[str, Attributes]:
    """Parse `dog#2:colour=black,facing=left`."""
    target, _, assignments = text.partition(":")
    if not target.strip() or not assignments.strip():
        raise ScenewrightError(f"write NAME:TRAIT=VALUE, as in dog:colour=black, not {text!r}")
    return target.strip(), dict(map(parse_pair, assignments.split(",")))


def _includes_class(classes: ClassList, target: str, name: str) -> bool:
    """Whether `target` is the kind `name`, or the class of `name`."""
    if (key := normalize_class_name(target)) in classes.kinds or key in classes.kind_aliases:
        return classes.resolve_name(target) == classes.resolve_name(name)
    return target in classes and classes.get_label(target) == classes.resolve_name(name)[0]


@dataclass(frozen=True)
class SceneEditCommands:
    """Edits whose targets all refer to the unedited scene, so that two instances can swap positions or classes.

    `names` adds kinds or characters to those of the scene's classes. `mask` restricts every target to its area.
    """

    replace: Sequence[str] = ()
    remove: Sequence[str] = ()
    move: Sequence[str] = ()
    add: Sequence[str] = ()
    look: Sequence[str] = ()
    mask: Image.Image | None = None
    names: Kinds = field(default_factory=dict)

    def __bool__(self) -> bool:
        return any((self.replace, self.remove, self.move, self.add, self.look))

    def list_targets(self) -> list[str]:
        """Return the class or kind of each instance or region that the edits select."""
        targets = [
            *(parse_pair(text)[0] for text in self.replace),
            *self.remove,
            *(parse_placement(text, (2, 4))[0] for text in self.move),
            *(parse_attribute_command(text)[0] for text in self.look),
        ]
        return [operations.parse_target(target)[0] for target in targets]

    def check_syntax(self, classes: ClassList) -> None:
        """Raise for a malformed edit, an unknown name or an invalid box. This needs no scene, and allows no `mask`."""
        additions, classes = [*map(parse_placement, self.add)], classes.add_kinds(self.names)
        replacements = (parse_pair(text)[1] for text in self.replace)
        for name in (*self.list_targets(), *replacements, *(name for name, _ in additions)):
            classes.resolve_name(name)
        for _, box in (*additions, *(parse_placement(text, (2, 4)) for text in self.move)):
            if len(box) == 4:
                operations.box_to_region(box, (1, 1))

    def apply(self, scene: Scene) -> Scene:
        original_classes, classes = scene.classes, scene.classes.add_kinds(self.names)
        scene = replace(scene, classes=classes)
        select_target = self._build_selector(scene)
        additions = [(name, box, dict[str, str]()) for name, box in map(parse_placement, self.add)]
        attribute_commands = []
        for target, attributes in map(parse_attribute_command, self.look):
            # `look` can also target a class or kind that only `add` introduces.
            matches = [look for name, _, look in additions if _includes_class(classes, target, name)]
            if not matches or operations.find_instances(scene.layers, classes, scene.looks, target):
                attribute_commands.append((target, attributes))
            else:
                for look in matches:
                    look.update(attributes)
        for old, new in map(parse_pair, self.replace):
            scene = scene.replace(select_target(old), new)
        for target, attributes in attribute_commands:
            scene = scene.restyle(select_target(target), attributes)
        for target in self.remove:
            scene = scene.remove(select_target(target))
        if moves := [(select_target(name), box) for name, box in (parse_placement(text, (2, 4)) for text in self.move)]:
            scene = replace(scene, layers=operations.move_selections(scene.layers, moves))
        for name, (left, top, width, height), look in additions:
            scene = scene.add(name, (left, top, width, height), look)
        return replace(scene, classes=original_classes)

    def _build_selector(self, scene: Scene) -> Callable[[str], Array]:
        select = partial(operations.select_target, scene.layers, scene.classes, scene.looks)
        mask_selection = select(self.mask) if self.mask else None

        def select_target(target: str) -> Array:
            if mask_selection is None:
                return select(target)
            selection = mask_selection if target.casefold() == MASK_TARGET else select(target) & mask_selection
            if not selection.any():
                raise ScenewrightError(f"{target} is not under the mask")
            return selection

        return select_target
