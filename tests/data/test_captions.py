"""Caption tables, and captions generated from a scene."""

import numpy as np
import pytest

from scenewright import ScenewrightError, ScenewrightWarning
from scenewright.data.folder import Folder
from scenewright.data.scene_captions import generate_captions
from scenewright.scene.layers import SegmentationMaps


@pytest.fixture
def write_dataset(write_files, class_ids):
    files = {"images/0.png": None, "images/1.png": None, "masks/0.png": class_ids, "masks/1.png": class_ids}
    return lambda tables: write_files(files | {"classes.txt": "sky\ndog"} | tables)


@pytest.mark.parametrize(
    "table",
    [
        "id,photo,caption\n0,1.png,one\n1,0.png,zero\n",
        "id,scan,caption\n0,1.png,one\n1,0.png,zero\n",
        "id,url,caption\n0,https://example.org/1.png,zero\n1,https://example.org/0.png,one\n",
        "id,original,caption\n0,IMG_7.jpg,zero\n1,IMG_8.jpg,one\n",
        "file_name,partner,caption\n0,1.png,zero\n1,0.png,one\n",
        "image,width,height,alt_text\n0.png,96,96,zero\n1.png,96,96,one\n",
        "caption_text,image\nzero,0.png\none,1.png\n",
        "bild,titel\n0.png,zero\n1.png,one\n",
    ],
)
def test_captions_reach_their_images(write_dataset, table):
    data = Folder(write_dataset({"metadata.csv": table}))
    assert [data[index].captions for index in (0, 1)] == [("zero",), ("one",)]


def test_a_row_without_an_image_does_not_fall_back_to_its_id(write_dataset):
    with pytest.warns(ScenewrightWarning, match=r"no image 9\.png"):
        data = Folder(write_dataset({"captions.csv": "id,scan,caption\n0,1.png,one\n1,9.png,nine\n"}))
    assert data[1].captions == ("one",)


@pytest.mark.parametrize(
    "table", ["image,source,words\n0.png,web,zero", "0.png,96,96,zero", "0.png,masks/0.png", "image,label\n0.png,3"]
)
def test_other_columns_are_not_captions(write_dataset, table):
    root = write_dataset({"metadata.csv": table})
    with pytest.warns(ScenewrightWarning, match=rf"metadata\.csv has no captions.*{table.split()[0]}"):
        assert Folder(root)[0].captions == ("a dog and sky",)
    with pytest.raises(ScenewrightError, match=table.split()[0]):
        Folder(root, captions=root / "metadata.csv")


@pytest.mark.parametrize(
    ("name", "count", "expected"),
    [("dog", 1, "a dog"), ("bus", 2, "two buses"), ("skis", 2, "skis"), ("knife", 3, "three knives")],
)
def test_generated_captions_count_instances_but_not_stray_pixels(coco, name, count, expected):
    labels = np.full((96, 96), coco.get_label("sky"))
    labels[60, 10:60:10] = coco.get_label(name)
    for index in range(count):
        labels[20:44, 30 * index : 30 * index + 24] = coco.get_label(name)
    assert generate_captions(SegmentationMaps.from_labels(labels, coco), coco) == (f"{expected} and sky",)
