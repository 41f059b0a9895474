"""Adapts the assets, and draws the objects that have none."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from scenewright.data.storybook.catalog import COLORS, GRAY

LUMA = np.array([0.3, 0.59, 0.11], np.float32)
SIDE = 256  # pixels, as the assets have
WOOD, DARK_WOOD, GOLD, STEEL, IRON = "#c98d52", "#96603a", "#fcd034", "#e4e6ee", "#4a485a"
RAINBOW = ("#ee4048", "#fa9030", "#fcd838", "#48c060", "#3c88ec", "#9654d0", "#00000000")

Primitive = tuple[
    str, Sequence[float], str
]  # an `ImageDraw` method, its points as percentages of the side, and a color
DRAWINGS: dict[str, list[Primitive]] = {
    "table": [
        *(("rectangle", [x, 50, x + 8, 96], DARK_WOOD) for x in (10, 82)),
        ("rectangle", [8, 48, 92, 58], DARK_WOOD),
        ("rectangle", [0, 40, 100, 50], WOOD),
    ],
    "stove": [
        ("rectangle", [12, 14, 88, 98], STEEL),
        ("rectangle", [8, 10, 92, 18], IRON),
        *(("rectangle", [x, 4, x + 22, 10], "#e43a42") for x in (20, 58)),
        *(("ellipse", [x, 24, x + 9, 33], IRON) for x in (20, 37, 54, 71)),
        ("rectangle", [20, 42, 80, 90], IRON),
        ("rectangle", [27, 54, 73, 83], "#fab050"),
    ],
    "blackboard": [
        ("rectangle", [0, 18, 100, 82], WOOD),
        ("rectangle", [4, 22, 96, 78], "#2c5a48"),
        ("polygon", [14, 64, 26, 36, 38, 64], "#ffffff"),
        ("ellipse", [42, 38, 64, 62], GOLD),
        ("rectangle", [70, 40, 88, 62], "#fa8ec0"),
    ],
    "treasure chest": [
        ("ellipse", [4, 20, 96, 76], WOOD),
        ("rectangle", [4, 50, 96, 92], DARK_WOOD),
        *(("rectangle", [x, 27, x + 8, 92], GOLD) for x in (18, 74)),
        ("rectangle", [4, 47, 96, 53], GOLD),
        ("rectangle", [42, 44, 58, 66], GOLD),
        ("ellipse", [47, 52, 53, 60], IRON),
    ],
    "bridge": [
        ("ellipse", [-12, 46, 112, 130], "#b4aab0"),
        ("ellipse", [22, 62, 78, 124], "#00000000"),
        *(
            ("rectangle", [x, y - 14, x + 3, y], DARK_WOOD)
            for x, y in ((8, 59), (28, 50), (48, 48), (69, 50), (89, 59))
        ),
        ("polygon", [6, 44, 29, 34, 50, 32, 71, 34, 94, 44, 94, 48, 71, 38, 50, 36, 29, 38, 6, 48], WOOD),
        ("rectangle", [0, 88, 100, 100], "#00000000"),
    ],
    "rainbow": [
        *(("ellipse", [4 * i, 4 * i, 100 - 4 * i, 100 - 4 * i], color) for i, color in enumerate(RAINBOW)),
        ("rectangle", [0, 48, 100, 100], "#00000000"),
    ],
}


def prepare_artwork(assets: dict[str, Image.Image]) -> dict[str, Image.Image]:
    """Return each kind's RGBA image, facing left. A person has none."""
    artwork = assets | {kind: _draw_primitives(primitives) for kind, primitives in DRAWINGS.items()}
    artwork |= {kind: _remove_water(assets[kind]) for kind in ("boat", "canoe", "speedboat")}
    artwork |= {kind: ImageOps.mirror(assets[kind]) for kind in ("rocket", "snake", "airplane")}
    artwork["airplane"] = artwork["airplane"].rotate(25, Image.Resampling.BICUBIC, expand=True)  # it climbs steeply
    artwork["crocodile"] = assets["crocodile"].rotate(-90)
    artwork["lion"] = _compose_lion(assets["lion"], assets["dog"])
    artwork["unicorn"] = _compose_unicorn(assets["horse"])
    artwork["stick house"] = _add_courses(recolor(assets["hut"], (35, 40), "brown"), 14, "#3c241470")
    artwork["brick house"] = _add_courses(recolor(assets["house"], (20, 40), "red"), 20, "#ffe4d090")
    return artwork


def recolor(image: Image.Image, hues: tuple[int, int], color: str) -> Image.Image:
    """Recolor the pixels within `hues`, preserving shading. Eyes, wheels and windows lie outside that range."""
    rgba = np.asarray(image, np.float32)
    hue, saturation, value = np.moveaxis(np.asarray(image.convert("RGB").convert("HSV"), np.float32) / 255, -1, 0)
    if hues == GRAY:
        weight = np.interp(saturation, (0.3, 0.42), (1, 0)) * np.interp(value, (0.3, 0.45), (0, 1))
    else:
        hue_distance = abs((hue * 360 - hues[0] + 180) % 360 - 180)
        weight = np.interp(hue_distance - hues[1], (0, 12), (1, 0)) * np.interp(saturation, (0.1, 0.22), (0, 1))
        weight *= np.interp(value, (0.25, 0.38), (0, 1))
    luma = rgba[..., :3] @ LUMA
    shade = (luma / np.average(luma, weights=weight * rgba[..., 3] + 1e-6))[..., None] ** 0.8
    target = np.array(COLORS[color], np.float32)
    recolored = target * np.minimum(shade, 1) + (255 - target) * (shade - 1).clip(0, 1)
    mixed = rgba[..., :3] + weight[..., None] * (recolored - rgba[..., :3])
    return Image.fromarray(np.dstack([mixed, rgba[..., 3]]).round().astype(np.uint8))


def _compose_lion(head: Image.Image, dog: Image.Image) -> Image.Image:
    """The lion asset is only a head, so composite it onto the dog's body."""
    side = dog.width
    lion = Image.new("RGBA", (side * 9 // 8, side))
    lion.alpha_composite(dog, (side // 8, 0))
    lion.alpha_composite(head.resize((side * 5 // 8,) * 2, Image.Resampling.LANCZOS), (0, side // 16))
    return lion


def _remove_water(boat: Image.Image) -> Image.Image:
    """Make the block of water under the boat transparent."""
    rgba = np.array(boat)
    bottom = rgba[boat.height * 3 // 4 :]
    bottom[..., 3] = bottom[..., 3] * np.interp(bottom[..., 2].astype(int) - bottom[..., 0], (-60, 0), (1, 0))
    return Image.fromarray(rgba)


def _draw_primitives(primitives: list[Primitive]) -> Image.Image:
    """Draw at twice the size, for antialiasing."""
    image = Image.new("RGBA", (2 * SIDE, 2 * SIDE))
    for shape, points, color in primitives:
        getattr(ImageDraw.Draw(image), shape)([value * image.width / 100 for value in points], color)
    return image.reduce(2)


def _compose_unicorn(horse: Image.Image) -> Image.Image:
    """The unicorn asset is only a head, so give a white horse a violet mane and a horn."""
    rgba = np.array(recolor(horse, (5, 45), "white"))
    is_mane = (rgba[..., :3].max(-1) < 110) & (np.arange(horse.width) > 0.3 * horse.width)
    rgba[is_mane, :3] = COLORS["purple"]
    unicorn = _draw_primitives([("polygon", [16, 19, 23, 14, 2, 0], GOLD)]).resize(horse.size)
    unicorn.alpha_composite(Image.fromarray(rgba))
    return unicorn


def _add_courses(house: Image.Image, spacing: int, color: str) -> Image.Image:
    """Overlay horizontal lines, as of logs or mortar."""
    lines = Image.new("RGBA", house.size)
    for y in range(0, house.height, spacing):
        ImageDraw.Draw(lines).line([0, y, house.width, y], color, 4)
    result = Image.alpha_composite(house, lines)
    result.putalpha(house.getchannel("A"))
    return result
