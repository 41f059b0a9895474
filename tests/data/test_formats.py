"""One scene, a square dog, in each annotation format."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocotools import mask as rle

from scenewright import ScenewrightError, ScenewrightWarning
from scenewright.data.folder import Folder
from scenewright.data.subsets import split_dataset
from scenewright.data.transforms import random_resized_crop
from scenewright.scene.classes import FACE_PARTS, HUMAN_PARTS

SQUARE = [20, 5, 30, 5, 30, 15, 20, 15]
CATEGORIES = [{"id": 3, "name": "dog"}, {"id": 9, "name": "sky"}]


def get_class_names(data, index=0):
    return np.array([*(entry.name for entry in data.classes.entries), ""])[data[index].layers.labels]


def build_coco(*annotations):
    images = [{"id": 7, "file_name": "photos\\a.jpg", "width": 40, "height": 20}]
    return {"images": images, "categories": CATEGORIES, "annotations": [{"image_id": 7, **a} for a in annotations]}


def build_palette_mask(class_ids, colors):
    image = Image.fromarray(class_ids.astype(np.uint8), "P")
    image.putpalette(colors)
    return image


@pytest.mark.parametrize("data_format", ["ids", "suffix", "palette", "reindexed", "colors", "panoptic", "stuff"])
def test_dense_label_formats(write_files, class_ids, data_format):
    colors, rle_mask = np.array([(9, 90, 200), (200, 9, 9)]), rle.encode(np.asfortranarray(1 - class_ids, np.uint8))
    rle_mask["counts"] = rle_mask["counts"].decode()
    segments = [{"id": 5, "category_id": 9}, {"id": 256 + 65536, "category_id": 3}]
    table = "Name;R;G;B\r\nsky;9;90;200\r\ndog;200;9;9\r\n"
    files = {
        "ids": {"labels/a.PNG": class_ids, "classes.txt": "sky\ndog"},
        "suffix": {"photos/a_mask.png": class_ids * 7 + 2, "classes.txt": "2 sky\n9: dog"},
        "palette": {
            "SegmentationClass/a.png": build_palette_mask(class_ids, [0, 0, 0, 128, 0, 0]),
            "labels.txt": "sky\ndog",
        },
        "reindexed": {
            "masks/a.png": build_palette_mask(1 - class_ids, colors[::-1].ravel().tolist()),
            "classes.csv": table,
        },
        "colors": {"masks/a.png": colors[class_ids], "classes.yaml": "sky: '#095ac8'\ndog: [200, 9, 9]"},
        "panoptic": {
            "pan.json": build_coco({"file_name": "a.png", "segments_info": segments}),
            "pan/a.png": np.array([(5, 0, 0), (0, 1, 1)])[class_ids],
        },
        "stuff": {
            "stuff.json": build_coco({"category_id": 9, "segmentation": rle_mask}),
            "instances.json": build_coco({"category_id": 3, "segmentation": [SQUARE]}),
        },
    }[data_format]
    data = Folder(write_files({"photos/a.jpg": None, **files}))
    assert len(data) == 1
    assert np.array_equal(get_class_names(data), np.array(["sky", "dog"])[class_ids])
    assert data[0].captions == ("a dog and sky",)


@pytest.mark.parametrize("data_format", ["polygon", "rle_mask", "yolo", "labelme"])
def test_instance_formats_get_a_background_class(write_files, class_ids, data_format):
    counts = [20 * 20 + 5, *[10, 10] * 9, 10, 5 + 10 * 20]  # column-major
    shape = {"label": "Dog", "shape_type": "rectangle", "points": [[29, 14], [20, 5]]}
    files = {
        "polygon": {"x.json": build_coco({"category_id": 3, "segmentation": [SQUARE, [1, 1]]})},
        "rle_mask": {"x.json": build_coco({"category_id": 3, "segmentation": {"size": [20, 40], "counts": counts}})},
        "yolo": {"labels/a.txt": "4 0.5 0.25 0.75 0.25 0.75 0.75 0.5 0.75\r\n", "data.yaml": "names: {4: dog}"},
        "labelme": {"photos/a.json": {"imagePath": "..\\old name.jpg", "shapes": [shape]}},
    }[data_format]
    if "x.json" in files:
        files["x.json"]["categories"] = CATEGORIES[:1]
    assert np.array_equal(
        get_class_names(Folder(write_files({"photos/a.jpg": None, **files}))),
        np.array(["background", "dog"])[class_ids],
    )


def test_instance_ids_follow_shapes_groups_and_instance_masks(write_files, class_ids):
    boxes = [((0, 0), (9, 9), None), ((10, 0), (19, 9), 4), ((30, 0), (39, 9), 4)]
    shapes = [{"label": "dog", "shape_type": "rectangle", "points": box, "group_id": group} for *box, group in boxes]
    files = {"a.jpg": None, "a.json": {"imagePath": "a.jpg", "shapes": shapes}, "b.jpg": None, "b_mask.png": class_ids}
    data = Folder(
        write_files(
            files | {"b_instances.png": class_ids * (1 + np.arange(40) // 25), "classes.txt": "background\ndog"}
        )
    )
    assert [[instance.mask.sum() for instance in data[i].layers.list_instances()] for i in (0, 1)] == [
        [100, 200],
        [50, 50],
    ]


def test_repeated_stems_match_masks_by_split(write_files, class_ids):
    files = {
        "images/train/a.jpg": None,
        "images/val/a.jpg": None,
        "masks/train/a.png": class_ids,
        "masks/val/a.png": 1 - class_ids,
    }
    data = Folder(write_files(files | {"classes.txt": "sky\ndog"}))
    assert [get_class_names(data, index)[0, 0] for index in (0, 1)] == ["sky", "dog"]


def test_exif_orientation_is_applied_before_the_size_check(write_files, class_ids):
    root, exif = write_files({"masks/a.png": class_ids, "classes.txt": "sky\ndog"}), Image.Exif()
    exif[0x0112] = 6
    Image.new("CMYK", (20, 40)).save(root / "a.jpg", exif=exif)
    assert Folder(root)[0].image.getcolors() == [(800, (255, 255, 255))]


def test_human_parts_and_landmarks_fill_their_layers(write_files, class_ids):
    points = np.tile([[21, 6], [30, 6], [30, 15], [21, 15]], (17, 1))  # one-based
    points[17:] = (21, 6)
    points[42:48] = [(25, 9), (26, 9), (27, 9), (27, 11), (26, 11), (25, 11)]
    landmarks = "version: 1\nn_points: 68\n{\n" + "".join(f"{x} {y}\n" for x, y in points) + "}"
    hair = class_ids * (np.arange(20) < 7)[:, None] * HUMAN_PARTS.index("hair")
    files = {
        "a.jpg": None,
        "masks/a.png": class_ids,
        "parts/a.png": hair,
        "a.pts": landmarks,
        "classes.txt": "sky\nperson",
    }
    layers = Folder(write_files(files))[0].layers
    assert [HUMAN_PARTS[layers.human[row, 25]] for row in (2, 5, 12)] == ["background", "hair", "face"]
    assert np.argwhere(layers.face == 1 + FACE_PARTS.index("eyes"))[[0, -1]].tolist() == [[8, 24], [10, 26]]
    assert len(layers.list_instances()) == 1


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("007.txt", "un café, à deux\r\n".encode("utf-16")),
        ("metadata.jsonl", '{"file_name": "x/007.jpg", "text": "un caf\\u00e9, à deux"}\n\n'),
        ("a.csv", 'sep=;\r\nMy photos;\r\n;\r\nFile Name;Caption\r\n7;un café, à deux\r\n;\r\n'.encode("cp1252")),
        ("a.csv", 'caption,image\n"un café, à deux", 007.JPG\n'.encode("utf-8-sig")),
        ("captions.txt", "007.jpg#0\tun café, à deux\n"),
        ("a.json", {"images": [{"id": 1, "file_name": "007.jpg"}],
                    "annotations": [{"image_id": 1, "caption": "un café, à deux"}]}),
    ],
)  # fmt: skip
def test_caption_formats(write_files, class_ids, name, content):
    data = Folder(write_files({"007.jpg": None, "masks/007.png": class_ids, "classes.txt": "sky\ndog", name: content}))
    assert data[0].captions == ("un café, à deux",)


def test_caption_table_without_captions_is_reported(write_files, class_ids):
    files = {"a.jpg": None, "masks/a.png": class_ids, "classes.txt": "sky\ndog", "captions.csv": "photo,words\na,a dog"}
    with pytest.warns(ScenewrightWarning, match=r"captions\.csv has no captions"):
        Folder(write_files(files))


def test_each_problem_is_reported_and_skips_only_its_image(write_files, class_ids):
    files = {f"images/{name}.jpg": None for name in "abcdef"} | {"images/b.jpg": b"broken", "Thumbs.db": b""}
    files |= {
        "masks/a.png": class_ids,
        "masks/b.png": class_ids,
        "masks/c.png": class_ids * 7,
        "masks/d.png": class_ids.T,
        "masks/z.png": class_ids,
    }
    with pytest.warns(ScenewrightWarning, match="skipped 5 of 6"):
        data = Folder(write_files(files | {"labels/f.txt": "1 0.5 0.5 0.1 0.1", "classes.txt": "sky\ndog"}))
    causes = ["no image z", "b.jpg is damaged", "c.png holds the value 7", "is 20x40", "no labels", "not a polygon"]
    assert [cause in problem for cause, problem in zip(causes, data.problems, strict=True)] == [True] * 6


@pytest.mark.parametrize("counts", [[5], [900], "zzzz", "0o"])
def test_invalid_rle_is_rejected(write_files, counts):
    content = build_coco({"category_id": 3, "segmentation": {"size": [20, 40], "counts": counts}})
    with pytest.raises(ScenewrightError, match=r"damaged|segmentation"):
        Folder(write_files({"a.jpg": None, "x.json": content}))


def test_id_masks_require_a_class_list(write_files, class_ids):
    with pytest.raises(ScenewrightError, match="--classes"):
        Folder(write_files({"a.jpg": None, "masks/a.png": class_ids}))


def test_coco_box_without_segmentation_skips_its_image(write_files):
    box = {"category_id": 3, "segmentation": [], "bbox": [0, 0, 9, 9]}
    with pytest.raises(ScenewrightError, match="its dog has no segmentation"):
        Folder(write_files({"a.jpg": None, "x.json": build_coco({"category_id": 3, "segmentation": [SQUARE]}, box)}))


def test_coco_file_of_boxes_only_is_ignored_beside_masks(write_files, class_ids):
    boxes = build_coco({"category_id": 3, "bbox": [0, 0, 9, 9]})
    root = write_files({"a.jpg": None, "masks/a.png": class_ids, "classes.txt": "sky\ndog", "boxes.json": boxes})
    assert Folder(root).ignored_files == [str(root / "boxes.json")]


def test_smaller_shape_is_in_front_across_coco_files(write_files, class_ids):
    categories = {"categories": [{"id": 1, "name": "person"}, {"id": 2, "name": "tie"}]}
    person = {"category_id": 1, "segmentation": [[0, 0, 40, 0, 40, 20, 0, 20]]}
    instances = build_coco(person, {"category_id": 2, "segmentation": [SQUARE]}) | categories
    keypoints = build_coco(person | {"keypoints": [0] * 51}) | categories
    data = Folder(write_files({"a.jpg": None, "instances.json": instances, "person_keypoints.json": keypoints}))
    assert np.array_equal(get_class_names(data), np.array(["person", "tie"])[class_ids])
    assert len(data[0].layers.list_instances()) == 2


def test_inspect_writes_report_and_overlay_grid(run_cli_subprocess, write_files, class_ids):
    root = write_files(
        {"set/a.jpg": None, "set/masks/a.png": class_ids, "set/b.jpg": None, "names.txt": "sky\nteapot\n"}
    )
    result = run_cli_subprocess("data", "inspect", "set", "--classes", "names.txt", "--json", cwd=root)
    report = json.loads(result.stdout)
    assert {name: stats["share"] for name, stats in report["classes"].items()} == {"sky": 0.875, "teapot": 0.125}
    assert (report["found"]["class masks"], len(report["problems"]), result.stderr.strip()) == (1, 1, "")
    assert Image.open(root / report["sheet"]).width > 300


@given(st.integers(1, 60).flatmap(lambda total: st.tuples(st.just(total), st.integers(0, total - 1))))
def test_split_is_a_partition(sizes):
    data = type("IndexDataset", (list,), {"classes": None, "credit": ""})(range(sizes[0]))
    training, validation = split_dataset(data, sizes[1])
    assert (sorted([*training, *validation]), len(validation)) == (data, sizes[1])


@given(st.integers(0, 99))
def test_random_crop_keeps_image_and_labels_aligned(storybook_dataset, seed):
    sample = storybook_dataset[1]
    label_image = Image.fromarray(sample.layers.labels.astype(np.uint8))
    crop = random_resized_crop(sample._replace(image=label_image), (200, 120), np.random.default_rng(seed))
    assert (np.asarray(crop.image) == crop.layers.labels).mean() > 0.8
