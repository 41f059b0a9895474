"""Renders the stuff classes (sky, ground, water and backdrops) for a time of day and weather."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageColor

from scenewright.data.storybook.catalog import CELL_SIZE
from scenewright.data.storybook.textures import render_detail, render_pattern, render_sky_detail
from scenewright.scene.layers import Array

# Daylight gradient stops, evenly spaced from the top of the image to the bottom.
GRADIENTS = {
    "grass": ("#c4e880", "#a6dc66", "#6cc04c", "#35963e"),
    "flower": ("#a8dc78", "#8ccf68", "#5cb45c", "#389450"),
    "sand": ("#fff8dc", "#fdf3cc", "#f9eab6", "#f0dc9e"),
    "snow": ("#ffffff", "#fbfdff", "#e9f0fb", "#c9d8f0"),
    "road": ("#9094a2", "#80848f", "#686b77", "#4c4f5a"),
    "dirt": ("#c79c6e", "#b98b5e", "#9f7047", "#7d5435"),
    "pavement": ("#ddd5cc", "#d3cac0", "#c1b6ab", "#a89c92"),
    "wooden floor": ("#e6b47c", "#dca86e", "#cf9458", "#bd7e46"),
    "sea": ("#1d5cae", "#1f6cc0", "#2693d4", "#45c0dc"),
    "river": ("#7cc6f2", "#6cbcf0", "#54aaea", "#3f96de"),
    "mountain": ("#f0eefb", "#a7a4cc", "#757aa8", "#565e88"),
    "tree": ("#3f9455", "#35874c", "#2b7643", "#22633a"),
    "building": ("#a9b6d0", "#98a6c4", "#8694b4", "#7482a4"),
    "brick wall": ("#cf7a62", "#c66e58", "#b9614e", "#a85444"),
    "fence": ("#f0dcc0", "#ead2b2", "#e0c5a2", "#d2b490"),
    "wall": ("#fbe6b4", "#f9dfa6", "#f5d596", "#efc884"),
    "tiled wall": ("#d8f2ee", "#cdeee9", "#bfe6e2", "#aedcda"),
    "cabinet": ("#f08c78", "#ec8470", "#e47864", "#d46a58"),
    "floor": ("#eeeae2", "#e8e2d8", "#ded6ca", "#cec4b6"),
    "rug": ("#c4a4e8", "#b898e2", "#a884d8", "#9470ca"),
    "rock": ("#2c2632", "#433a48", "#5c4f5a", "#6e6068"),
    "gravel": ("#c2c0cc", "#b4b2c0", "#9e9cac", "#848294"),
    "water": ("#4fd0e4", "#28aede", "#1a84c8", "#145ca8"),
}
# The classes that a theme draws differently. Each also has a pattern named "<theme> <class>".
THEME_GRADIENTS = {
    ("autumn", "tree"): ("#f4a636", "#e88428", "#d06022", "#b04620"),
    ("autumn", "grass"): ("#e8d078", "#dcbc5c", "#c89c44", "#a87830"),
    ("jungle", "tree"): ("#1a7a4c", "#146a42", "#0e5838", "#0a482e"),
    ("space", "sky"): ("#07041a", "#0e0828", "#1a0c3a", "#28104c"),
}
SKIES = {
    "day": ("#4a9bf5", "#8fc8fb", "#cdeafd", "#eaf7ff"),
    "sunset": ("#5a429c", "#c45c90", "#fa7460", "#ff9a4c", "#ffb450", "#ffc860"),
    "night": ("#0b1038", "#1b2760", "#31448a", "#42589e"),
}
OVERCAST = ("#7c8ca6", "#9fadc2", "#c2ccda", "#dbe2ea")  # by day, in rain or snow
LIGHT_GAINS = {"day": (1.0, 1.0, 1.0), "sunset": (0.9, 0.72, 0.68), "night": (0.48, 0.52, 0.7)}
STUFF = ("sky", *GRADIENTS)
PRECIPITATION = ("rain", "snowfall")


class Conditions(NamedTuple):
    time: str
    weather: str  # empty indoors, under water and in space
    theme: str


class StuffRegion(NamedTuple):
    """The region between the curves `top` and `bottom`, which hold a y coordinate in pixels for each column."""

    name: str
    top: Array
    bottom: Array


def render_background(
    regions: list[StuffRegion], conditions: Conditions, size: tuple[int, int], rng: Generator, scale: int
) -> tuple[Image.Image, Array]:
    """Return the image and a map of indices into STUFF, at `scale` times `size`. Later regions cover earlier ones."""
    x = (np.arange(size[0] * scale) + 0.5) / scale - 0.5
    width, height, side = size[0] * scale, size[1] * scale, CELL_SIZE * scale
    time, weather, theme = conditions
    image = _render_fill("sky", time, weather if weather in PRECIPITATION else theme, width, height, side).copy()
    for name, row, column in _sample_sky_details(time, weather, width // side, rng):
        detail = render_sky_detail(name, time, side)
        image.paste(detail, (column * side, row * side), detail)
    stuff = np.zeros((height, width), np.uint8)
    for region in regions:
        top, bottom = (np.interp(x, np.arange(len(curve)), curve * scale).astype(np.float32) for curve in region[1:])
        first, last = (int(np.clip(edge, 0, height)) for edge in (top.min() - 1, bottom.max() + 2))
        if first < last:
            y = np.arange(first, last, dtype=np.float32)[:, None] + 0.5
            alpha = ((np.minimum(y - top, bottom - y) + 0.5).clip(0, 1) * 255).astype(np.uint8)
            box = (0, first, width, last)
            fill = _render_fill(
                region.name, time, theme * ((theme, region.name) in THEME_GRADIENTS), width, height, side
            )
            image.paste(fill.crop(box), box, Image.fromarray(alpha))
            stuff[first:last][alpha > 127] = STUFF.index(region.name)
    _scatter_details(image, stuff, time, weather, side, rng)
    return image, stuff


# Details lie on a lattice, with equally likely choices at each site. Otherwise a model that samples at a low
# temperature would always take the most likely choice, which is no detail.


def _sample_sky_details(time: str, weather: str, columns: int, rng: Generator) -> list[tuple[str, int, int]]:
    """Return (name, row, column) for each sun, moon or cloud; the position is its top-left cell."""
    if not weather:
        return []
    if weather == "clear":
        column = int(rng.choice([2, columns - 4]))
        return [("moon" if time == "night" else "sun", 3 if time == "sunset" else 1, column)]
    sites = [(row, column) for row in (0, 3) for column in range(1 + row // 3 * 2, columns - 2, 5)]
    return [(name, *site) for site in sites if (name := str(rng.choice(["cloud", "small cloud", ""])))]


def _scatter_details(image: Image.Image, stuff: Array, time: str, weather: str, side: int, rng: Generator) -> None:
    """Paste stars, waves and grass tufts into `image`."""
    rows, columns = np.indices(np.array(stuff.shape) // side)
    sites = ((columns + 2 * rows) % 4 == 0) & (rng.random(rows.shape) < 0.5)
    for top, left in (np.argwhere(sites) * side).tolist():
        cell = stuff[top : top + side, left : left + side]
        name, column_count = STUFF[cell[0, 0]], rows.shape[1]
        is_moon_site = top // side in (1, 2) and left // side in (2, 3, column_count - 4, column_count - 3)
        if name == "sky" and (weather != "clear" or is_moon_site):
            continue
        if (detail := render_detail(name, time, side)) and (cell == cell[0, 0]).all():
            image.paste(detail, (left, top), detail)


@cache
def _render_fill(name: str, time: str, variant: str, width: int, height: int, side: int) -> Image.Image:
    """Fill an image with one stuff class. `variant` is a precipitation or a theme.

    Color depends only on position, so any mask that a user paints is valid.
    """
    is_wet, themed = variant in PRECIPITATION, THEME_GRADIENTS.get((variant, name))
    colors = themed or GRADIENTS.get(name) or (OVERCAST if is_wet and time == "day" else SKIES[time])
    stops = np.array([ImageColor.getrgb(color) for color in colors])
    positions = (np.arange(height) + 0.5) / height * (len(stops) - 1)
    column = np.stack([np.interp(positions, range(len(stops)), channel) for channel in stops.T], axis=-1)
    pixels = np.repeat(column[:, None], width, axis=1)
    if tile := render_pattern(variant if is_wet else f"{variant} {name}" if themed else name, side):
        overlay = np.tile(np.asarray(tile), (height // tile.height + 1, width // tile.width + 1, 1))[:height, :width]
        pixels += overlay[..., 3:] / 255 * (overlay[..., :3] - pixels)
    return Image.fromarray((pixels * (1 if name == "sky" else LIGHT_GAINS[time])).round().astype(np.uint8))
