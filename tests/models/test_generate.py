"""The bundled model, checked by colors and positions in the image."""

import numpy as np
import pytest
from PIL import Image

from scenewright import Picture, Scene, ScenewrightError, ScenewrightWarning

pytestmark = pytest.mark.filterwarnings("error::scenewright.ScenewrightWarning")

MEADOW = "- sky\n- grass: [0, 0.5, 1, 0.5]\n"


def get_mean_color(picture, left, top, right, bottom):
    """Return the mean RGB of a box in normalized coordinates."""
    width, height = picture.image.size
    box = picture.image.crop((left * width, top * height, right * width, bottom * height))
    return np.asarray(box).mean((0, 1))


def test_prompt_sets_time_of_day(storybook, load_yaml_scene):
    day, sunset, night = (
        get_mean_color(storybook.generate(text, scene=load_yaml_scene(MEADOW), seed=0), 0, 0.3, 1, 0.45)
        for text in ("in the sunshine", "at sunset", "at night")
    )
    assert day[2] > 220 > day[0]
    assert sunset[0] > 200 > sunset[2]
    assert night.mean() < 80


def test_stuff_follows_the_sketch(storybook, load_yaml_scene):
    picture = storybook.generate(
        "by day", scene=load_yaml_scene("[snow, sea: [0, 0, 1, 0.3], grass: [0, 0.7, 1, 0.3]]"), seed=0
    )
    assert get_mean_color(picture, 0, 0, 1, 0.2).argmax() == 2
    assert get_mean_color(picture, 0, 0.4, 1, 0.6).min() > 200
    assert get_mean_color(picture, 0, 0.8, 1, 1).argmax() == 1


@pytest.mark.parametrize("left", [0.07, 0.56])
def test_instance_follows_its_box_and_the_prompt(storybook, load_yaml_scene, left):
    picture = storybook.generate(
        "a red car by day", scene=load_yaml_scene(f"{MEADOW}- car: [{left}, 0.6, 0.36, 0.3]"), seed=0
    )
    red, green, _ = np.asarray(picture.image, int).transpose(2, 0, 1)
    rows, columns = np.nonzero(red - green > 100)
    assert len(rows) > 800
    assert (columns.mean() / 256, rows.mean() / 256) == pytest.approx((left + 0.18, 0.77), abs=0.07)


@pytest.mark.parametrize("seed", range(3))
def test_sampled_scene_reproduces_the_image(storybook, seed):
    picture = storybook.generate("a dog on the beach at sunset", seed=seed)
    assert set(picture.scene.shares()) == {"dog", "sand", "sea", "sky"}
    assert storybook.generate(picture.text, scene=picture.scene, seed=seed).image == picture.image


def test_partial_scene_is_completed_around_labeled_pixels(storybook, load_yaml_scene):
    sketch = load_yaml_scene("size: 256\nregions: [cat: [0.3, 0.5, 0.4, 0.4]]")
    scene = storybook.generate("a cat in the snow", scene=sketch, seed=0).scene
    is_labeled = sketch.layers.labels >= 0
    assert (scene.layers.labels[is_labeled] == sketch.layers.labels[is_labeled]).all()
    assert sum(scene.shares().values()) == pytest.approx(1)
    assert {"sky", "snow"} <= set(scene.shares())


def test_output_has_the_aspect_ratio_of_the_sketch(storybook, load_yaml_scene):
    scene = load_yaml_scene("size: 900x600\nregions: [sky, sand: [0, 0.5, 1, 0.5]]")
    picture = storybook.generate("", scene=scene, seed=0)
    assert (picture.image.size, picture.scene) == ((320, 213), scene)


def test_unknown_input_is_reported(storybook, load_yaml_scene):
    regions = "playing field: [0, 0.5, 1, 0.5], toaster: [0.4, 0.6, 0.2, 0.2], bird: [0, 0, 0.03, 0.03]"
    scene = load_yaml_scene(f"[sky, {regions}]")
    with pytest.warns(ScenewrightWarning) as records:
        picture = storybook.generate("a girafe " + "and a boat " * 15, scene=scene, seed=0, size=1100)
    messages = "\n".join(str(record.message) for record in records)
    for part in ("girafe (did you mean giraffe", "cut: ", "field (drawn as grass)", "toaster (left out)", "resampled"):
        assert part in messages
    assert "may not be drawn: bird" in messages
    assert picture.scene.shares()["grass"] > 0.4


def test_png_round_trip(storybook, tmp_path):
    picture = storybook.generate("a girl and a cat", seed=4)
    picture.save(tmp_path / "a.png")
    loaded = Picture.open(tmp_path / "a.png")
    assert loaded.image.tobytes() == picture.image.tobytes()
    assert (loaded.text, loaded.seed, loaded.model, loaded.tokens) == (
        "a girl and a cat",
        4,
        "storybook",
        picture.tokens,
    )
    assert loaded.scene == Scene.open(tmp_path / "a.png") == picture.scene
    Image.new("RGB", (8, 8)).save(tmp_path / "other.png")
    with pytest.raises(ScenewrightError, match="not made by Scenewright"):
        Picture.open(tmp_path / "other.png")


def test_upsampled_image_matches_and_is_sharper(storybook, load_yaml_scene):
    scene = load_yaml_scene(f"{MEADOW}- zebra: [0.25, 0.4, 0.5, 0.5]")
    small, large = (storybook.generate("by day", scene=scene, seed=0, size=size) for size in (256, 512))
    assert (large.image.size, large.tokens) == ((512, 512), small.tokens)
    assert np.abs(np.asarray(large.image.reduce(2), float) - np.asarray(small.image)).mean() < 3
    resampled = small.image.resize((512, 512), Image.Resampling.LANCZOS)
    gradients = [np.square(np.diff(np.asarray(image, float), axis=1)).mean() for image in (resampled, large.image)]
    assert gradients[1] > 1.1 * gradients[0]


@pytest.mark.parametrize(("clothes", "channel"), [("red", 0), ("blue", 2)])
def test_prompt_sets_clothing_color_on_any_background(storybook, load_yaml_scene, clothes, channel):
    for seed, (ground, time) in enumerate([("grass", "by day"), ("snow", "at night"), ("sand", "at sunset")]):
        scene = load_yaml_scene(f"[sky, {ground}: [0, 0.5, 1, 0.5], person: [0.25, 0.5, 0.5, 0.5]]")
        dress = get_mean_color(
            storybook.generate(f"a girl in {clothes} {time}", scene=scene, seed=seed), 0.44, 0.73, 0.5, 0.81
        )
        assert dress[channel] > np.delete(dress, channel).max() + 60
