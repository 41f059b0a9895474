"""Masks that are found by content, by a manifest or by `masks`, and masks that need decoding."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from scenewright import ScenewrightError, ScenewrightWarning
from scenewright.data.folder import Folder, MissingLabelsError

NOISE = np.random.default_rng(0).integers(256, size=(20, 40, 3))
CLASS_LIST = {"classes.txt": "sky\ndog"}
COLORS, COLOR_LIST = np.array([(9, 90, 200), (200, 9, 9)]), {"classes.txt": "sky 9 90 200\ndog 200 9 9"}


def get_class_masks(data, name="dog"):
    return [(data[index].layers.labels == data.classes.get_label(name)).tolist() for index in range(len(data))]


@pytest.mark.parametrize(
    ("image_path", "mask_path"),
    [
        ("train/{}.png", "trainannot/{}.png"),
        ("train_img/{}.jpg", "train_label/{}.png"),
        ("fotos/a/{}.png", "karten/a/{}.png"),
        ("{}.png", "truth/{}.png"),
        ("all/{}.jpg", "all/{}.png"),
        ("raw/{}.png", "drawn/{}_L.png"),
        ("leftImg8bit/val/ulm/ulm_{}_leftImg8bit.png", "gtFine/val/ulm/ulm_{}_gtFine_labelIds.png"),
    ],
)
def test_parallel_label_maps_are_masks(write_files, class_ids, image_path, mask_path):
    masks = [class_ids, 1 - class_ids]
    files = {image_path.format(i): NOISE for i in (0, 1)} | {mask_path.format(i): masks[i] for i in (0, 1)}
    data = Folder(write_files(files | CLASS_LIST))
    assert (get_class_masks(data), data.problems) == (np.array(masks).tolist(), [])


def test_stems_that_repeat_in_each_directory_keep_their_own_masks_and_captions(write_files, class_ids):
    files = {"north/0.png": NOISE, "north_gt2/0.png": class_ids, "south/0.png": NOISE, "south_gt2/0.png": 1 - class_ids}
    data = Folder(write_files(files | CLASS_LIST | {"captions.csv": "image,caption\nnorth/0,one\nsouth/0,two"}))
    assert get_class_masks(data) == [class_ids.tolist(), (1 - class_ids).tolist()]
    assert [data[index].captions for index in (0, 1)] == [("one",), ("two",)]


def test_listed_colors_distinguish_a_mask_from_an_illustration(write_files, class_ids):
    data = Folder(write_files({"a/0.png": COLORS[class_ids], "b/0.png": None} | COLOR_LIST))
    assert (Path(data.get_name(0)).parent.name, get_class_masks(data)) == ("b", [class_ids.tolist()])


def test_parallel_photos_are_not_masks(write_files):
    with pytest.raises(MissingLabelsError, match="--masks"):
        Folder(write_files({"color/0.png": NOISE, "gray/0.png": NOISE[..., 0]}))


def test_label_maps_without_a_class_list_are_not_pseudo_labeled(write_files, class_ids):
    with pytest.raises(ScenewrightError, match="--classes"):
        Folder(write_files({"train/0.png": NOISE, "trainannot/0.png": class_ids}), label_fn=pytest.fail)


def test_instance_maps_split_the_things(write_files, class_ids):
    files = {"x_img/0.jpg": None, "x_label/0.png": class_ids, "x_inst/0.png": class_ids * (1 + np.arange(40) // 25)}
    instances = Folder(write_files(files | CLASS_LIST))[0].layers.list_instances()
    assert [instance.mask.sum() for instance in instances] == [50, 50]


def test_rim_around_a_drawn_polygon_is_not_an_instance(write_files, class_ids):
    instance_ids = class_ids.copy()
    instance_ids[6:15, 21:30] = 2
    files = {"x_img/0.jpg": None, "x_label/0.png": class_ids, "x_inst/0.png": instance_ids}
    assert Folder(write_files(files | CLASS_LIST))[0].captions == ("a dog and sky",)


def test_cityscapes_variants_of_one_mask_are_read_once(write_files, class_ids):
    variants = {"labelIds": 23 + 3 * class_ids, "labelTrainIds": 10 + 3 * class_ids, "color": COLORS[class_ids]}
    files = {f"gtFine/a_gtFine_{name}.png": values for name, values in variants.items()}
    data = Folder(write_files(files | {"leftImg8bit/a_leftImg8bit.png": None}), "cityscapes")
    assert (get_class_masks(data, "car"), len(data.ignored_files)) == ([class_ids.tolist()], 2)


@pytest.mark.parametrize("root", [".", "rgb"], ids=["masks inside", "masks outside"])
def test_masks_option_chooses_among_candidates(write_files, class_ids, root):
    directory = write_files({"rgb/0.jpg": None, "ann/0.png": class_ids, "bob/0.png": 1 - class_ids} | CLASS_LIST)
    with pytest.raises(ScenewrightError, match=r"ann.*and.*bob.*both look like masks.*--masks"):
        Folder(directory)
    data = Folder(directory / root, masks=directory / "bob")
    assert (get_class_masks(data), data.problems) == ([(1 - class_ids).tolist()], [])


def test_masks_option_replaces_other_class_labels(write_files, class_ids):
    files = {"a.jpg": None, "masks/a.png": class_ids, "labels/a.txt": "1 0 0 1 0 1 1", "new/a_v.png": 1 - class_ids}
    root = write_files(files | CLASS_LIST)
    assert get_class_masks(Folder(root, masks=root / "new")) == [(1 - class_ids).tolist()]


@pytest.mark.parametrize(
    ("name", "message"), [("missing", "must be a directory"), ("notes", "no masks"), (".", "does not contain")]
)
def test_invalid_masks_option_is_rejected(write_files, name, message):
    root = write_files({"a.jpg": None, "notes/a.md": ""})
    with pytest.raises(ScenewrightError, match=message):
        Folder(root, masks=root / name)


@pytest.mark.parametrize("table", ["list.csv", "list.jsonl"])
def test_manifest_pairs_any_names_and_reports_missing_files(write_files, class_ids, table):
    rows = [("p/a.jpg", "q\\9.png"), ("p/b.jpg", "q/9.png"), ("p/c.jpg", "q/8.png")]
    content = {
        "list.csv": "Image,Mask Path\n" + "".join(f"{image},{mask}\n" for image, mask in rows),
        "list.jsonl": "".join(json.dumps({"image": image, "conditioning_image": mask}) + "\n" for image, mask in rows),
    }[table]
    files = {"p/a.jpg": None, "p/b.jpg": None, "q/9.png": class_ids, "masks/a.png": 1 - class_ids, table: content}
    with pytest.warns(ScenewrightWarning, match="there is no image p/c.jpg"):
        assert get_class_masks(Folder(write_files(files | CLASS_LIST))) == [class_ids.tolist()] * 2


CELLS = st.sampled_from(["a.jpg", "m.png", "./m.png", "../x.png", "/x.png", "\0.png", "", "val", None, 1, ["m.png"]])


@pytest.mark.filterwarnings("ignore::scenewright.ScenewrightWarning")
@given(st.lists(st.dictionaries(st.sampled_from(["image", "mask", "split"]), CELLS), max_size=3))
def test_arbitrary_manifest_rows_never_lose_a_valid_pair(write_files, class_ids, rows):
    rows = [row for row in rows if row.get("mask") != "a.jpg"] + [{"image": "b.jpg", "mask": "n.png"}]
    files = {"a.jpg": None, "b.jpg": None, "m.png": class_ids, "n.png": 1 - class_ids}
    data = Folder(write_files(files | CLASS_LIST | {"list.jsonl": "\n".join(map(json.dumps, rows))}))
    names = [Path(data.get_name(index)).name for index in range(len(data))]
    assert get_class_masks(data)[names.index("b.jpg")] == (1 - class_ids).tolist()


@pytest.mark.parametrize(("side", "suffix"), [("left", "png"), ("right", "png"), ("right", "jpg")])
def test_side_by_side_pairs_are_split(write_files, side, suffix):
    ids = np.tile(np.arange(64) // 32, (64, 1))
    halves = [np.full((64, 64, 3), 128), COLORS[ids]]
    root = write_files({f"0.{suffix}": np.hstack(halves if side == "right" else halves[::-1])} | COLOR_LIST)
    data = Folder(root, mask_side=side)
    assert (np.array(get_class_masks(data)[0]) == ids).mean() > 0.97
    assert (data[0].image.size, data[0].image.getpixel((32, 32))) == ((64, 64), (128, 128, 128))


def test_mask_of_the_same_aspect_ratio_is_resized(write_files, class_ids):
    data = Folder(write_files({"a.png": Image.new("RGB", (80, 40)), "masks/a.png": class_ids} | CLASS_LIST))
    assert get_class_masks(data) == [class_ids.repeat(2, 0).repeat(2, 1).tolist()]


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_binary_mask_with_noisy_edges_is_thresholded(write_files, class_ids, suffix):
    mask = class_ids * 255
    mask[4, 20:30], mask[5, 20:30] = 3, 250
    data = Folder(write_files({"a.jpg": None, f"masks/a.{suffix}": mask, "classes.txt": "0 background\n255 dog"}))
    assert get_class_masks(data) == [class_ids.tolist()]


@pytest.mark.parametrize("value", [1, 128])
def test_other_class_in_a_binary_mask_is_not_thresholded(write_files, class_ids, value):
    with pytest.raises(ScenewrightError, match=f"holds the value {value}"):
        Folder(write_files({"a.jpg": None, "masks/a.png": class_ids * value, "classes.txt": "0 background\n255 dog"}))
