import json

import numpy as np
import pytest
from PIL import Image

from scenewright import Scene, ScenewrightError


@pytest.fixture
def read_label_map(tmp_path):
    def write_and_read(values, name, labels):
        Image.fromarray(np.array([values], np.uint8)).save(tmp_path / "map.png")
        (tmp_path / name).write_text(labels)
        return Scene.from_label_map(tmp_path / "map.png", tmp_path / name)

    return write_and_read


@pytest.mark.parametrize(
    ("values", "name", "labels"),
    [
        ([1, 1, 2, 0], "a.txt", "background\r\nsky\r\ngrass\r\n"),
        ([0, 0, 1, 255], "a.yaml", "names: [sky, grass]"),
        ([187, 187, 193, 0], "a.yaml", "classes: {0: unlabeled, 187: sky-other-merged, 193: grass-merged}"),
    ],
)
def test_class_list_defines_the_ids(read_label_map, values, name, labels):
    assert read_label_map(values, name, labels).shares() == {"sky": 0.5, "grass": 0.25}


@pytest.mark.parametrize(("values", "message"), [([0, 7], r"map\.png holds the value 7"), ([0, 255], "only 0 and 255")])
def test_unlisted_id_is_reported(read_label_map, values, message):
    with pytest.raises(ScenewrightError, match=message):
        read_label_map(values, "a.txt", "sky\ngrass")


def test_adjacent_panoptic_segments_stay_separate(read_label_map):
    segments = [{"id": 5 + 256, "category_id": 1}, {"id": 9 + 65536, "category_id": 1}]
    panoptic = {"annotations": [{"file_name": "map.png", "segments_info": segments}]}
    panoptic["categories"] = [{"id": 1, "name": "person"}]
    scene = read_label_map([(5, 1, 0), (5, 1, 0), (9, 0, 1), (9, 0, 1)], "a.json", json.dumps(panoptic))
    assert scene.shares() == {"person": 1}
    assert scene.layers.edges().tolist() == [[False, True, False, False]]


def test_train_ids_are_not_read_as_cityscapes_label_ids(tmp_path):
    Image.fromarray(np.array([[0, 10, 13, 255]], np.uint8)).save(tmp_path / "map.png")
    with pytest.raises(ScenewrightError, match="as train ids do"):
        Scene.from_label_map(tmp_path / "map.png", "cityscapes")
