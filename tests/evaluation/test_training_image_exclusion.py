"""`evaluate` never tests on training images. Each image has its own gray level, which identifies it."""

import shutil

import pytest
from PIL import Image

import scenewright
from scenewright import ScenewrightError, ScenewrightWarning
from scenewright.data.folder import Folder
from scenewright.evaluation import scene_models
from scenewright.evaluation.evaluate import evaluate, find_training_samples
from scenewright.training.pipeline import train

VALIDATION_LEVELS, TRAINING_LEVELS = [0, 30], [10, 20, 40, 50]


def write_dataset(directory, levels):
    for name in ("images", "masks"):
        (directory / name).mkdir(parents=True)
    (directory / "classes.txt").write_text("sky\ngrass\n")
    for index, level in enumerate(levels):
        Image.new("L", (32, 32), level).save(directory / f"images/{index}.png")
        Image.new("L", (32, 32), 1).save(directory / f"masks/{index}.png")
    return Folder(directory)


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    root = tmp_path_factory.mktemp("levels")
    return train(write_dataset(root / "data", range(0, 60, 10)), root / "model", preset="tiny", steps=1, held_out=2)


@pytest.fixture
def select_levels(tmp_path, monkeypatch):
    """Returns the levels of the test images, and of those that are searched for copies."""

    def list_levels(model, data, count, options):
        levels = [data[index].image.getpixel((0, 0))[0] for index in range(len(data))]
        return levels[:count], [levels[index] for index in options.training_indices]

    def select(directory, levels):
        data = write_dataset(tmp_path / "data", levels)
        return evaluate(scenewright.load(directory), data)

    monkeypatch.setattr(scene_models, "evaluate_make_a_scene", list_levels)
    return select


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        ([0, 10, 20, 30, 40, 50], (VALIDATION_LEVELS, TRAINING_LEVELS)),
        ([0, 10, 20, 30, 40, 50, 99], ([0, 30, 99], TRAINING_LEVELS)),
        ([50, 30, 10, 0], ([30, 0], [50, 10])),
        ([1, 2, 3, 4, 5, 6], ([1, 2, 3, 4, 5, 6], [])),
    ],
    ids=["unchanged", "image added", "renamed subset", "other dataset of equal size"],
)
def test_training_images_are_excluded(model_directory, select_levels, levels, expected):
    assert select_levels(model_directory, levels) == expected


def test_dataset_of_only_training_images_is_rejected(model_directory, select_levels):
    with pytest.raises(ScenewrightError, match="trained on 4 of these 4 images"):
        select_levels(model_directory, TRAINING_LEVELS)


def test_training_images_of_the_base_model_are_excluded(model_directory, select_levels, tmp_path):
    data = write_dataset(tmp_path / "new", [60, 70])
    tuned = train(data, tmp_path / "tuned", preset="tiny", steps=1, start_from=model_directory, stages=["extract"])
    assert select_levels(tuned, [10, 60, 98, 99]) == ([98, 99], [10, 60])


def test_without_digests_the_training_set_is_recognized_by_size(model_directory, select_levels, tmp_path):
    copy = shutil.copytree(model_directory, tmp_path / "copy", ignore=shutil.ignore_patterns("training"))
    assert select_levels(copy, range(0, 60, 10)) == (VALIDATION_LEVELS, TRAINING_LEVELS)


def test_without_digests_the_datasets_own_training_split_is_excluded(model_directory, tmp_path):
    copy = shutil.copytree(model_directory, tmp_path / "copy", ignore=shutil.ignore_patterns("training"))
    write_dataset(tmp_path / "data/train", TRAINING_LEVELS)
    write_dataset(tmp_path / "data/val", VALIDATION_LEVELS)
    is_training = find_training_samples(scenewright.load(copy, engine="torch"), Folder(tmp_path / "data"))
    assert is_training.tolist() == [True] * 4 + [False] * 2


def test_without_digests_another_dataset_warns(model_directory, select_levels, tmp_path):
    copy = shutil.copytree(model_directory, tmp_path / "copy", ignore=shutil.ignore_patterns("training"))
    with pytest.warns(ScenewrightWarning, match="no record of the images"):
        select_levels(copy, range(0, 70, 10))
