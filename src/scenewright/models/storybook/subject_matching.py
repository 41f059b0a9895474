"""Matches a prompt's subjects with the instances that a scene already has."""

from collections.abc import Callable, Mapping, Sequence

from scenewright.models.storybook.kinds import KIND_ATTRIBUTE
from scenewright.models.storybook.subjects import Subject
from scenewright.scene.attributes import InstanceAttributes


def match_subjects(
    subjects: Sequence[Subject],
    class_names: Mapping[int, str],
    fixed: InstanceAttributes,
    preferred: InstanceAttributes,
) -> dict[int, Subject]:
    """Return the subject of each instance that has one. `class_names` lists the instances by ID, from left to right.

    An instance with a `fixed` kind matches only that kind, or a noun such as "child" that allows it.
    """

    def has_kind(attributes: InstanceAttributes) -> Callable[[int, Subject], bool]:
        return lambda key, subject: attributes.get(key, {}).get(KIND_ATTRIBUTE) == subject.kind

    def is_open(key: int, subject: Subject) -> bool:
        return KIND_ATTRIBUTE not in fixed.get(key, {}) or KIND_ATTRIBUTE not in subject.attributes

    criteria: list[Callable[[int, Subject], bool]] = [
        has_kind(fixed),
        lambda key, subject: is_open(key, subject) and has_kind(preferred)(key, subject),
        # A dog is matched before the rabbit that a dog could also represent.
        lambda key, subject: is_open(key, subject) and subject.asset.classes == (class_names[key],),
        lambda key, subject: is_open(key, subject) and subject.asset.classes[0] == class_names[key],
        lambda key, subject: is_open(key, subject) and class_names[key] in subject.asset.classes,
    ]
    matches: dict[int, Subject] = {}
    for is_optional in (False, True):
        for index, criterion in enumerate(criteria):
            for subject in subjects:
                if subject.is_optional != is_optional or subject in matches.values() or (subject.is_prop and index > 1):
                    continue
                if keys := [key for key in class_names if key not in matches and criterion(key, subject)]:
                    matches[keys[0]] = subject
    return matches
