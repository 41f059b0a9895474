"""Measures whether prompts set the landscape model's light, and saves images for review in out/."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml
from PIL import Image

import scenewright
from scenewright import Scene
from scenewright.io.image_grid import make_image_grid
from scenewright.scene.layers import Array

SKETCHES_FILE = Path(__file__).parents[1] / "examples/landscapes.yaml"
REVIEW_SIZES = [(256, 256)] * 20 + [(320, 224)] * 20 + [(224, 320)] * 8
SHEET_COLUMN_COUNT, SHEET_IMAGE_COUNT = 4, 12


class ColorStatistics(NamedTuple):
    """Means from 0 to 1. A warm pixel has a saturated hue from pink to yellow."""

    luma: float
    chroma: float
    warm_sky_fraction: float
    warm_ground_fraction: float


# The thresholds lie between the means of real photos with and without that caption.
CONDITIONS: dict[str, Callable[[ColorStatistics], bool]] = {
    "on a sunny day": lambda colors: colors.luma > 0.35 and colors.warm_sky_fraction < 0.05,
    "at sunset": lambda colors: colors.warm_sky_fraction > 0.1,
    "at night": lambda colors: colors.luma < 0.25,
    "in the fog": lambda colors: colors.luma > 0.3 and colors.chroma < 0.15,
    "in autumn": lambda colors: colors.warm_ground_fraction > 0.3,
}


def compute_color_statistics(image: Image.Image, is_sky: Array) -> ColorStatistics:
    """Without any sky, the whole image counts as sky too."""
    hue, saturation, value = np.moveaxis(np.asarray(image.convert("HSV")) / 255, -1, 0)
    is_warm = ((hue < 50 / 360) | (hue > 320 / 360)) & (saturation > 0.25) & (value > 0.25)
    luma, sky = np.asarray(image.convert("L")).mean() / 255, is_warm[is_sky] if is_sky.any() else is_warm
    return ColorStatistics(luma, (saturation * value).mean(), sky.mean(), is_warm[~is_sky].mean())


def build_scene(sketch: dict[str, Any], size: tuple[int, int] = (256, 256)) -> Scene:
    return Scene.from_spec({"size": list(size), "regions": sketch["scene"]})


def benchmark_landscape() -> Iterator[tuple[str, str]]:
    """The landscape model on 20 sketches"""
    model, sketches = scenewright.load("landscape"), yaml.safe_load(SKETCHES_FILE.read_text("utf-8"))
    Path("out").mkdir(exist_ok=True)
    scenes, columns = [*map(build_scene, sketches)], []
    sky_masks = [scene.layers.labels == scene.classes.get_label("sky") for scene in scenes]
    for condition, is_shown in CONDITIONS.items():
        prompts = [f"{sketch['subject']} {condition}" for sketch in sketches]
        images = [x.image for x in model.generate_batch(prompts, scenes=scenes, seeds=range(len(scenes)))]
        columns.append(images)
        count = sum(map(is_shown, map(compute_color_statistics, images, sky_masks, strict=True)))
        yield f'Shows "{condition}"', f"{count} of {len(images)}"
    make_image_grid(columns).save("out/landscape-conditions.png")

    cases = [(sketches[index % len(sketches)], size) for index, size in enumerate(REVIEW_SIZES)]
    prompts, scenes = [f"{x['subject']} {x['light']}" for x, _ in cases], [build_scene(*case) for case in cases]
    images = [x.image for x in model.generate_batch(prompts, scenes=scenes, seeds=range(len(cases)))]
    for start in range(0, len(images), SHEET_IMAGE_COUNT):
        sheet = images[start : start + SHEET_IMAGE_COUNT]
        grid = make_image_grid([sheet[column::SHEET_COLUMN_COUNT] for column in range(SHEET_COLUMN_COUNT)])
        grid.save(f"out/landscape-{start // SHEET_IMAGE_COUNT + 1}.png")
    yield "Images for review", f"{len(images)}, in out/"
