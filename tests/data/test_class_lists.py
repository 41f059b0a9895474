"""From a dataset's class list to its classes and their kinds."""

import numpy as np
import pytest

from scenewright import Scene, ScenewrightError, ScenewrightWarning
from scenewright.data.folder import Folder
from scenewright.data.transforms import random_resized_crop

COCO_STUFF_LIST = "0: unlabeled\n1: dog\n2: cat\n3: sky\n4: grass\n"


@pytest.fixture
def open_dataset(write_files):
    """The mask has one vertical stripe for each of `values`."""

    def open_with_list(class_list, values, name="classes.txt"):
        mask = np.tile(np.repeat(values, 40 // len(values)), (20, 1))
        return Folder(write_files({"a.jpg": None, "masks/a.png": mask, name: class_list}))

    return open_with_list


def get_stripe_names(data, count):
    labels = data[0].layers.labels[0, :: 40 // count]
    return [data.classes[label].name if label >= 0 else None for label in labels]


@pytest.mark.parametrize(("first_name", "expected"), [("background", "background"), ("void", None)])
def test_background_beside_stuff_is_a_class(open_dataset, first_name, expected):
    assert get_stripe_names(open_dataset(f"0 {first_name}\n255 polyp", [0, 255]), 2) == [expected, "polyp"]


def test_known_stuff_names_are_stuff_among_things(open_dataset):
    data = open_dataset("dog\ncar\nbus\nsky-other\nvegetation\nclouds\nroad\nrider", [4, 4, 4, 3, 3, 5, 0, 7])
    assert [entry.name for entry in data.classes.entries if entry.thing] == ["dog", "car", "bus", "rider"]
    assert data[0].captions[0] == "a dog, a rider, vegetation, sky and clouds"


def test_list_that_is_one_id_above_its_masks_is_rejected(open_dataset):
    with pytest.raises(ScenewrightError, match="may be one too high"):
        open_dataset(COCO_STUFF_LIST, [0, 2, 3, 255])
    assert get_stripe_names(open_dataset(COCO_STUFF_LIST + "255: unlabeled", [0, 2, 3, 255]), 4)[1:3] == ["cat", "sky"]
    assert get_stripe_names(open_dataset(COCO_STUFF_LIST, [0, 2, 4, 255]), 4) == [None, "cat", "grass", None]


def test_masks_without_any_class_are_rejected(open_dataset):
    with pytest.raises(ScenewrightError, match="give no pixel a class"):
        open_dataset("background\npolyp", [0])


@pytest.mark.parametrize(
    ("names", "is_mirrored"), [("l_eye\nr_eye", False), ("LeftLung\nRightLung", False), ("lung\nheart", True)]
)
def test_classes_with_a_side_are_not_mirrored(open_dataset, names, is_mirrored):
    sample = open_dataset(names, [0, 1])[0]._replace(captions=("a scan",))
    crops = [random_resized_crop(sample, (32, 16), np.random.default_rng(seed)) for seed in range(20)]
    assert any(crop.layers.labels[0, 0] != sample.layers.labels[0, 0] for crop in crops) == is_mirrored


@pytest.mark.parametrize(
    ("name", "class_list", "values"),
    [
        ("classes.csv", "Idx,Stuff,Name\n1,1,sky\n2,1,grass\n3,0,dog;hound\n4,0,cat", [0, 1, 2, 3]),
        ("classes.csv", "Pixel Value, Class\n0, void\n5, sky\n6, grass\n9, dog", [0, 5, 6, 9]),
        ("labels.txt", "# id_offset: -1\n" + COCO_STUFF_LIST, [255, 2, 3, 0]),
        ("labels.txt", "__ignore__\nsky\ngrass\ndog\ncat", [255, 0, 1, 2]),
        ("data.yaml", "names: [sky, grass, dog]\nlabel_mapping: {0: ignore_label, 1: 0, 2: 1, 3: 2}", [0, 1, 2, 3]),
    ],
)
def test_numbering_conventions(open_dataset, name, class_list, values):
    assert get_stripe_names(open_dataset(class_list, values, name), 4) == [None, "sky", "grass", "dog"]


@pytest.mark.parametrize(
    ("name", "class_list", "message"),
    [
        ("classes.csv", "code,name\n1,sky\n2,grass\n3,dog", "column 'code'"),
        ("data.yaml", "names: [sky, grass]\nlabel_mapping: {1: 7}", "label_mapping"),
        ("data.yaml", "names: [sky, grass]\nlabel_mapping: [1, 0]", "label_mapping"),
    ],
)
def test_unclear_numbering_is_rejected(open_dataset, name, class_list, message):
    with pytest.raises(ScenewrightError, match=message):
        open_dataset(class_list, [1, 2], name)


def test_stuff_column_gives_the_kind(open_dataset):
    classes = open_dataset("Idx,Stuff,Name\n1,0,sconce\n2,1,hovel;hut", [1, 2], "classes.csv").classes
    assert {entry.name: entry.thing for entry in classes.entries} == {"sconce": True, "hovel": False}


def test_stray_pixel_does_not_turn_a_binary_mask_into_unlabeled_pixels(write_files, class_ids):
    mask = class_ids * 255
    mask[0, 0] = 1
    with pytest.raises(ScenewrightError, match="almost only 0 and 255"):
        Folder(write_files({"a.jpg": None, "masks/a.png": mask, "classes.txt": "background\npolyp"}))


@pytest.mark.parametrize("color_bands", [None, [0], [255, 255, 255]], ids=["gray", "LA", "RGBA"])
def test_binary_mask_is_the_same_in_training_and_as_an_imported_scene(write_files, class_ids, color_bands):
    mask = np.dstack([np.tile(color_bands, (20, 40, 1)), class_ids * 255]) if color_bands else class_ids * 255
    root = write_files({"a.jpg": None, "masks/a.png": mask, "classes.txt": "0 background\n255 polyp"})
    data = Folder(root)
    scene = Scene.from_label_map(root / "masks/a.png", root / "classes.txt", data.classes)
    assert scene.shares() == {"background": 0.875, "polyp": 0.125}
    assert np.array_equal(scene.layers.labels, data[0].layers.labels)


def test_unlisted_zero_is_unlabeled_and_reported_if_the_last_id_is_unused(open_dataset):
    assert get_stripe_names(open_dataset("1 grass\n2 dog", [0, 1, 2, 2]), 4) == [None, "grass", "dog", "dog"]
    with pytest.warns(ScenewrightWarning, match="has no id 0.*id_offset"):
        open_dataset("1 grass\n2 dog", [0, 1])


@pytest.mark.parametrize(
    ("name", "class_list"),
    [("_classes.csv", "Pixel Value, Class\n0, sky\n1, dog"), ("id2label.json", '{"0": "sky", "1": "dog"}')],
)
def test_exported_class_lists_are_found(open_dataset, name, class_list):
    assert get_stripe_names(open_dataset(class_list, [0, 1], name), 2) == ["sky", "dog"]


def test_mirroring_can_be_turned_off(write_files):
    root = write_files({"a.jpg": None, "masks/a.png": np.tile(np.arange(40) // 20, (20, 1))})
    sample = Folder(root, "camvid", mirror=False)[0]
    crops = [random_resized_crop(sample, (40, 20), np.random.default_rng(seed)) for seed in range(20)]
    assert {crop.layers.labels[0, 0] for crop in crops} == {0}
