"""Which image a label file belongs to."""

from pathlib import Path, PurePath

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenewright import ScenewrightError, ScenewrightWarning
from scenewright.data.folder import Folder
from scenewright.data.formats.matching import ImageMatcher

CLASS_LIST = {"classes.txt": "sky\ndog"}


def get_directories(file):
    return file.parts[:-1]


@pytest.mark.parametrize(("own", "other"), [("train", "val"), ("site-a", "site-b")])
def test_labels_of_another_directory_are_reported_and_not_applied(write_files, class_ids, own, other):
    files = {f"{own}/images/0.png": None, f"{own}/masks/0.png": class_ids, f"{own}/captions/0.txt": "own"}
    files |= {f"{other}/masks/0.png": class_ids * 0 + 1, f"{other}/captions/0.txt": "other"}
    with pytest.warns(ScenewrightWarning, match=rf"{other}.masks.0\.png.* no image"):
        data = Folder(write_files(files | CLASS_LIST))
    assert np.array_equal(data[0].layers.labels == data.classes.get_label("dog"), class_ids)
    assert (data[0].captions, len(data.problems)) == (("own",), 2)


def test_an_unlabeled_image_gets_no_mask_of_another_split(write_files, class_ids):
    files = {"images/train2017/0.png": None, "masks/validation/0.png": class_ids}
    with pytest.raises(ScenewrightError, match="no image 0 in the same split"):
        Folder(write_files(files | CLASS_LIST))


def test_coco_file_of_another_split_is_not_applied(write_files):
    def build_coco(name):
        annotation = {"image_id": 1, "category_id": 1, "segmentation": [[0, 0, 20, 0, 20, 20, 0, 20]]}
        categories = [{"id": 1, "name": name}]
        return {"images": [{"id": 1, "file_name": "0.png"}], "categories": categories, "annotations": [annotation]}

    files = {"train/0.png": None, "instances_train.json": build_coco("dog"), "instances_val.json": build_coco("cat")}
    with pytest.warns(ScenewrightWarning, match=r"instances_val\.json has no image"):
        assert Folder(write_files(files))[0].captions == ("a dog",)


def test_masks_that_disagree_are_rejected(write_files, class_ids):
    files = {"images/a.png": None, "masks/ann/a.png": class_ids, "masks/bob/a.png": 1 - class_ids}
    with pytest.raises(ScenewrightError, match=r"ann.a\.png and .*bob.a\.png give different classes"):
        Folder(write_files(files | CLASS_LIST))


def test_a_path_in_a_table_does_not_match_another_directory():
    matcher = ImageMatcher([Path("cats/0.png"), Path("dogs/1.png")], get_directories)
    assert matcher.find_image("0", PurePath("moved/0.png"), Path("captions.csv")) == Path("cats/0.png")
    with pytest.raises(ScenewrightError, match=r"no image dogs/0\.png"):
        matcher.find_image("0", PurePath("dogs/0.png"), Path("captions.csv"))


@given(st.sets(st.lists(st.sampled_from(["1", "2", "a", "train", "val"]), min_size=1, max_size=3).map("/".join)))
def test_parallel_directory_trees_match(directories):
    matcher = ImageMatcher([Path("images", name, "img.jpg") for name in directories], get_directories)
    for name in directories:
        expected = Path("images", name, "img.jpg")
        assert matcher.find_image("img", PurePath("img"), Path("masks", name, "img.png")) == expected
        assert matcher.find_image("img", PurePath(name, "img.jpg"), Path("captions.csv")) == expected


@pytest.mark.parametrize("source", ["s{}/masks/img.png", "s{}/rgb/img.txt", "unknown{}/masks/img.png"])
def test_matching_is_linear_when_file_names_repeat(source):
    count, visited_files, matches = 300, [], []

    def record_visit(file):
        visited_files.append(file)
        return get_directories(file)

    images = [Path(f"s{index}/rgb/img.jpg") for index in range(count)]
    matcher = ImageMatcher(images, record_visit)
    for index in range(count):
        try:
            matches.append(matcher.find_image("img", PurePath("img"), Path(source.format(index))))
        except ScenewrightError:
            continue
    assert matches == ([] if source.startswith("unknown") else images)
    assert len(visited_files) <= 3 * count
