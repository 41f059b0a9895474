"""Build the human and face layers from other datasets' part names and from face landmarks."""

import re
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw
from scipy.spatial import ConvexHull

from scenewright.scene.classes import FACE_PARTS, HUMAN_PARTS, normalize_class_name
from scenewright.scene.layers import Array

LANDMARK_COUNT = 68
# Zero-based iBUG landmark indices of each part's polygons, in drawing order.
LANDMARK_POLYGONS = {
    "eyebrows": (range(17, 22), range(22, 27)),
    "nose": ((27, *range(31, 36)),),
    "eyes": (range(36, 42), range(42, 48)),
    "outer mouth": (range(48, 60),),
    "inner mouth": (range(60, 68),),
}
LINE_WIDTH_FRACTION = 0.03  # of the face's width, so that an eyebrow or a closed mouth has a nonzero area

# Part names in the CIHP, ATR and LIP label files, mapped to the closest LIP part.
_PART_ALIASES = {"torso skin": "upper clothes", "belt": "pants", "bag": "background", "jumpsuits": "jumpsuit"}
_PART_INDICES = {
    re.sub(r" |s$", "", name): HUMAN_PARTS.index(part)
    for name, part in ({part: part for part in HUMAN_PARTS} | _PART_ALIASES).items()
}


def find_human_part(name: str) -> int | None:
    """Return the index of `name` in HUMAN_PARTS, or None."""
    return _PART_INDICES.get(re.sub(r" |s$", "", normalize_class_name(name)))


def build_human_layer(indices: Array, names: Sequence[str]) -> Array:
    """Convert [H, W] indices into `names` to indices into HUMAN_PARTS."""
    return np.array([find_human_part(name) or 0 for name in names], np.uint8)[indices]


def rasterize_face_landmarks(points: Array, size: tuple[int, int]) -> tuple[Array, Array]:
    """Return the [H, W] face layer and face mask for [68, 2] landmark `points`."""
    parts, face_mask = Image.new("L", size), Image.new("1", size)
    points = points.clip(-max(size), 2 * max(size))
    width = max(1, round(LINE_WIDTH_FRACTION * np.ptp(points[:, 0])))
    draw = ImageDraw.Draw(parts)
    for part, polygons in LANDMARK_POLYGONS.items():
        for indices in polygons:
            draw.polygon(corners := points[list(indices)].ravel().tolist(), value := 1 + FACE_PARTS.index(part))
            draw.line(corners, value, width)
    ImageDraw.Draw(face_mask).polygon(points[ConvexHull(points, qhull_options="QJ").vertices].ravel().tolist(), 1)
    return np.asarray(parts), np.asarray(face_mask) | (np.asarray(parts) > 0)
