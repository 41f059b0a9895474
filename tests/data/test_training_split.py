"""The user's own split is kept. Each image has its own gray level, which identifies it."""

import json

import numpy as np
import pytest

from scenewright import ScenewrightError, ScenewrightWarning
from scenewright.data.folder import Folder
from scenewright.data.subsets import split_dataset
from scenewright.data.training_split import select_training_split
from scenewright.training.image_digests import read_training_digests
from scenewright.training.pipeline import train
from scenewright.training.trainer import Trainer

pytestmark = pytest.mark.filterwarnings("ignore:the data set has its own split")


@pytest.fixture
def write_dataset(write_files):
    """Writes the images with `levels` in each directory. The mask of an image from level 50 up is grass."""

    def write(levels, files=()):
        files = dict(files) | {"classes.txt": "sky\ngrass"}
        for directory, level in ((name, value) for name in levels for value in levels[name]):
            files[f"set/{directory}/{level}.png"] = np.full((32, 32), level)
            files[f"set/{directory}/{level}_mask.png"] = np.full((32, 32), level >= 50)
        root = write_files(files)
        return Folder(root / "set", root / "classes.txt")

    return write


def list_levels(split):
    sets = split_dataset(split.data, split.validation_size)
    return [[data[index].image.getpixel((0, 0))[0] for index in range(len(data))] for data in sets]


@pytest.mark.parametrize(("training", "validation"), [([1], [5, 6, 7]), ([1, 2, 3], [5, 6]), ([1, 2, 3, 4, 8], [5, 6])])
def test_split_directories_are_kept(write_dataset, training, validation):
    data = write_dataset({"train2017": training, "val2017": validation, "test_photos": [9]})
    with pytest.warns(ScenewrightWarning, match=f"{len(training)} train, {len(validation)} val, 1 test"):
        assert list_levels(select_training_split(data, None, None)) == [training, validation]


@pytest.mark.parametrize(
    "files",
    [
        {"set/ImageSets/Segmentation/val.txt": "2\n", "set/ImageSets/Main/val.txt": "1\n"},
        {"set/val.txt": "/home/all/2.png /home/all/2_mask.png\n/home/all/7.png"},
        {"set/list.csv": "image,mask,split\nall/2.png,all/2_mask.png,validation"},
    ],
)
def test_split_lists_are_kept(write_dataset, files):
    assert list_levels(select_training_split(write_dataset({"all": [1, 2, 3]}, files), None, None)) == [[1, 3], [2]]


@pytest.mark.parametrize("levels", [{"val": [1, 2]}, {"flasks": [1], "test_tubes": [2]}])
def test_dataset_without_a_division_is_used_whole(write_dataset, levels):
    assert list_levels(select_training_split(write_dataset(levels), None, None)) == [[1, 2], []]


def test_held_out_takes_training_images_only(write_dataset):
    data = write_dataset({"train": [1, 2, 3], "val": [5]})
    split = select_training_split(data, None, 1)
    assert list_levels(split) == [[2, 3], [1]]
    assert split.training_digests.tolist() == data.read_image_digests()[1:3].tolist()


def test_validation_dataset_inside_the_training_directory_is_not_trained_on(write_dataset, tmp_path):
    data = write_dataset({"a": [1, 2], "b": [50]})
    with pytest.warns(ScenewrightWarning, match="1 training images are in the validation set"):
        split = select_training_split(data, Folder(tmp_path / "set/b", tmp_path / "classes.txt"), None)
    assert list_levels(split) == [[1, 2], [50]]
    assert split.data.statistics.labels == (data.classes.get_label("sky"),)
    assert not split_dataset(split.data, 1)[1][0].layers.count_class_pixels()  # the model has no grass
    for held_out, message in ((None, "all 3 training images"), (1, "not both")):
        with pytest.raises(ScenewrightError, match=message):
            select_training_split(data, data, held_out)


@pytest.fixture
def start_run(tmp_path, monkeypatch):
    """Trains until the first stage starts, and returns the levels of its two sets."""

    class Interrupt(Exception):
        pass

    def interrupt(self, name, task, stage, budget, validation):
        raise Interrupt([[s.image.getpixel((0, 0))[0] for s in data] for data in (task.data, validation)])

    def start(data, **options):
        with pytest.raises(Interrupt) as interruption:
            train(data, tmp_path / "model", preset="tiny", **options)
        return interruption.value.args[0]

    monkeypatch.setattr(Trainer, "run_stage", interrupt)
    return start


def test_digests_are_recorded_before_the_first_step(write_dataset, start_run, tmp_path):
    data = write_dataset({"train": [1, 2], "val": [5]})
    assert start_run(data) == start_run(data) == [[1, 2], [5]]
    assert read_training_digests(tmp_path / "model").tolist() == sorted(data.read_image_digests()[:2])
    with pytest.raises(ScenewrightError, match="other mirroring"):
        start_run(Folder(tmp_path / "set", tmp_path / "classes.txt", mirror=False))


def test_run_of_an_earlier_release_resumes_on_all_images(write_dataset, start_run, tmp_path):
    assert start_run(write_dataset({"a": [1, 2], "b": [5]}), held_out=1) == [[2, 5], [1]]
    record = json.loads((path := tmp_path / "model/training/run.json").read_text())
    path.write_text(json.dumps({key: value for key, value in record.items() if key != "validation images"}))
    (tmp_path / "set/a").rename(tmp_path / "set/train")
    (tmp_path / "set/b").rename(tmp_path / "set/val")
    assert start_run(Folder(tmp_path / "set", tmp_path / "classes.txt"), held_out=1) == [[2, 5], [1]]
