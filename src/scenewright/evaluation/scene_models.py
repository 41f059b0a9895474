"""Evaluates a model that generates from scenes: its tokenizers, image quality, and adherence to scene and prompt."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np

from scenewright.data.dataset import Dataset
from scenewright.data.subsets import remap_dataset_classes
from scenewright.data.transforms import resize_to_grid
from scenewright.errors import ScenewrightError
from scenewright.evaluation.benchmark import BenchmarkCase, build_sketch_case
from scenewright.evaluation.context import EvaluationContext, FeatureExtractorConfig, open_evaluation_context
from scenewright.evaluation.instance_metrics import score_case
from scenewright.evaluation.reconstruction import compute_image_metrics, compute_scene_metrics
from scenewright.io.file_io import PathLike
from scenewright.io.report import MAX_EXAMPLES, Example, Metric, Report
from scenewright.models.base import ScenePipeline
from scenewright.models.make_a_scene.pipeline import MakeAScenePipeline

MAX_MEMORIZATION_IMAGES = 5000  # training images to search for copies
GROUP_LABELS = {
    "sketch": "Sketched things that are hits",
    "unusual": "The same in unusual places",
    "stand-in": "Stand-in classes that become what is named",
    "text": "Text alone, right in every respect",
}


class EvaluationOptions(NamedTuple):
    """See `evaluate`. `training_indices` are the samples of the dataset that the model was trained on."""

    benchmarks: Mapping[str, Sequence[BenchmarkCase]]
    probe_image_count: int
    probe_path: PathLike | None
    extractor_config: FeatureExtractorConfig | None
    guidance: float | None
    training_indices: Sequence[int]


def evaluate_make_a_scene(model: MakeAScenePipeline, data: Dataset, count: int, options: EvaluationOptions) -> Report:
    with _open_context(model, data, count, options) as context:
        vgg = context.vgg and context.vgg.to(model.device)
        context.report.metrics += compute_image_metrics(model.components, context.iterate_samples("images"), vgg)
        context.report.metrics += compute_scene_metrics(model.components, context.iterate_samples("scenes"))
        return _evaluate_generation(model, context, options)


def evaluate_scene_model(model: ScenePipeline, data: Dataset, count: int, options: EvaluationOptions) -> Report:
    with _open_context(model, data, count, options) as context:
        context.report.skipped["the tokenizers"] = "only Make-A-Scene's are measured"
        return _evaluate_generation(model, context, options)


def _open_context(
    model: ScenePipeline, data: Dataset, count: int, options: EvaluationOptions
) -> AbstractContextManager[EvaluationContext]:
    if not any(entry.name in model.classes for entry in data.classes.entries):
        raise ScenewrightError(f"the data set has none of the classes of {model.name}")
    data = remap_dataset_classes(data, model.classes)
    probe_options = options.probe_image_count, options.probe_path, options.extractor_config or FeatureExtractorConfig()
    return open_evaluation_context(model.name, data, model.architecture, count, *probe_options)


def _evaluate_generation(model: ScenePipeline, context: EvaluationContext, options: EvaluationOptions) -> Report:
    model = model.allow_unusable_prompts()  # a caption may have no word that the model knows
    data, metrics, evaluator = context.data, context.report.metrics, context.generation_evaluator
    for key, label, use_scenes in (("text", "text alone", False), ("scene", "given the scene", True)):
        images = context.generate_images(model, label, use_scenes, options.guidance)
        metrics += evaluator.compute_metrics(key, label, images, use_scenes)
    if indices := options.training_indices[:MAX_MEMORIZATION_IMAGES]:
        training_images = (resize_to_grid(data[index], context.architecture).image for index in indices)
        metrics += evaluator.compute_memorization_metrics("scene", training_images)
    metrics += context.compute_baseline_metrics()
    samples, proxies = enumerate(context.iterate_samples("sketches")), context.probe.config.proxy_classes
    sketches = (build_sketch_case("sketch", sample, data.classes, seed, proxies) for seed, sample in samples)
    _run_benchmark(model, context, "", sketches, options.guidance)
    for name, cases in options.benchmarks.items():
        _run_benchmark(model, context, name, context.progress.track(cases, description=name), options.guidance)
    metrics += evaluator.compute_class_metrics("scene")
    return context.report


def _run_benchmark(
    model: ScenePipeline, context: EvaluationContext, name: str, cases: Iterable[BenchmarkCase], guidance: float | None
) -> None:
    scores, reference_scores = defaultdict[str, list[bool]](list), defaultdict[str, list[bool]](list)
    probe, proxies, report = context.probe, context.probe.config.proxy_classes, context.report
    prefix, case_counts = f"{name}: " if name else "", Counter[str]()
    for seed, case in enumerate(cases):
        group, scene, reference = case.group, case.scene, case.reference_image
        if scene and not case.expected:
            continue
        size = reference.size if reference else None
        image = model.generate(case.text, scene=scene, seed=seed, size=size, guidance=guidance).image
        scores[group] += (hits := score_case(case, probe.predict(image), proxies))
        reference_scores[group] += score_case(case, probe.predict(reference), proxies) if reference else []
        case_counts[group] += 1
        if case_counts[group] <= MAX_EXAMPLES:
            sketch = scene.image if scene else None
            report.examples.append(Example(prefix + GROUP_LABELS[group], case.text, sketch, image, not all(hits)))
    for group, hits in scores.items():
        key, label = "_".join(filter(None, (name, group))), prefix + GROUP_LABELS[group]
        reference_mean = float(np.mean(reference_scores[group])) if reference_scores[group] else None
        report.metrics.append(Metric(key, label, float(np.mean(hits)), "%", len(hits), reference_mean))
