"""Where a subject goes when it rides, holds, or is in, on or under another."""

from typing import NamedTuple, Self

from scenewright.data.storybook.catalog import QUADRUPEDS
from scenewright.models.storybook.subjects import Subject


class Rectangle(NamedTuple):
    left: float
    top: float
    width: float
    height: float

    @classmethod
    def from_extent(cls, extent: float, aspect_ratio: float) -> Self:
        return cls(0, 0, extent * min(1, aspect_ratio), extent * min(1, 1 / aspect_ratio))

    def map_box(self, source: Rectangle, target: Rectangle) -> Rectangle:
        """Apply the scaling and translation that take `source` to `target`."""
        x_scale, y_scale = target.width / source.width, target.height / source.height
        left, top = target.left + (self.left - source.left) * x_scale, target.top + (self.top - source.top) * y_scale
        return Rectangle(left, top, self.width * x_scale, self.height * y_scale)


class Attachment(NamedTuple):
    """The attached box's bottom center, as fractions of a base that faces left, and its relative extent."""

    x: float
    y: float
    extent_range: tuple[float, float]
    is_behind: bool = False


ON_TOP = Attachment(0.5, 0.1, (0.45, 0.8))
INSIDE = Attachment(0.5, 0.44, (0.6, 0.9), is_behind=True)
BELOW = Attachment(0.42, 1.03, (0.35, 0.5))
IN_HAND, ON_STRING = Attachment(0.02, 0.8, (0.34, 0.45)), Attachment(-0.16, 0.6, (0.6, 0.7))
ON_HEAD = Attachment(0.5, 0.14, (0.3, 0.3))
SADDLE, ON_BACK = Attachment(0.56, 0.58, (0.6, 0.72)), Attachment(0.56, 0.36, (0.35, 0.55))
# By the base's kind, or else by its class. These apply to "in", "on" and "riding" alike.
SEATS = dict.fromkeys((*QUADRUPEDS, "bicycle", "motorcycle", "bird"), SADDLE) | {
    "bed": Attachment(0.54, 0.56, (0.55, 0.82)),
    "sofa": Attachment(0.42, 0.82, (0.45, 0.6)),
    "chair": Attachment(0.46, 0.7, (0.5, 0.62)),
    "table": Attachment(0.5, 0.06, (0.3, 0.6)),
    "bath": Attachment(0.4, 0.66, (0.5, 0.65), is_behind=True),
    "bridge": Attachment(0.5, 0.34, (0.45, 0.55)),
    "boat": Attachment(0.3, 0.88, (0.45, 0.55)),
    "canoe": Attachment(0.42, 0.8, (0.45, 0.55), is_behind=True),
    "broom": Attachment(0.52, 0.62, (0.75, 0.9)),
    "sled": Attachment(0.5, 0.4, (0.7, 0.9)),
    **dict.fromkeys(("oak tree", "pine tree", "palm tree"), Attachment(0.5, 0.58, (0.32, 0.42))),
    "house": Attachment(0.36, 1.04, (0.45, 0.55)),  # at the door, since a building has no inside
}


def _find_seat(relation: str, base: Subject) -> Attachment:
    return SEATS.get(base.kind) or SEATS.get(base.asset.classes[0]) or (INSIDE if relation == "in" else ON_TOP)


def is_behind_anchor(subject: Subject) -> bool:
    relation, anchor = subject.relation, subject.anchor
    return anchor is not None and relation in ("riding", "in", "on") and _find_seat(relation, anchor).is_behind


def compute_contact(
    relation: str, base: Subject, base_box: Rectangle, attached: Subject, box: Rectangle
) -> Rectangle | None:
    """Move and scale `box` to touch `base_box`. Return None if the two cannot touch, as under a rainbow."""
    if base.asset.zone == "sky" or attached.asset.zone in ("sky", "wall") or attached.asset.classes == ("house",):
        return None
    if relation == "holding":
        if attached.asset.size > 1.5 * max(1, base.asset.size):
            return None
        attachment = ON_STRING if attached.kind in ("balloon", "kite", "umbrella") else IN_HAND
        attachment = ON_HEAD if attached.kind in ("hat", "crown") else attachment
    elif relation == "under":
        attachment = BELOW
    else:
        attachment = _find_seat(relation, base)
        if attachment is SADDLE and attached.asset.style != "figure":  # it has no legs to hang down
            attachment = ON_BACK
    base_extent, (low, high) = max(base_box[2:]), attachment.extent_range
    scale = min(max(max(box[2:]) / base_extent, low), high) * base_extent / max(box[2:])
    width, height = box.width * scale, box.height * scale
    x, y = base_box.left + attachment.x * base_box.width, base_box.top + attachment.y * base_box.height
    return Rectangle(x - width / 2, y - height, width, height)
