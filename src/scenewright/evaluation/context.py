"""The state shared by all metrics of an evaluation: test samples, feature extractors and the report."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import batched
from pathlib import Path

from PIL import Image
from rich.progress import Progress

from scenewright.data.dataset import Dataset, Sample
from scenewright.data.transforms import resize_to_grid
from scenewright.errors import ScenewrightError
from scenewright.evaluation import feature_extractors
from scenewright.evaluation.feature_extractors import ClipScorer, DinoFeatureExtractor, InceptionFeatureExtractor
from scenewright.evaluation.generation_metrics import GenerationEvaluator, render_mean_color_baseline
from scenewright.evaluation.segmentation_probe import SegmentationProbe
from scenewright.io.file_io import PathLike, check_writable
from scenewright.io.progress import create_progress
from scenewright.io.report import Metric, Report
from scenewright.models.base import ScenePipeline
from scenewright.models.warning_summary import summarize_warnings
from scenewright.networks.config import TokenModelConfig
from scenewright.scene.scene import Scene
from scenewright.training.perceptual import PerceptualFeatureExtractor
from scenewright.training.presets.common import VGG_MODEL_NAME
from scenewright.training.recipe import FeatureLossConfig

GENERATION_CHUNK_SIZE = 64  # test samples in memory at once


@dataclass(frozen=True)
class FeatureExtractorConfig:
    """Hub IDs or local directories; for Inception and VGG, weight files that replace the published ones."""

    dino: str = feature_extractors.DINO_MODEL_ID
    clip: str = feature_extractors.CLIP_MODEL_ID
    inception: str | None = None
    vgg: str | None = None


@dataclass(frozen=True)
class EvaluationContext:
    """The first `count` samples of `data` are the test set, and the next `count` the reference set for distances."""

    data: Dataset
    architecture: TokenModelConfig
    count: int
    extractor_config: FeatureExtractorConfig
    probe: SegmentationProbe
    progress: Progress
    report: Report

    def iterate_samples(self, description: str, start: int = 0) -> Iterator[Sample]:
        for index in self.progress.track(range(start, start + self.count), description=description):
            yield resize_to_grid(self.data[index], self.architecture)

    def generate_images(
        self, model: ScenePipeline, description: str, use_scenes: bool, guidance: float | None
    ) -> Iterator[tuple[Sample, Image.Image]]:
        """Generate an image for each test sample from its caption and, with `use_scenes`, its exact scene."""
        for chunk in batched(enumerate(self.iterate_samples(description)), GENERATION_CHUNK_SIZE, strict=False):
            seeds, samples = zip(*chunk, strict=True)
            pictures = model.generate_batch(
                [sample.captions[0] for sample in samples],
                scenes=[Scene(sample.layers, self.data.classes) for sample in samples] if use_scenes else None,
                seeds=seeds,
                sizes=[sample.image.size for sample in samples],
                guidances=[guidance] * len(samples),
            )
            yield from zip(samples, (picture.image for picture in pictures), strict=True)

    def compute_baseline_metrics(self) -> Iterator[Metric]:
        """Score images in which each class has its mean color in the test set."""
        images = render_mean_color_baseline(list(self.iterate_samples("flat")), len(self.data.classes))
        return self.generation_evaluator.compute_metrics("flat", "each class in its mean colour", images, False)

    @cached_property
    def generation_evaluator(self) -> GenerationEvaluator:
        inception = self._load_optional("FID", lambda: InceptionFeatureExtractor(self.extractor_config.inception))
        clip = self._load_optional("CLIP score", lambda: ClipScorer(self.extractor_config.clip))
        samples, reference_samples = self.iterate_samples("real"), self.iterate_samples("floor", self.count)
        return GenerationEvaluator(samples, reference_samples, self.probe, inception, clip)

    @cached_property
    def vgg(self) -> PerceptualFeatureExtractor | None:
        config = FeatureLossConfig(network=VGG_MODEL_NAME, weights=self.extractor_config.vgg, size=1)
        return self._load_optional("perceptual distance", lambda: PerceptualFeatureExtractor(config))

    def _load_optional[T](self, metric_name: str, load: Callable[[], T]) -> T | None:
        """If the network's weights are unavailable, record that `metric_name` is skipped and return None."""
        try:
            return load()
        except ScenewrightError as error:
            self.report.skipped[metric_name] = str(error)
            return None


@contextmanager
def open_evaluation_context(
    name: str,
    data: Dataset,
    architecture: TokenModelConfig,
    count: int,
    probe_image_count: int,
    probe_path: PathLike | None,
    extractor_config: FeatureExtractorConfig,
    source_description: str = "One image for each of {count} samples, with its index as the seed, and no re-ranking.",
) -> Iterator[EvaluationContext]:
    """Load the probe from `probe_path`, or train it on the samples after the test set and save it there."""
    # A covariance needs at least 2 images.
    if min(count, len(data) // 2) < 2 or probe_image_count < 1:
        values = f"{len(data)} images, count={count} and probe_image_count={probe_image_count}"
        raise ScenewrightError(f"an evaluation needs at least 4 images, count=2 and probe_image_count=1, got {values}")
    count = min(count, len(data) // 2)
    if probe_path and not Path(probe_path).exists():
        check_writable(probe_path)
    dino, progress = DinoFeatureExtractor(extractor_config.dino), create_progress()
    with summarize_warnings(), progress:
        if probe_path and Path(probe_path).exists():
            probe = SegmentationProbe.open(probe_path, dino, data.classes)
        else:
            indices = range(count, min(len(data), count + probe_image_count))
            samples = [resize_to_grid(data[index], architecture) for index in indices]
            probe = SegmentationProbe.train(samples, data.classes, dino, progress)
            if probe_path:
                probe.save(probe_path)
        report = Report(name, f"{source_description.format(count=count)} {_format_protocol(count, probe)}")
        yield EvaluationContext(data, architecture, count, extractor_config, probe, progress, report)


def _format_protocol(count: int, probe: SegmentationProbe) -> str:
    return (
        f"Distances are to {count} other real images, and grow as the sets shrink; the floor is that of the samples'"
        f" own images."
        f" Images are 8-bit, resized to 299 px by torch-fidelity for Inception and to 224 px (bicubic) for DINOv2."
        f" The judge is a head on {probe.dino.name}, trained on {probe.config.training_size} real images."
    )
