"""Background textures: tiling patterns, single-cell details, and the sun, moon and clouds."""

from functools import cache

import numpy as np
from PIL import Image, ImageDraw

UNIT = 64  # pixels per cell in the coordinates below
CLOUD_COLORS = {"day": (255, 255, 255, 240), "sunset": (255, 206, 196, 220), "night": (104, 118, 172, 220)}
TREE_SHADES, AUTUMN_SHADES = ((150, 230, 140), (4, 30, 24)), ((255, 226, 110), (90, 24, 10))  # light and dark
_GROUT, _LEAF, _STAR = (90, 140, 150, 90), (90, 200, 100, 170), (255, 250, 220, 255)
# Tiles that consist of `ImageDraw` primitives, each with its points and color.
PATTERN_SHAPES: dict[str, list[tuple[str, list[int], tuple[int, int, int, int]]]] = {
    "wall": [("rectangle", [0, 0, 31, 63], (255, 255, 255, 70))],
    "tiled wall": [("rectangle", [0, 58, 63, 63], _GROUT), ("rectangle", [58, 0, 63, 63], _GROUT)],
    "cabinet": [("rectangle", [120, 0, 127, 127], (90, 30, 24, 150)), ("ellipse", [88, 24, 108, 44], _STAR)],
    "floor": [("rectangle", box, (70, 80, 110, 110)) for box in ([0, 0, 63, 63], [64, 64, 127, 127])],
    "rug": [("ellipse", [22, 26, 42, 38], (255, 255, 255, 70))],
    "rock": [
        ("polygon", [0, 0, 64, 0, 32, 100], (200, 180, 190, 60)),
        ("polygon", [64, 64, 128, 64, 96, 128], (0, 0, 0, 70)),
    ],
    "gravel": [("ellipse", box, (50, 46, 70, 70)) for box in ([8, 22, 56, 44], [80, 88, 110, 102])],
    "water": [("ellipse", box, (255, 255, 255, 70)) for box in ([22, 22, 44, 44], [90, 92, 102, 104])],
    "jungle tree": [
        ("rectangle", [92, 0, 99, 127], (70, 50, 20, 130)),
        ("polygon", [2, 60, 10, 22, 34, 4, 62, 2, 56, 36, 34, 56], _LEAF),
        ("polygon", [126, 124, 118, 86, 94, 68, 66, 66, 72, 100, 94, 120], _LEAF),
    ],
    "autumn grass": [
        ("ellipse", [16, 24, 48, 40], (214, 74, 30, 230)),
        ("ellipse", [82, 88, 110, 104], (240, 130, 30, 230)),
    ],
    "space sky": [("ellipse", box, _STAR) for box in ([26, 26, 38, 38], [100, 84, 106, 90])],
}
LARGE_TILES = {"rain", "snowfall", "flower", *PATTERN_SHAPES} - {"wall", "tiled wall", "rug"}  # 2 x 2 cells


def _create_canvas(columns: int = 1, rows: int = 1) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    image = Image.new("RGBA", (columns * UNIT, rows * UNIT))
    return image, ImageDraw.Draw(image)


def _downsample_image(image: Image.Image, side: int) -> Image.Image:
    return image.resize((image.width * side // UNIT, image.height * side // UNIT), Image.Resampling.BOX)


@cache
def render_pattern(name: str, side: int) -> Image.Image | None:
    """Return the RGBA tile that overlays stuff class `name`, or the sky in rain or snow. `side` is the cell size."""
    tile, draw = _create_canvas(2, 2) if name in LARGE_TILES else _create_canvas()
    if name in ("tree", "autumn tree"):  # two staggered rows of pointed treetops
        y, x = (np.mgrid[:UNIT, :UNIT] + 0.5) / UNIT
        depth = np.minimum(*((y - shift - 1.5 * abs((x + shift) % 1 - 0.5)) % 1 for shift in (0, 0.5)))
        light = 0.3 - depth
        pixels = np.where(light[..., None] > 0, *(TREE_SHADES if name == "tree" else AUTUMN_SHADES))
        tile = Image.fromarray(np.dstack([pixels, abs(light) * 230]).astype(np.uint8))
    elif name == "brick wall":
        for box in ([0, 28, 63, 31], [0, 60, 63, 63], [12, 0, 15, 31], [44, 32, 47, 63]):
            draw.rectangle(box, (250, 228, 208, 120))
    elif name == "building":
        draw.rectangle([20, 16, 43, 47], (255, 244, 196, 170))
    elif name == "fence":
        draw.rectangle([56, 0, 63, 63], (120, 84, 52, 120))
    elif name == "wooden floor":
        draw.rectangle([0, 56, 63, 63], (110, 60, 24, 60))
    elif name == "flower":
        for center, petal_color in (((32, 32), (255, 255, 255, 255)), ((96, 96), (255, 150, 190, 255))):
            for angle in np.arange(5) * 2 * np.pi / 5:
                draw.circle((center[0] + 11 * np.sin(angle), center[1] - 11 * np.cos(angle)), 8, petal_color)
            draw.circle(center, 6, (255, 206, 60, 255))
    elif name == "rain":
        for shift in (0, UNIT):
            draw.line([shift + 40, shift + 8, shift + 24, shift + 56], (226, 240, 255, 170), 6)
    elif name == "snowfall":
        for center in ((28, 32), (100, 92)):
            draw.circle(center, 10, (255, 255, 255, 240))
    elif name in PATTERN_SHAPES:
        for shape, points, color in PATTERN_SHAPES[name]:
            getattr(draw, shape)(points, color)
    else:
        return None
    return _downsample_image(tile, side)


@cache
def render_detail(name: str, time: str, side: int) -> Image.Image | None:
    """Return the single-cell detail of stuff class `name`, if it has one."""
    image, draw = _create_canvas()
    if name == "sky" and time == "night":
        draw.polygon([32, 14, 37, 27, 50, 32, 37, 37, 32, 50, 27, 37, 14, 32, 27, 27], fill=(255, 244, 200, 255))
    elif name in ("sea", "river"):
        for left in (4, 31):
            draw.arc([left, 12, left + 29, 40], 20, 160, fill=(255, 255, 255, 80 if time == "night" else 150), width=6)
    elif name == "grass":
        for tip in ((16, 24), (32, 14), (48, 24)):
            draw.polygon([(25, 50), tip, (39, 50)], fill=(16, 84, 40, 110))
    elif name in ("sand", "dirt"):
        for box in ([10, 30, 32, 44], [38, 20, 52, 29]):
            draw.ellipse(box, (110, 70, 30, 60))
    else:
        return None
    return _downsample_image(image, side)


@cache
def render_sky_detail(name: str, time: str, side: int) -> Image.Image:
    image, draw = _create_canvas(3 if name == "cloud" else 2, 2)
    if name == "sun":
        draw.circle((64, 64), 62, (255, 240, 170, 90))
        draw.circle((64, 64), 46, (255, 226, 92, 255))
    elif name == "moon":
        draw.circle((64, 64), 50, (255, 246, 206, 255))
        draw.circle((90, 50), 42, (0, 0, 0, 0))
    else:
        is_large = name == "cloud"
        draw.rounded_rectangle([4, 72, 188, 120] if is_large else [4, 60, 124, 100], 24, CLOUD_COLORS[time])
        for x, y, radius in ((70, 66, 42), (124, 76, 32)) if is_large else ((50, 60, 28), (84, 66, 20)):
            draw.circle((x, y), radius, CLOUD_COLORS[time])
    return _downsample_image(image, side)
