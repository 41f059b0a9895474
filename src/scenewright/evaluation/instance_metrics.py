"""Compares the segmentation probe's prediction for an image with the expected objects."""

from collections import Counter
from collections.abc import Collection, Iterator

import numpy as np

from scenewright.evaluation.benchmark import BenchmarkCase, ExpectedObject
from scenewright.models.make_a_scene.panoptic_postprocessing import PanopticPrediction
from scenewright.scene.layers import Array, Instance, SegmentationMaps

MIN_AGREEMENT = 0.8  # of an instance's pixels with its class; a malformed instance is predicted as several classes
MIN_STUFF_FRACTION = 0.01  # of the image's area

ProxyClasses = Collection[tuple[str, str]]


def score_case(case: BenchmarkCase, prediction: PanopticPrediction, proxies: ProxyClasses) -> list[bool]:
    """Return one hit for each object of a sketch. A case without a sketch has one hit, which requires all objects."""
    hits = [contains_object(expected, prediction, proxies) for expected in case.expected]
    if case.scene:
        return hits
    return [all(hits) and case.image_attributes.items() <= prediction.attributes.get(0, {}).items()]


def contains_object(expected: ExpectedObject, prediction: PanopticPrediction, proxies: ProxyClasses) -> bool:
    stuff = (prediction.layers.labels == expected.label) & (prediction.layers.instances == 0)
    count = len(list(_find_matches(expected, prediction, proxies)))
    has_instances = count == expected.instance_count if expected.instance_count else count > 0
    return bool(stuff.mean() >= MIN_STUFF_FRACTION) or has_instances


def _find_matches(
    expected: ExpectedObject, prediction: PanopticPrediction, proxies: ProxyClasses
) -> Iterator[Instance]:
    for instance in prediction.layers.list_instances():
        attributes = prediction.attributes[instance.instance_id].items()
        kinds = {pair for pair in attributes if pair in proxies}
        is_match = kinds <= expected.attributes.items() if kinds else instance.label == expected.label
        is_match &= prediction.agreement[instance.instance_id] >= MIN_AGREEMENT
        is_match &= expected.attributes.items() <= attributes
        if is_match and _is_in_box(instance, expected, prediction.layers.size):
            yield instance


def _is_in_box(instance: Instance, expected: ExpectedObject, size: tuple[int, int]) -> bool:
    """Whether the instance's center is in the box, and its longer side is at least half the box's."""
    if expected.box is None:
        return True
    left, top, width, height = np.multiply(expected.box, size * 2)
    y, x = ((part.start + part.stop) / 2 for part in instance.region)
    is_large_enough = 2 * max(instance.mask.shape) >= max(width, height)
    return bool(left <= x <= left + width and top <= y <= top + height and is_large_enough)


def resolve_predicted_labels(prediction: PanopticPrediction, target: SegmentationMaps, proxies: ProxyClasses) -> Array:
    """Return [H, W] labels, in which an instance of a proxy kind has the label of the target instance under it."""
    labels = prediction.layers.labels.copy()
    for instance_id, _, region, mask in prediction.layers.list_instances():
        target_labels = target.labels[region][mask & (target.instances[region] > 0)]
        if len(target_labels) and any(pair in proxies for pair in prediction.attributes[instance_id].items()):
            labels[region][mask] = np.bincount(target_labels).argmax()
    return labels


class MeanIoU:
    """Accumulates intersections and unions for each label of the targets. Negative labels are ignored."""

    def __init__(self) -> None:
        self._sums: dict[int, Array] = {}
        self.image_counts = Counter[int]()  # of the targets that have each label

    def add(self, prediction: Array, target: Array) -> None:
        prediction, target = prediction[target >= 0], target[target >= 0]
        for label in np.union1d(prediction, target).tolist():
            is_predicted, is_target = prediction == label, target == label
            counts = np.count_nonzero([is_predicted & is_target, is_predicted | is_target, is_target], axis=1)
            self._sums[label] = self._sums.get(label, 0) + counts
            self.image_counts[label] += bool(counts[2])

    def compute_class_ious(self) -> dict[int, float]:
        """Return the IoU of each label that occurs in a target, in ascending order."""
        labels = sorted(+self.image_counts)
        return {label: float(self._sums[label][0] / self._sums[label][1]) for label in labels}

    def compute_mean(self, min_label: int = 0) -> float | None:
        ratios = [iou for label, iou in self.compute_class_ious().items() if label >= min_label]
        return float(np.mean(ratios)) if ratios else None
