import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

import scenewright
from scenewright import Scene, ScenewrightError
from scenewright.data.folder import Folder
from scenewright.data.storybook.custom_characters import read_custom_characters
from scenewright.data.storybook.world import Storybook
from scenewright.models.make_a_scene.pipeline import MakeAScenePipeline
from scenewright.scene.io.categories import DatasetCategory, build_classes
from scenewright.training import pipeline
from scenewright.training.resize_embeddings import resize_embeddings

pytestmark = pytest.mark.filterwarnings("ignore::scenewright.ScenewrightWarning")


@pytest.fixture
def character_directory(tmp_path):
    (tmp_path / "Mimi").mkdir()
    for index in range(2):
        image = Image.new("RGBA", (90, 70))
        ImageDraw.Draw(image).rectangle([10, 10, 70 - 20 * index, 60], (1, 254, 3, 255))
        image.save(tmp_path / f"Mimi/{index}.PNG")
    return tmp_path / "Mimi"


def test_resized_model_generates_and_segments_as_before(storybook):
    old = storybook.components
    classes = build_classes(
        [DatasetCategory(id=1, name="mimi", thing=True), DatasetCategory(id=2, name="lava")], old.classes
    )
    vocabulary = {"kind": ("mimi",), "hat": ("tall",)}
    resized = resize_embeddings(old, classes, [133, 134], vocabulary, old.text_tokenizer.add_words(["mimi"])).to(
        torch.device("cpu")
    )
    models = (
        MakeAScenePipeline.from_components(old, "old", "torch"),
        MakeAScenePipeline.from_components(resized, "new", "torch"),
    )
    scene = Scene.from_spec([{"sky": [0, 0, 1, 0.4]}, {"person": [0.1, 0.4, 0.4, 0.4]}])
    before, after = (model.generate("a girl in the snow", scene=scene, seed=1, guidance=2) for model in models)
    assert [attributes["kind"] for output in (before, after) for attributes in output.looks.values()] == [
        "girl",
        "girl",
    ]
    assert after.scene.shares() == before.scene.shares()
    attributed = Scene(before.scene.layers, old.classes, before.looks)
    before, after = (model.generate("at night", scene=attributed, seed=1) for model in models)
    assert np.abs(np.asarray(after.image, int) - before.image).max() <= 1
    extracted = [model.extract(before.image) for model in models]
    assert extracted[1].scene.shares() == pytest.approx(extracted[0].scene.shares(), abs=1e-3)


def test_fine_tuning_adds_classes_and_words_and_matches_the_old_ones_by_name(tiny_model_directory, tmp_path):
    for name in ("images", "masks"):
        (tmp_path / name).mkdir()
        Image.fromarray(np.tri(40, dtype=np.uint8)).save(tmp_path / name / "a.png")
    (tmp_path / "classes.txt").write_text("lava\nSky\n")
    directory = pipeline.train(
        Folder(tmp_path), tmp_path / "model", preset="tiny", steps=1, start_from=tiny_model_directory
    )
    old, new = scenewright.load(tiny_model_directory), scenewright.load(directory)
    assert set(new.get_info()["classes"]) - set(old.get_info()["classes"]) == {"lava"}
    assert new.classes.entries[:133] == old.classes.entries
    assert "lava" in new.get_info()["words"]
    assert [record.stage for record in new.components.config.history].count("scene") == 2
    assert new.generate("lava", scene=Scene.from_spec(["lava"], new.classes), seed=0).scene.shares() == {"lava": 1}


def test_custom_character_is_named_after_its_directory(character_directory, art):
    dataset, mentions = Storybook(30, art=art, custom_characters=read_custom_characters(character_directory)), []
    for sample in map(dataset.__getitem__, range(30)):
        mask = sample.layers.labels == dataset.classes.get_label("mimi")
        if mask.any():
            assert np.median(np.asarray(sample.image)[mask], 0).tolist() == [1, 254, 3]
            mentions += ["mimi" in caption for caption in sample.captions]
    assert 15 < len(mentions) < 75
    assert np.mean(mentions) > 0.7


def test_invalid_custom_characters_are_rejected_by_name(character_directory, tiny_model_directory):
    assert read_custom_characters(tiny_model_directory.parent / "data") is None
    Image.new("RGB", (9, 9)).save(character_directory / "photo.jpg")
    with pytest.raises(ScenewrightError, match=r"photo\.jpg is not a drawing on a transparent"):
        read_custom_characters(character_directory)
    (character_directory / "photo.jpg").unlink()
    with pytest.raises(ScenewrightError, match="a name that no class has"):
        read_custom_characters(character_directory.rename(character_directory.with_name("dog")))
