"""The shapes of Homemade DALL·E (section 3.1), with random colors, size, position and rotation."""

import math
from random import Random
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from scenewright.data.dataset import Sample, SampleMetadata
from scenewright.data.pairs import PairedDataset
from scenewright.scene.io.categories import DatasetCategory, build_classes
from scenewright.scene.layers import SegmentationMaps

CORNER_COUNTS = {"triangle": 3, "square": 4, "pentagon": 5, "hexagon": 6, "heptagon": 7, "octagon": 8, "nonagon": 9}
SHAPE_NAMES = ("circle", "star", *CORNER_COUNTS)
SHAPE_CATEGORIES = tuple(DatasetCategory(id=1, name=name, thing=True) for name in SHAPE_NAMES)
SIDE = 128  # pixels
DEFAULT_COUNT = 200_000
RADIUS_RANGE = (0.12, 0.45)  # circumradius, as a fraction of the side
MIN_MARGIN = 0.02  # between the circumcircle and the border, as a fraction of the side
MIN_CONTRAST = 64  # Euclidean distance between the two colors, in 8-bit levels
LEVEL_RANGE = (-12, 268)  # samples are clipped to [0, 255], so that pure colors occur
STAR_INNER_RADIUS = 0.45  # fraction of the circumradius
SUPERSAMPLING = 4

Color = tuple[int, ...]


class ShapeSpec(NamedTuple):
    """`x`, `y` and `radius` are fractions of the side. `rotation` is in radians; at 0 a corner points up."""

    name: str
    fill: Color
    background: Color
    x: float
    y: float
    radius: float
    rotation: float

    def render_mask(self, side: int) -> Image.Image:
        radii = [1, STAR_INNER_RADIUS] * 5 if self.name == "star" else [1.0] * CORNER_COUNTS.get(self.name, 90)
        angles = self.rotation + np.arange(len(radii)) * math.tau / len(radii)
        distances = self.radius * np.array(radii)
        points = np.column_stack([self.x + distances * np.sin(angles), self.y - distances * np.cos(angles)]) * side
        mask = Image.new("L", (side * SUPERSAMPLING, side * SUPERSAMPLING))
        ImageDraw.Draw(mask).polygon((points * SUPERSAMPLING).ravel().tolist(), 255)
        return mask.reduce(SUPERSAMPLING)

    def render_image(self, mask: Image.Image) -> Image.Image:
        image = Image.new("RGB", mask.size, self.background)
        image.paste(self.fill, mask=mask)
        return image


class ShapesDataset:
    """Renders each sample from `seed` and its index. With `swapped`, only the shape's class differs."""

    credit = "Shapes, drawn by Scenewright."
    classes = build_classes([DatasetCategory(id=0, name="backdrop", thing=False), *SHAPE_CATEGORIES])

    def __init__(self, count: int = DEFAULT_COUNT, seed: int = 0, side: int = SIDE, swapped: bool = False) -> None:
        self._count, self._seed, self._side, self._swapped = count, seed, side, swapped

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Sample:
        mask = (spec := self.get_shape_spec(index)).render_mask(self._side)
        foreground, layers = np.asarray(mask) > 127, SegmentationMaps.blank(*mask.size)
        layers.labels[:] = self.classes.get_label("backdrop")
        layers.labels[foreground], layers.instances[foreground] = self.classes.get_label(spec.name), 1
        return Sample(spec.render_image(mask), layers, (spec.name,))

    def get_metadata(self, index: int) -> SampleMetadata:
        name = self._sample_names(index)[0][self._swapped]
        labels = frozenset(map(self.classes.get_label, ("backdrop", name)))
        return SampleMetadata(labels, (name,), (self._side, self._side), ())

    def load_large_image(self, index: int, scale: int = 2) -> Image.Image:
        return (spec := self.get_shape_spec(index)).render_image(spec.render_mask(scale * self._side))

    def get_shape_spec(self, index: int) -> ShapeSpec:
        """The rotation is the smallest equivalent one, so that an image determines its partner's rotation."""
        names, rng = self._sample_names(index)
        colors: list[Color] = [(0, 0, 0)] * 2
        while math.dist(*colors) < MIN_CONTRAST:
            colors = [tuple(min(255, max(0, int(rng.uniform(*LEVEL_RANGE)))) for _ in "rgb") for _ in colors]
        radius = rng.uniform(*RADIUS_RANGE)
        x, y = (rng.uniform(radius + MIN_MARGIN, 1 - radius - MIN_MARGIN) for _ in "xy")
        rotation = rng.uniform(-math.pi, math.pi) / {"circle": math.inf, "star": 5, **CORNER_COUNTS}[names[0]]
        return ShapeSpec(names[self._swapped], colors[0], colors[1], x, y, radius, rotation)

    def _sample_names(self, index: int) -> tuple[tuple[str, str], Random]:
        """Return the shapes of the sample and its partner, and the sample's RNG. Shapes cycle with `index`."""
        if not 0 <= index < self._count:
            raise IndexError(index)
        rng = Random(self._seed * 2**64 + index)
        partner = index + 1 + int(rng.random() * (len(SHAPE_NAMES) - 1))
        return (SHAPE_NAMES[index % len(SHAPE_NAMES)], SHAPE_NAMES[partner % len(SHAPE_NAMES)]), rng


def shape_pairs(count: int = DEFAULT_COUNT, seed: int = 0, side: int = SIDE) -> PairedDataset:
    return PairedDataset(ShapesDataset(count, seed, side), ShapesDataset(count, seed, side, swapped=True))
