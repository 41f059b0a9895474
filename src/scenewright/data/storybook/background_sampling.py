"""Samples an image's background: grid shape, time of day, weather and stuff regions."""

from bisect import bisect
from collections.abc import Mapping, Sequence
from itertools import accumulate
from random import Random
from typing import NamedTuple

import numpy as np

from scenewright.data.storybook.background_rendering import STUFF, Conditions, StuffRegion
from scenewright.data.storybook.catalog import CELL_SIZE
from scenewright.scene.layers import Array

GRID_SHAPES = {(16, 16): 0.6, (14, 20): 0.26, (20, 14): 0.14}  # rows and columns of cells
TIMES = {"day": 0.5, "sunset": 0.25, "night": 0.25}
WEATHERS = {"clear": 0.46, "cloudy": 0.36, "rain": 0.1, "snowfall": 0.08}
GROUNDS = {"grass": 0.27, "sand": 0.2, "snow": 0.13, "road": 0.1, "sea": 0.09, "flower": 0.06}
GROUNDS |= dict.fromkeys(("dirt", "pavement", "wooden floor"), 0.05)
BACKDROPS = {"": 0.26, "mountain": 0.22, "tree": 0.18, "sea": 0.12, "building": 0.08, "fence": 0.07, "brick wall": 0.07}
PATCHWORK_PROBABILITY = 0.1  # of images with arbitrary stuff regions, as in a photo's label map
PLACE_PROBABILITY = 0.4  # of images that show one of PLACES


class PlaceSpec(NamedTuple):
    """An `enclosure` is the stuff class that replaces the sky. An empty `grounds` entry means no ground."""

    grounds: tuple[str, ...]
    enclosure: str = ""
    backdrop: str = ""
    times: tuple[str, ...] = ("day",)


PLACES = {
    "bedroom": PlaceSpec(("rug",), "wall", times=("day", "day", "night")),
    "kitchen": PlaceSpec(("floor",), "tiled wall", "cabinet", ("day", "day", "day", "night")),
    "classroom": PlaceSpec(("wooden floor",), "wall", times=("day", "day", "day", "night")),
    "cave": PlaceSpec(("dirt",), "rock"),
    "underwater": PlaceSpec(("sand",), "water"),
    "space": PlaceSpec(("gravel", "")),
    "pond": PlaceSpec(("grass",)),
    "jungle": PlaceSpec(("grass",), backdrop="tree"),
    "autumn": PlaceSpec(("grass",), backdrop="tree"),
}
OPEN_AIR_PLACES = ("", "pond", "jungle", "autumn")


class BackgroundSpec(NamedTuple):
    """The grid shape and everything but the instances. `backdrop` and `crossing` may be empty."""

    rows: int
    columns: int
    time: str
    weather: str
    ground: str
    backdrop: str
    crossing: str
    patchwork: bool
    horizon: float  # in cells from the top
    place: str = ""  # a key of PLACES

    @property
    def conditions(self) -> Conditions:
        return Conditions(self.time, self.weather, self.place)

    @property
    def size(self) -> tuple[int, int]:
        return self.columns * CELL_SIZE, self.rows * CELL_SIZE


def choose_weighted[T](rng: Random, options: Sequence[T] | Mapping[T, float]) -> T:
    """Choose by weight from a mapping, or uniformly. Only `random()` is stable across Python versions."""
    if isinstance(options, Mapping):
        cumulative = list(accumulate(options.values()))
        return list(options)[bisect(cumulative, rng.random() * cumulative[-1])]
    return options[int(rng.random() * len(options))]


def sample_background(rng: Random) -> BackgroundSpec:
    spec = sample_landscape(rng)
    if rng.random() >= PLACE_PROBABILITY:
        return spec
    place = PLACES[name := choose_weighted(rng, list(PLACES))]
    if name not in OPEN_AIR_PLACES:
        spec = spec._replace(time=choose_weighted(rng, place.times), weather="")
    elif spec.weather == "snowfall":
        spec = spec._replace(weather="cloudy")
    level = rng.uniform(0.42, 0.52) if name == "pond" else rng.uniform(0.6, 0.72) + 0.12 * (name == "underwater")
    backdrop = choose_weighted(rng, ("", "tree")) if name == "pond" else place.backdrop
    ground, horizon = choose_weighted(rng, place.grounds), level * spec.rows
    return spec._replace(ground=ground, backdrop=backdrop, crossing="", patchwork=False, horizon=horizon, place=name)


def sample_landscape(rng: Random) -> BackgroundSpec:
    rows, columns = choose_weighted(rng, GRID_SHAPES)
    ground, backdrop = choose_weighted(rng, GROUNDS), choose_weighted(rng, BACKDROPS)
    weather = choose_weighted(rng, WEATHERS)
    if ground == "sand" and rng.random() < 0.4:
        backdrop = "sea"
    if ground == "sea" and backdrop in ("sea", "fence", "brick wall"):
        backdrop = ""
    if weather == "snowfall" and rng.random() < 0.7:
        ground = "snow"
    allows_crossing = ground not in ("sea", "road", "wooden floor")
    crossing = choose_weighted(rng, {"": 0.82, "river": 0.12, "road": 0.06}) if allows_crossing else ""
    patchwork = rng.random() < PATCHWORK_PROBABILITY
    horizon = rng.uniform(-0.1, 0.95) if patchwork else rng.uniform(0.42, 0.72)
    time = choose_weighted(rng, TIMES)
    return BackgroundSpec(rows, columns, time, weather, ground, backdrop, crossing, patchwork, horizon * rows)


def sample_stuff_regions(spec: BackgroundSpec, rng: Random) -> list[StuffRegion]:
    (width, height), horizon = spec.size, spec.horizon / spec.rows
    x = np.linspace(0, 1, width, dtype=np.float32)

    def sample_curve(level: float, amplitude: float) -> Array:
        waves = sum(np.sin(x * rng.uniform(2, 6) * k + rng.uniform(0, 6.3)) / k**2 for k in (1, 2))
        tilt = rng.uniform(-0.3, 0.3) * (x - 0.5) if spec.patchwork else 0
        return np.asarray((level + amplitude * waves + tilt) * height, np.float32)

    bottom, backdrop = sample_curve(2, 0), spec.backdrop
    enclosure = PLACES[spec.place].enclosure if spec.place else ""
    regions = [StuffRegion(enclosure, sample_curve(-1, 0), bottom)] if enclosure else []
    if backdrop == "mountain" and rng.random() < 0.7:
        peaks = [rng.uniform(0.12, 0.34) - abs(x - rng.random()) * rng.uniform(0.6, 1.1) for _ in range(3)]
        regions.append(StuffRegion(backdrop, sample_curve(horizon, 0) - np.max(peaks, axis=0) * height, bottom))
    elif backdrop == "building":
        storeys = np.array([choose_weighted(rng, (1, 2, 3, 4, 5)) for _ in range(spec.columns // 2)], np.float32)
        roofline = (int(spec.horizon) - storeys.repeat(2 * CELL_SIZE)) * CELL_SIZE
        regions.append(StuffRegion(backdrop, roofline, bottom))
    elif backdrop == "cabinet":
        regions.append(StuffRegion(backdrop, sample_curve(horizon - 0.18, 0), bottom))
    elif spec.place == "jungle":
        regions.append(StuffRegion(backdrop, sample_curve(rng.uniform(0.08, 0.25), 0.06), bottom))
    elif backdrop:
        amplitude = rng.uniform(0.01, 0.07) if backdrop in ("mountain", "tree") else 0
        regions.append(StuffRegion(backdrop, sample_curve(horizon - rng.uniform(0.08, 0.22), amplitude), bottom))
    is_flat = spec.ground in ("sea", "wooden floor", "pavement", "rug", "floor") or rng.random() < 0.2
    if spec.ground:
        regions.append(StuffRegion(spec.ground, sample_curve(horizon, 0 if is_flat else rng.uniform(0, 0.035)), bottom))
    if spec.place == "pond":
        profile = 1 - ((x - rng.uniform(0.45, 0.55)) / rng.uniform(0.4, 0.47)) ** 2
        half_height = np.where(profile > 0, np.sqrt(profile.clip(0)) * height * 0.17, -1)
        regions.append(StuffRegion("river", 0.77 * height - half_height, 0.77 * height + half_height))
    if spec.crossing:
        top = sample_curve(horizon + (1 - horizon) * rng.uniform(0.15, 0.6), rng.uniform(0, 0.04))
        regions.append(StuffRegion(spec.crossing, top, top + height * rng.uniform(0.1, 0.22)))
    for _ in range(choose_weighted(rng, (1, 2, 3)) if spec.patchwork else 0):
        center, power = sample_curve(rng.random(), 0.04), choose_weighted(rng, (2, 2, 8))
        profile = 1 - abs((x - rng.random()) / rng.uniform(0.1, 0.5)) ** power
        half_height = np.where(profile > 0, np.sqrt(profile.clip(0)) * height * rng.uniform(0.08, 0.35), -1)
        regions.append(StuffRegion(choose_weighted(rng, STUFF), center - half_height, center + half_height))
    return regions
