"""Training and generation agree: a transformer that has memorized a few images generates them back."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import scenewright
from scenewright import Scene
from scenewright.data.folder import Folder
from scenewright.training.pipeline import train
from scenewright.training.presets import PRESETS

CAPTIONS = ("red", "green", "blue")
GRID_SIDE, IMAGE_SIDE = 4, 64
MASK_BOX = (0, 0, 32, 32)  # first in raster order, so only the inpainting token order puts the known tokens before it


def make_image(seed):
    colors = np.random.default_rng(seed).integers(256, size=(GRID_SIDE, GRID_SIDE, 3), dtype=np.uint8)
    return Image.fromarray(colors).resize((IMAGE_SIDE, IMAGE_SIDE), Image.Resampling.NEAREST)


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    """The same for every image, so it does not identify one."""
    path = tmp_path_factory.mktemp("scene") / "scene.yaml"
    path.write_text(json.dumps({"size": str(IMAGE_SIDE), "regions": ["sky"]}))
    return Scene.open(path)


@pytest.fixture(scope="module")
def model(scene, tmp_path_factory):
    root = tmp_path_factory.mktemp("overfitting")
    for seed, caption in enumerate(CAPTIONS):
        scene.save(root / f"data/{caption}.scene.png")
        make_image(seed).save(root / f"data/{caption}.png")
        (root / f"data/{caption}.txt").write_text(caption)
    tiny = PRESETS["tiny"].model_dump(mode="json")
    architecture = tiny["architecture"] | {"grids": [[GRID_SIDE] * 2], "text_tokens": 2, "large_decoder": None}
    architecture |= {"features": {"width": 8, "box_sizes": [2]}, "sampling": {"guidance": 1, "temperature": 0}}
    recipe = {name: tiny[name] | {"steps": 1, "batch": 2, "crop": 2} for name in ("scene", "image", "extract")}
    stage = {"time_share": 1, "batch": 12, "optimiser": tiny["scene"]["optimiser"], "drop_text": 0.5, "kept": 0.6}
    recipe |= {"transformer": stage | {"steps": 250}, "guidance": stage | {"steps": 1}}
    (root / "recipe.json").write_text(json.dumps(recipe | {"architecture": architecture, "text_vocab": 64}))
    output = train(Folder(root / "data"), root / "model", preset=str(root / "recipe.json"), held_out=0)
    return scenewright.load(output, "cpu", "torch")


def test_prompt_generates_its_training_image(model, scene):
    expected = [model.extract(make_image(seed)).tokens for seed in range(len(CAPTIONS))]
    assert len(set(expected)) == len(CAPTIONS)
    assert [model.generate(caption, scene=scene, seed=0).tokens for caption in CAPTIONS] == expected


@pytest.mark.parametrize("seed", range(len(CAPTIONS)))
def test_inpainting_without_prompt_restores_masked_tokens(model, scene, seed):
    image, mask = make_image(seed), Image.new("L", (IMAGE_SIDE, IMAGE_SIDE))
    expected = model.extract(image).tokens
    image.paste("gray", MASK_BOX)
    mask.paste(255, MASK_BOX)
    damaged = replace(model.extract(image), scene=scene, looks={})
    assert damaged.tokens != expected
    assert model.edit(damaged, mask=mask, seed=0).tokens == expected
