"""Opens files as each format version first wrote them. Never regenerate them: a new version gets a new directory."""

import gzip
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

import scenewright
from scenewright import Picture, Scene
from scenewright.autoencoder.shapes_dataset import SHAPE_NAMES, shape_pairs
from scenewright.evaluation.preference_study import PreferenceStudy
from scenewright.evaluation.segmentation_probe import SegmentationProbe
from scenewright.networks.preprocessing import tensor_to_images
from scenewright.story.page_resolution import resolve_pages
from scenewright.story.schema import read_story
from scenewright.training.pipeline import train


@pytest.fixture
def stored_directory(tmp_path):
    return shutil.copytree(Path(__file__).parent / "stored/1", tmp_path / "stored")


def test_version_1_scene_and_image_open(stored_directory, storybook):
    scene, picture = Scene.open(stored_directory / "scene.png"), Picture.open(stored_directory / "picture.png")
    assert (scene.size, scene.shares()["grass"], [*scene.looks.values()]) == ((64, 48), 0.25, [{"colour": "white"}])
    assert (picture.text, picture.seed, picture.model, picture.scene) == ("a dog at night", 7, "storybook", scene)
    assert np.shape(picture.tokens) == (14, 20)
    assert "snow" in storybook.edit(picture, scene=scene.replace("grass", "snow"), seed=0).scene.shares()


def test_version_1_story_resolves(stored_directory, storybook):
    pages = resolve_pages(read_story(stored_directory / "story.yaml"), stored_directory / "story.yaml", storybook)
    assert [set(page.scene.shares()) for page in pages] == [{"sky", "grass", "dog"}, {"sky", "snow", "dog"}]


def test_version_1_model_generates(stored_directory):
    model = scenewright.load(stored_directory / "model", "cpu", "torch")
    assert model.get_info()["classes"] == sorted(["backdrop", *SHAPE_NAMES])
    assert model.generate("star", seed=0, size=512).image.size == (512, 512)


def test_interrupted_run_resumes_to_the_stored_autoencoder(stored_directory):
    train(shape_pairs(18), stored_directory / "run", preset=str(stored_directory / "recipe.json"), steps=4)
    resumed, finished = (scenewright.load(stored_directory / name, "cpu") for name in ("run", "auto-encoder"))
    images = [np.asarray(model.decode(model.latent(0), "star"), float) for model in (resumed, finished)]
    assert np.abs(images[0] - images[1]).max() <= 2 < images[0].std()


def test_version_1_votes_are_counted(stored_directory):
    study = PreferenceStudy(*(stored_directory / "study" / name for name in ("first", "second", "votes.sqlite")))
    result = study.compute_results()["quality"]
    assert (result.votes, result.share) == (1, 1)


def test_version_1_probe_opens(stored_directory):
    (stored_directory / "judge").write_bytes(gzip.decompress((stored_directory / "judge.safetensors.gz").read_bytes()))
    probe = SegmentationProbe.open(stored_directory / "judge", SimpleNamespace(name="stand-in"))
    assert probe.config.attribute_vocabulary == {"time": ("day", "night")}
    assert all((weight == 0.5).all() for weight in probe.network.parameters())


def test_version_2_model_with_conv_tokenizer_int8_weights_and_synonyms():
    """`decoded.png` was decoded with the float32 weights, before they were saved."""
    directory = Path(__file__).parent / "stored/2"
    model = scenewright.load(directory / "model", "cpu", "torch")
    (decoded,) = tensor_to_images(model.image_tokenizer.decode(17 * torch.arange(4).view(1, 2, 2)))
    expected = np.asarray(Image.open(directory / "decoded.png"), float)
    assert np.abs(decoded - expected).max() <= 1 < expected.std()
    assert np.array_equal(model.encode_prompt("lawn"), model.encode_prompt("grass"))
