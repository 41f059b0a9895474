"""Joins subjects that touch into groups, and maps a group into its box on the canvas."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scenewright.models.storybook.boxes.drawing_cells import SNAP_STEP
from scenewright.models.storybook.contacts import Rectangle, compute_contact, is_behind_anchor
from scenewright.models.storybook.lexicon import CONTACT_RELATIONS
from scenewright.models.storybook.subjects import Subject
from scenewright.scene.attributes import BEHIND_ATTRIBUTE, Attributes

SIZE_EXPONENT = 0.42  # picture books compress differences of size
RELATIVE_EXTENT_RANGE = (0.36, 1.7)  # against the first subject, which must stay prominent


class PlacedSubject(NamedTuple):
    subject: Subject
    box: Rectangle  # in pixels
    attributes: Attributes


@dataclass
class ContactGroup:
    """Subjects in contact, in the order in which their masks are painted. The boxes face left, at any scale."""

    root: Subject
    boxes: dict[Subject, Rectangle]

    @property
    def bounds(self) -> Rectangle:
        left, top = (min(box[axis] for box in self.boxes.values()) for axis in (0, 1))
        right, bottom = (max(box[axis] + box[axis + 2] for box in self.boxes.values()) for axis in (0, 1))
        return Rectangle(left, top, right - left, bottom - top)


def build_groups(subjects: Sequence[Subject], get_aspect_ratio: Callable[[Subject], float]) -> list[ContactGroup]:
    """The first subject's extent is 1. A held object joins its holder; any other subject joins its anchor."""
    reference = subjects[0].asset.size ** SIZE_EXPONENT * subjects[0].scale
    groups = {}
    for subject in subjects:
        extent = float(np.clip(subject.asset.size**SIZE_EXPONENT * subject.scale / reference, *RELATIVE_EXTENT_RANGE))
        groups[subject] = ContactGroup(subject, {subject: Rectangle.from_extent(extent, get_aspect_ratio(subject))})
    for subject in reversed(subjects):
        if subject.relation not in CONTACT_RELATIONS or subject.anchor not in groups:
            continue
        assert subject.anchor
        base, attached = (subject, subject.anchor) if subject.relation == "holding" else (subject.anchor, subject)
        group, joining = groups[base], groups[attached]
        if group is joining or joining.root is not attached:
            continue
        if contact := compute_contact(subject.relation, base, group.boxes[base], attached, joining.boxes[attached]):
            group.boxes |= {
                member: box.map_box(joining.boxes[attached], contact) for member, box in joining.boxes.items()
            }
            groups |= dict.fromkeys(joining.boxes, group)
    return [*{id(group): group for group in groups.values()}.values()]


def place_group(group: ContactGroup, box: Rectangle, faces_right: bool) -> list[PlacedSubject]:
    stated = next((item.attributes["facing"] for item in group.boxes if "facing" in item.attributes), None)
    facing, bounds, placed = stated or ("right" if faces_right else "left"), group.bounds, []
    is_mirrored = facing == "right" and group.root.asset.style != "frontal"
    for subject, relative in group.boxes.items():
        left, top, width, height = relative.map_box(bounds, box)
        left = 2 * box.left + box.width - left - width if is_mirrored else left
        attributes = subject.attributes | subject.defaults | subject.attributes  # the kind stays first
        if subject.asset.style != "frontal":  # a subject on a bed, which is never mirrored, has its head on the pillow
            attributes.setdefault("facing", facing if is_mirrored or subject is group.root else "left")
        attributes |= dict([BEHIND_ATTRIBUTE] * (subject is not group.root and is_behind_anchor(subject)))
        left, top, right, bottom = (
            SNAP_STEP * round(edge / SNAP_STEP) for edge in (left, top, left + width, top + height)
        )
        placed.append(PlacedSubject(subject, Rectangle(left, top, right - left, bottom - top), attributes))
    return placed
