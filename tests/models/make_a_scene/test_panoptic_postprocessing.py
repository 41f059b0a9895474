import numpy as np
import pytest
import torch
import torch.nn.functional as F

from scenewright.models.make_a_scene.panoptic_postprocessing import postprocess_panoptic
from scenewright.networks.segmenter import SegmenterOutput


@pytest.mark.parametrize(
    "boxes",
    [
        [(8, 4, 40, 24), (8, 24, 40, 44)],
        [(2, 2, 46, 46), (30, 18, 44, 30)],
        [(8, 4, 40, 44)],
    ],
    ids=["side by side", "one before the other", "alone"],
)
def test_touching_instances_are_separated_by_noisy_box_predictions(coco, boxes):
    ids, offsets, (y, x) = np.zeros((48, 48), int), np.ones((4, 48, 48)), np.indices((48, 48)) + 0.5
    for instance_id, (top, left, bottom, right) in enumerate(boxes, start=1):
        ids[top:bottom, left:right] = instance_id
        offsets = np.where(ids == instance_id, [y - top, x - left, bottom - y, right - x], offsets)
    offsets *= np.random.default_rng(0).uniform(0.85, 1.15, offsets.shape)
    labels = F.one_hot(torch.from_numpy(ids).clamp(max=1)).permute(2, 0, 1)[None] * 9.0
    logits = SegmenterOutput(labels, torch.from_numpy(offsets)[None], [])
    instances = postprocess_panoptic(
        logits, (48, 48), [*map(coco.get_label, ("sky", "dog"))], {}, coco
    ).layers.list_instances()
    assert sorted((y.start, x.start, y.stop, x.stop) for *_, (y, x), _ in instances) == sorted(boxes)
