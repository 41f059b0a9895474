"""Compares generated images with the real images of the samples that they were generated for."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy.spatial.distance import cdist

from scenewright.data.dataset import Sample
from scenewright.errors import make_printable
from scenewright.evaluation.distribution_metrics import compute_frechet_distance, compute_kernel_distance
from scenewright.evaluation.feature_extractors import ClipScorer, InceptionFeatureExtractor
from scenewright.evaluation.instance_metrics import MeanIoU, resolve_predicted_labels
from scenewright.evaluation.segmentation_probe import SegmentationProbe
from scenewright.io.report import Metric
from scenewright.scene.layers import Array

DISTANCES = (
    ("fid", "FID", "inception", compute_frechet_distance),
    ("fd", "DINOv2 Fréchet distance", "dino", compute_frechet_distance),
    ("kd", "DINOv2 kernel distance", "dino", compute_kernel_distance),
)

COPY_SIMILARITY_THRESHOLD = 0.9  # cosine similarity of DINOv2 features above which an image counts as a copy

Pairs = Iterable[tuple[Sample, Image.Image]]


def render_mean_color_baseline(samples: Sequence[Sample], class_count: int) -> Pairs:
    """Render a layout-only baseline, in which each class is filled with its mean color."""
    sums = np.zeros((4, class_count + 1))
    for sample in samples:
        for row, band in enumerate((*np.asarray(sample.image).reshape(-1, 3).T, None)):
            sums[row] += np.bincount(sample.layers.labels.ravel() + 1, band, class_count + 1)
    colors = (sums[:3] / np.maximum(sums[3], 1)).T.round().astype(np.uint8)
    return ((sample, Image.fromarray(colors[sample.layers.labels + 1])) for sample in samples)


class _ImageStatistics(NamedTuple):
    features: dict[str, Array]  # [N, D], by network
    clip_scores: list[float]
    iou: MeanIoU


class GenerationEvaluator:
    """Images are generated for `samples`. Distances are to `reference_samples`, a disjoint set of equal size."""

    def __init__(
        self,
        samples: Iterable[Sample],
        reference_samples: Iterable[Sample],
        probe: SegmentationProbe,
        inception: InceptionFeatureExtractor | None,
        clip: ClipScorer | None,
    ) -> None:
        self._probe = probe
        self._networks: dict[str, Callable[[Image.Image], Array]] = {"dino": probe.dino}
        if inception:
            self._networks["inception"] = inception
        self._clip, self._generated = clip, dict[str, _ImageStatistics]()
        reference_pairs = ((sample, sample.image) for sample in reference_samples)
        self._reference_features = self._compute_statistics(reference_pairs, None, False).features
        self._real = self._compute_statistics(((sample, sample.image) for sample in samples), clip, True)

    def compute_metrics(self, key: str, label: str, images: Pairs, use_scenes: bool) -> Iterator[Metric]:
        """Set `use_scenes` if each image was generated from its sample's exact scene."""
        generated, real = self._compute_statistics(images, self._clip, use_scenes), self._real
        self._generated[key] = generated
        count = len(generated.features["dino"])
        for kind, name, network, distance in DISTANCES:
            if network in self._networks:
                reference = self._reference_features[network]
                value, real_value = (distance(side.features[network], reference) for side in (generated, real))
                yield Metric(f"{kind}_{key}", f"{name}, {label}", value, "", count, real_value)
        if self._clip:
            value, real_value = (float(np.mean(side.clip_scores)) for side in (generated, real))
            yield Metric(f"clip_{key}", f"CLIP score, {label}", value, "", count, real_value)
        if use_scenes:
            value = generated.iou.compute_mean() or 0
            yield Metric(f"miou_{key}", f"mIoU, {label}", value, "%", count, real.iou.compute_mean())

    def compute_class_metrics(self, key: str) -> Iterator[Metric]:
        """Yield the IoU of each class, in the images that `compute_metrics` received under `key` with their scenes."""
        iou, real_values = self._generated[key].iou, self._real.iou.compute_class_ious()
        for label, value in iou.compute_class_ious().items():
            name = make_printable(self._probe.classes[label].name)
            yield Metric(f"class_iou/{name}", f"IoU of {name}", value, "%", iou.image_counts[label], real_values[label])

    def compute_memorization_metrics(self, key: str, training: Iterable[Image.Image]) -> Iterator[Metric]:
        """Compare the images that `compute_metrics` received under `key` with their nearest `training` images."""
        training_features = np.array([self._probe.dino(image) for image in training])
        sides = (self._generated[key].features["dino"], self._real.features["dino"])
        similarities = [1 - cdist(side, training_features, "cosine").min(1) for side in sides]
        value, real_value = (float(np.mean(side)) for side in similarities)
        yield Metric("nearest", "Likeness to the nearest training picture", value, "", len(sides[0]), real_value)
        value, real_value = (float(np.mean(side > COPY_SIMILARITY_THRESHOLD)) for side in similarities)
        yield Metric("copies", "Copies of training pictures", value, "%", len(sides[0]), real_value)

    def _compute_statistics(self, pairs: Pairs, clip: ClipScorer | None, use_scenes: bool) -> _ImageStatistics:
        features, clip_scores, iou = defaultdict(list), [], MeanIoU()
        for sample, image in pairs:
            for name, network in self._networks.items():
                features[name].append(network(image))
            if clip:
                clip_scores.append(clip(image, sample.captions[0]))
            if use_scenes:
                prediction = self._probe.predict(image)
                labels = resolve_predicted_labels(prediction, sample.layers, self._probe.config.proxy_classes)
                iou.add(labels, sample.layers.labels)
        return _ImageStatistics({name: np.array(rows) for name, rows in features.items()}, clip_scores, iou)
