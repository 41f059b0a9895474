"""`evaluate --generated`, and the IoU of each class."""

import json

import numpy as np
import pytest
from PIL import Image

from scenewright import ScenewrightError, ScenewrightWarning
from scenewright.data.folder import Folder
from scenewright.evaluation.feature_extractors import DinoFeatureExtractor
from scenewright.evaluation.generated_images import pair_generated_images
from scenewright.evaluation.instance_metrics import MeanIoU
from scenewright.evaluation.segmentation_probe import SegmentationProbe
from scenewright.scene.classes import ClassList

COLORS = np.array([(90, 150, 230), (60, 160, 60)], np.uint8)


def save_image(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(values).save(path)


def build_mask(index):
    """Sky (0) above grass (1)."""
    return np.broadcast_to(np.arange(64)[:, None] >= 20 + 2 * index, (64, 64)).astype(np.uint8)


def write_dataset(root, names):
    for index, name in enumerate(names):
        save_image(root / f"images/{name}.png", COLORS[build_mask(index)])
        save_image(root / f"masks/{name}_mask.png", build_mask(index))
    (root / "classes.txt").write_text("sky\ngrass\n")
    return Folder(root)


def test_iou_of_each_class_is_summed_over_images():
    iou = MeanIoU()
    iou.add(np.array([0, 0, 1, 2, 1]), np.array([0, 1, 1, 1, -1]))
    iou.add(np.array([1, 1]), np.array([1, 1]))
    assert iou.compute_class_ious() == {0: 1 / 2, 1: 3 / 5}
    assert (iou.image_counts[0], iou.image_counts[1]) == (1, 2)


def test_images_are_paired_by_the_name_of_the_image_or_the_mask(tmp_path):
    data = write_dataset(tmp_path / "data", ["a", "b", "north/c", "south/c"])
    for name in ("A.jpg", "b_mask.png", "south/c.png", "d.png"):
        save_image(tmp_path / "generated/images" / name, COLORS[build_mask(0)])
    with pytest.warns(ScenewrightWarning, match=r"ignored 1 images .*d\.png"):
        pairs = pair_generated_images(tmp_path / "generated", data)
    assert {index: file.name for index, file in pairs.items()} == {0: "A.jpg", 1: "b_mask.png", 3: "c.png"}


@pytest.mark.parametrize(("names", "message"), [(["c.png"], "could be for"), (["a.png", "a.jpg"], "are both for")])
def test_an_ambiguous_name_is_refused(tmp_path, names, message):
    data = write_dataset(tmp_path / "data", ["a", "north/c", "south/c"])
    for name in names:
        save_image(tmp_path / "generated" / name, COLORS[build_mask(0)])
    with pytest.raises(ScenewrightError, match=message):
        pair_generated_images(tmp_path / "generated", data)


def test_real_images_score_as_real_and_swapped_classes_score_low(run_cli, dino, tmp_path):
    data = write_dataset(tmp_path / "data", range(10))
    for index in (4, 8):
        save_image(tmp_path / f"real/{index}.png", COLORS[build_mask(index)])
        save_image(tmp_path / f"swapped/{index}.png", COLORS[1 - build_mask(index)][::2])

    def score(name):
        networks = ["--dino", dino, "--clip", tmp_path, "--inception", "missing", "--judge", "judge"]
        status, [line], _ = run_cli("evaluate", "data", "--generated", name, "--json", "--html", "a.html", *networks)
        assert status == 0
        return json.loads(line)["measures"]

    real, swapped = score("real"), score("swapped")
    for key in ("fd_scene", "kd_scene", "miou_scene", "class_iou/sky", "class_iou/grass"):
        assert (real[key]["value"], real[key]["size"]) == (swapped[key]["real"], 2)
    assert real["miou_scene"]["value"] == pytest.approx(
        np.mean([real[f"class_iou/{n}"]["value"] for n in ("sky", "grass")])
    )
    assert swapped["miou_scene"]["value"] < 0.5 < real["miou_scene"]["value"]

    # The same judge serves a model whose class list has another order.
    classes, extractor = ClassList(data.classes.entries[::-1]), DinoFeatureExtractor(dino)
    labels = SegmentationProbe.open("judge", extractor, classes).predict(data[0].image).layers.labels
    assert [classes[labels[row, 32]].name for row in (4, 60)] == ["sky", "grass"]
    with pytest.raises(ScenewrightError, match="another class list"):
        SegmentationProbe.open("judge", extractor, ClassList(classes.entries[:1]))
