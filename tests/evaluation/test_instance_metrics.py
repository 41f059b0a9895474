import json

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from scenewright import Scene, ScenewrightError
from scenewright.evaluation.benchmark import BenchmarkCase, ExpectedObject, read_benchmark
from scenewright.evaluation.instance_metrics import MeanIoU, contains_object, score_case
from scenewright.models.make_a_scene.panoptic_postprocessing import PanopticPrediction, postprocess_panoptic
from scenewright.networks.segmenter import SegmenterOutput
from scenewright.scene.attributes import build_attribute_vocabulary
from scenewright.training.tasks.segmenter import build_segmenter_targets

PROXY_CLASSES = {("kind", "rabbit")}
SCENE = Scene.from_spec(
    [
        "sky",
        {"dog": [0, 0.5, 0.2, 0.2]},
        {"dog": [0.4, 0.5, 0.3, 0.3]},
        {"cat": [0.8, 0.5, 0.2, 0.2]},
        {"car": [0, 0, 0.3, 0.3]},
    ]
)
ATTRIBUTES = {
    0: {"time": "day"},
    2: {"kind": "dog", "colour": "white"},
    3: {"kind": "dog"},
    4: {"kind": "rabbit"},
    5: {"kind": "car"},
}
PREDICTION = PanopticPrediction(SCENE.layers, ATTRIBUTES, {2: 1, 3: 0.9, 4: 1, 5: 0.5})


@pytest.mark.parametrize(
    ("name", "attributes", "count", "box", "is_hit"),
    [
        ("sky", {}, None, None, True),
        ("sea", {}, None, None, False),
        ("dog", {}, 2, None, True),
        ("dog", {}, 1, None, False),
        ("dog", {"colour": "white"}, 1, None, True),
        ("dog", {"colour": "black"}, None, None, False),
        ("dog", {}, None, (0.45, 0.45, 0.4, 0.4), True),
        ("dog", {}, None, (0.6, 0.45, 0.3, 0.3), False),  # its center is outside
        ("dog", {}, None, (0.25, 0.25, 0.7, 0.7), False),  # it is too small
        ("cat", {}, None, None, False),  # its kind is rabbit, which was not requested
        ("horse", {"kind": "rabbit"}, None, None, True),
        ("car", {}, None, None, False),  # its agreement is too low
    ],
)
def test_contains_object(coco, name, attributes, count, box, is_hit):
    assert (
        contains_object(ExpectedObject(coco.get_label(name), attributes, count, box), PREDICTION, PROXY_CLASSES)
        == is_hit
    )


def test_prompt_case_scores_once_and_sketch_case_per_object(coco):
    dog, cow = (ExpectedObject(coco.get_label(name), {}) for name in ("dog", "cow"))
    cases = [
        (None, [dog], {"time": "day"}),
        (None, [dog], {"time": "night"}),
        (None, [dog, cow], {}),
        (SCENE, [dog, cow], {}),
    ]
    assert [score_case(BenchmarkCase("", "", *case), PREDICTION, PROXY_CLASSES) for case in cases] == [
        [True],
        [False],
        [False],
        [True, False],
    ]


def test_mean_iou_accumulates_over_images_for_target_labels():
    iou = MeanIoU()
    iou.add(np.array([0, 0, 1, 5]), np.array([0, 1, 1, 1]))
    iou.add(np.array([0, 1]), np.array([0, -1]))
    assert iou.compute_mean() == pytest.approx((2 / 3 + 1 / 3) / 2)


def test_perfect_logits_recover_the_scene_and_its_attributes(storybook_dataset, coco):
    labels, vocabulary = (
        range(len(coco)),
        build_attribute_vocabulary(
            attributes for index in range(24) for attributes in storybook_dataset[index].attributes.values()
        ),
    )
    for sample in map(storybook_dataset.__getitem__, range(24)):
        grid = sample.image.height // 16, sample.image.width // 16
        channels, _, *rest = torch.from_numpy(build_segmenter_targets(sample, grid, labels, vocabulary)).long()[:, None]
        offsets, values = torch.stack(rest[:4], 1) + 0.5, rest[4:]
        logits = [
            9.0 * F.one_hot(x, n).permute(0, 3, 1, 2)
            for x, n in zip([channels, *values], [len(coco), *(1 + len(v) for v in vocabulary.values())], strict=True)
        ]
        prediction = postprocess_panoptic(
            SegmenterOutput(logits[0], offsets, logits[1:]), sample.image.size, labels, vocabulary, coco
        )
        assert (prediction.layers.labels == sample.layers.labels).mean() > 0.95
        predicted = [prediction.attributes[instance.instance_id] for instance in prediction.layers.list_instances()]
        assert sorted(sorted(attributes.items()) for attributes in predicted) == sorted(
            sorted(attributes.items()) for attributes in sample.attributes.values()
        )


def test_benchmark_is_read_with_attributes_and_errors_name_the_line(coco, tmp_path):
    line = json.dumps({"text": "a red car", "shows": [{"class": "car", "colour": "Red", "count": 1}], "time": "day"})
    (tmp_path / "prompts.jsonl").write_bytes(f"{line}\r\n\r\n".encode("utf-8-sig"))
    [case] = read_benchmark(tmp_path, coco)
    assert case[:5] == (
        "text",
        "a red car",
        None,
        [(coco.get_label("car"), {"colour": "red"}, 1, None)],
        {"time": "day"},
    )
    (tmp_path / "prompts.jsonl").write_text(f"{line}\n{line.replace('car', 'cart')}")
    with pytest.raises(ScenewrightError, match="line 2: unknown class 'cart'"):
        read_benchmark(tmp_path, coco)
