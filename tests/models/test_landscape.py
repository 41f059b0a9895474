"""The bundled landscape model."""

import warnings
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import scenewright
from scenewright import Scene, ScenewrightError, ScenewrightWarning
from scenewright.models.mask_synthesis import generate_from_masks
from scenewright.models.synthetic import generate_set
from scenewright.training.resize_embeddings import resize_embeddings

LAKE_SKETCH = Path(__file__).parents[2] / "examples/lake.png"


@pytest.fixture(scope="module")
def model():
    return scenewright.load("landscape", "cpu")


@pytest.mark.parametrize("size", [(256, 256), (320, 224), (224, 320)])
def test_image_follows_the_sketched_skyline(model, size):
    scene = Scene.from_spec({"size": list(size), "regions": ["sky", {"tree": [[0, 0.2], [1, 0.8], [1, 1], [0, 1]]}]})
    image = model.generate("a forest on a sunny day", scene=scene, seed=0).image
    luma, is_sky = np.asarray(image.convert("L")), scene.layers.labels == scene.classes.get_label("sky")
    assert image.size == size
    assert luma[is_sky].mean() > luma[~is_sky].mean() + 30


def measure_skyline_deviation(image):
    """Return the standard deviation, in pixels, of the height of a skyline in the middle of `image`."""
    red, _, blue = np.moveaxis(np.asarray(image.convert("RGB"), float)[108:148], -1, 0)
    return (blue + red > np.mean((blue + red)[[0, -1]])).sum(0).std()


def test_a_level_line_of_trees_is_drawn_ragged(model):
    scene = Scene.from_spec({"size": "256", "regions": ["sky", {"tree": [0, 0.5, 1, 0.5]}]})
    picture = model.generate("a forest on a sunny day", scene=scene, seed=0)
    assert 2 < measure_skyline_deviation(picture.image) < 8
    assert picture.scene == scene


def test_images_for_masks_keep_a_level_line_of_trees_level(model, tmp_path):
    (tmp_path / "masks").mkdir()
    (tmp_path / "classes.txt").write_text("sky\ntree\n")
    Image.fromarray(np.repeat(np.uint8([0, 1]), 128 * 256).reshape(256, 256)).save(tmp_path / "masks/a.png")
    output = generate_from_masks(model, tmp_path / "masks", tmp_path / "out", prompts=["a forest on a sunny day"])
    assert measure_skyline_deviation(Image.open(output / "images/a.png")) < 2


def test_labeled_set_is_generated_without_outline_roughening(model, tmp_path):
    prompt = "mountains under a blue sky"
    image = Image.open(generate_set(model, [prompt], tmp_path) / "images/00000000.png")
    exact, roughened = (x.generate(prompt, seed=0).image for x in (model.disable_outline_roughening(), model))
    assert image.tobytes() == exact.tobytes() != roughened.tobytes()


def test_new_classes_turn_off_outline_roughening(model):
    components, dog = model.components, model.classes.get_label("dog")
    same, extended = (
        resize_embeddings(components, model.classes, labels, {}, components.text_tokenizer) for labels in ([], [dog])
    )
    assert same.config.outline_roughness == model.config.outline_roughness != {}
    assert extended.config.outline_roughness == {}


def test_prompt_sets_the_light(model):
    def compute_mean_luma(prompt):
        pictures = model.generate_many(prompt, 3, scene=Scene.open(LAKE_SKETCH), seed=0)
        return np.mean([np.asarray(picture.image.convert("L")) for picture in pictures])

    assert compute_mean_luma("a lake at night") < compute_mean_luma("a lake on a sunny day") - 30


def test_synonyms_give_the_same_image_without_a_warning(model):
    with warnings.catch_warnings(action="error", category=ScenewrightWarning):
        first, second = (model.generate(text, seed=0) for text in ("a loch at sundown", "a lake at sunset"))
    assert first.tokens == second.tokens


def test_unknown_object_is_named_and_not_drawn(model):
    scene = Scene.from_spec(["sky", {"grass": [0, 0.5, 1, 0.5]}, {"dog": [0.3, 0.5, 0.3, 0.3]}])
    with pytest.warns(ScenewrightWarning, match="dog"):
        assert "dog" not in model.generate("a meadow", scene=scene, seed=0).scene.shares()
    with pytest.raises(ScenewrightError, match="--model storybook"):
        model.generate("a dog")


def test_partial_sketch_is_completed_around_the_painted_pixels(model):
    sketch = Scene.from_spec({"size": "256", "regions": [{"sea": [0, 0.6, 1, 0.4]}]})
    completed = model.plan("the sea at sunset", scene=sketch, seed=0)
    assert sum(completed.shares().values()) == pytest.approx(1)
    assert "sky" in completed.shares()
    assert (completed.layers.labels[160:] == completed.classes.get_label("sea")).all()


def test_local_edit_of_an_imported_image_keeps_distant_pixels(model):
    scene = Scene.from_spec(["sky", {"grass": [0, 0.6, 1, 0.4]}])
    imported = model.extract(model.generate("a meadow on a sunny day", scene=scene, seed=0).image)
    edited = model.edit(imported, scene=imported.scene.add("sea", (0, 0.8, 1, 0.2)), seed=0)
    is_changed = (np.asarray(edited.image) != np.asarray(imported.image)).any(-1)
    assert is_changed[208:].mean() > 0.5
    assert not is_changed[:160].any()


@pytest.mark.parametrize("size", [256, 700])
def test_replacing_a_class_in_an_imported_image_keeps_every_other_pixel(model, size):
    scene = Scene.from_spec(["sky", {"grass": [[0, 0.4], [1, 0.7], [1, 1], [0, 1]]}])
    imported = model.extract(model.generate("a meadow on a sunny day", scene=scene, seed=0).image.resize((size, size)))
    edited = model.edit(imported, scene=imported.scene.replace("grass", "sea"), seed=0)
    is_changed = (np.asarray(edited.image) != np.asarray(imported.image)).any(-1)
    is_grass = imported.scene.layers.resize(size, size).labels == model.classes.get_label("grass")
    assert is_changed[is_grass].mean() > 0.9
    assert not is_changed[~is_grass].any()
