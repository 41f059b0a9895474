"""Generates 48 images from fixed seeds, for review: half from rough sketches, and half from text alone."""

import warnings
from pathlib import Path

import scenewright
from scenewright.data.storybook.world import Storybook
from scenewright.evaluation.benchmark import build_sketch_case
from scenewright.io.image_grid import make_image_grid

UNSEEN_SEED, SHEETS, COLUMNS, ROWS = 104, 4, 4, 3

warnings.simplefilter("ignore", scenewright.ScenewrightWarning)
model, dataset = scenewright.load(), Storybook(SHEETS * COLUMNS * ROWS, UNSEEN_SEED)
images = []
for seed in range(len(dataset)):
    case = build_sketch_case("sketch", dataset[seed], dataset.classes, seed, ())
    images.append(model.generate(case.text, scene=None if seed % 2 else case.scene, seed=seed).image)
Path("out").mkdir(exist_ok=True)
for sheet in range(SHEETS):
    sheet_images = images[sheet * COLUMNS * ROWS :][: COLUMNS * ROWS]
    make_image_grid([sheet_images[column::COLUMNS] for column in range(COLUMNS)]).save(
        path := f"out/review-{sheet + 1}.png"
    )
    print(path)
