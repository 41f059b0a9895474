"""Seeded outputs that a refactoring must not change, compared with those in `expected.json`.

Everything runs in float32 and is compared with a tolerance, so the values hold on any CPU. After an intended change,
run these tests with UPDATE_EXPECTED=1 and review the diff.
"""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import torch
from accelerate.state import AcceleratorState
from PIL import Image

import scenewright
from scenewright import Scene
from scenewright.autoencoder.shapes_dataset import shape_pairs
from scenewright.data.storybook.world import Storybook
from scenewright.training.pipeline import train
from scenewright.training.presets import PRESETS

pytestmark = pytest.mark.filterwarnings("ignore::scenewright.ScenewrightWarning")

EXPECTED_PATH = Path(__file__).with_name("expected.json")
STORED_DIRECTORY = Path(__file__).parents[1] / "stored/1"
SCENE = ["sky", {"grass": [0, 0.6, 1, 0.4]}, {"dog": [0.3, 0.5, 0.4, 0.4]}]
GRID = {"size": 4, "channels": 3, "samples": 2}
BOX_FEATURES = {
    "tiny": {"decoder_box_width": 32},
    "tiny drawings": {"drawings": {"transformer": GRID, "decoder": GRID}},
}


def load_expected(key, actual):
    values = json.loads(EXPECTED_PATH.read_text())
    if os.environ.get("UPDATE_EXPECTED"):
        values[key] = json.loads(json.dumps(actual))
        lines = [f"{json.dumps(name)}: {json.dumps(value, separators=(',', ':'))}" for name, value in values.items()]
        EXPECTED_PATH.write_text("{\n" + ",\n".join(sorted(lines)) + "\n}\n")
    return values[key]


def open_scene(regions, directory):
    (directory / "scene.yaml").write_text(json.dumps(regions))
    return Scene.open(directory / "scene.yaml")


def assert_image_matches(key, result):
    """Rounding can flip a near-tie between two tokens, whereas another seed changes most of them."""
    tokens = np.ravel(result.tokens).tolist()
    pixels = np.ravel(result.image.resize((8, 8), Image.Resampling.BOX)).tolist()
    expected = load_expected(key, {"tokens": tokens, "pixels": pixels})
    assert np.not_equal(tokens, expected["tokens"]).sum() <= 0.02 * len(tokens)
    assert pixels == pytest.approx(expected["pixels"], abs=2)


def describe_parameter_groups(checkpoint_path):
    """For each optimizer, each group's learning rate ratio and its parameters' shapes, in the checkpoint's order."""
    optimizers = torch.load(checkpoint_path)["optimisers"]
    base_rate = optimizers[0]["param_groups"][0]["lr"]
    descriptions = []
    for optimizer in optimizers:
        states = optimizer["state"]
        shapes = {index: state.get("exp_avg", state.get("momentum")).shape for index, state in states.items()}
        for group in optimizer["param_groups"]:
            sizes = " ".join("x".join(map(str, shapes.get(index, "?"))) for index in group["params"])
            descriptions.append(f"lr x{group['lr'] / base_rate:.3g}, decay {group['weight_decay']}: {sizes}")
    return descriptions


def assert_run_matches(key, model_directory):
    records = [json.loads(line) for line in (model_directory / "training/log.jsonl").read_text().splitlines()]
    losses = {f"{record['stage']} {name}": record[name] for record in records for name in ("loss", "held_out")}
    assert losses == pytest.approx(load_expected(f"{key} losses", losses), rel=2e-3)
    checkpoints = model_directory / "training/checkpoints"
    groups = {record["stage"]: describe_parameter_groups(checkpoints / f"{record['stage']}.pt") for record in records}
    assert groups == load_expected(f"{key} parameter groups", groups)


@pytest.fixture
def float32(monkeypatch):
    if torch.accelerator.is_available():
        pytest.skip("the expected losses are those of a CPU")
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    monkeypatch.setattr(AcceleratorState, "_shared_state", {})  # accelerate keeps one precision for a process


@pytest.fixture(scope="module")
def model():
    return scenewright.load("storybook", "cpu", "torch")


def test_storybook_fingerprint(model):
    assert model.fingerprint == load_expected("storybook fingerprint", model.fingerprint)


def test_storybook_generates_from_prompt(model):
    assert_image_matches("storybook prompt", model.generate("a girl and a horse by a river, cloudy", seed=1))


def test_storybook_generates_from_partial_scene_at_double_size(model, tmp_path):
    scene = open_scene(SCENE[1:], tmp_path)
    result = model.generate("a dog and a kite at night", scene=scene, seed=2, size=512)
    assert_image_matches("storybook partial scene", result)


def test_storybook_generates_from_scene_and_edits(model, tmp_path):
    result = model.generate("a dog on a cloudy day", scene=open_scene(SCENE, tmp_path), seed=3)
    assert_image_matches("storybook scene", result)
    edited_scene = result.scene.add("kite", (0.1, 0.05, 0.3, 0.3))
    assert_image_matches("storybook edit", model.edit(result, scene=edited_scene, seed=4))


def test_shapes_generates_and_edits(shapes):
    assert_image_matches("shapes", result := shapes.generate("star", seed=4))
    assert_image_matches("shapes edit", shapes.edit(result, text="hexagon"))


def test_stored_model_generates():
    model = scenewright.load(STORED_DIRECTORY / "model", "cpu", "torch")
    assert_image_matches("stored model", model.generate("star", seed=0))


@pytest.mark.parametrize("name", BOX_FEATURES)
def test_every_make_a_scene_stage_trains(art, tmp_path, float32, name):
    fields = PRESETS["tiny"].model_dump(mode="json")
    architecture = fields["architecture"]
    architecture["director"] = architecture["transformer"]
    architecture["features"] |= BOX_FEATURES[name]
    (tmp_path / "recipe.json").write_text(json.dumps(fields))
    output = train(Storybook(8, art=art), tmp_path / "model", preset=str(tmp_path / "recipe.json"), steps=3)
    assert_run_matches(name, output)
    recipe = json.loads((output / "training/run.json").read_text())["recipe"]
    assert recipe == load_expected(f"{name} recipe", recipe)


@pytest.mark.parametrize("preset", ["shapes", "swaps"])
def test_autoencoder_trains(preset, tmp_path, float32):
    assert_run_matches(f"{preset} preset", train(shape_pairs(18), tmp_path / "model", preset=preset, steps=3))
