"""`ablate`: the paper's table 2 at a small scale, with a row for our scene features by position.

All variants share the encoders. Three transformers and three decoders are trained, with equal budgets in each group.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
import torch
from PIL import Image

from scenewright.data.dataset import Dataset, Sample
from scenewright.data.subsets import Subset
from scenewright.errors import ScenewrightError
from scenewright.evaluation.context import FeatureExtractorConfig, open_evaluation_context
from scenewright.evaluation.feature_extractors import DinoFeatureExtractor
from scenewright.evaluation.reconstruction import compute_image_metrics
from scenewright.io.file_io import PathLike
from scenewright.io.report import MAX_EXAMPLES, Example, Report
from scenewright.io.run_directory import compute_digest, lock_run_directory
from scenewright.models import model_directory
from scenewright.models.make_a_scene.components import MakeASceneComponents, build_transformer
from scenewright.models.make_a_scene.pipeline import MakeAScenePipeline
from scenewright.models.registry import MAKE_A_SCENE, get_recipe_kind
from scenewright.networks.config import BaseConfig
from scenewright.scene.layers import SegmentationMaps
from scenewright.training.distributed import create_accelerator
from scenewright.training.pipeline import train
from scenewright.training.presets import find_recipe
from scenewright.training.recipe import Recipe


class AblationVariant(NamedTuple):
    key: str
    label: str
    transformer: str
    decoder: str
    guided: bool = False
    given_scene: bool = False


VARIANTS = (
    AblationVariant("base", "base", "sceneless", "plain"),
    AblationVariant("scene", "+ scene tokens", "prefix", "plain"),
    AblationVariant("face", "+ face-aware", "prefix", "face"),
    AblationVariant("guidance", "+ guidance", "prefix", "face", guided=True),
    AblationVariant("object", "+ object-aware", "prefix", "object", guided=True),
    AblationVariant("given", "+ given scene", "prefix", "object", guided=True, given_scene=True),
    AblationVariant("position", "+ features by position", "position", "object", guided=True, given_scene=True),
)
DISABLED_LOSSES = {"plain": ("face", "objects"), "face": ("objects",), "object": ()}  # of each decoder's losses
TOKENIZERS_FRACTION, TRANSFORMER_FRACTION, DECODER_FRACTION = 0.31, 0.18, 0.05  # of the time budget, per run


class _BlankSceneDataset(Subset):
    """Every scene is filled with `blank_label`, so its tokens carry no information."""

    def __init__(self, data: Dataset, blank_label: int) -> None:
        super().__init__(data, len(data), int)
        self._blank_label = blank_label

    def __getitem__(self, index: int) -> Sample:
        sample = super().__getitem__(index)
        labels = np.full_like(sample.layers.labels, self._blank_label)
        return sample._replace(layers=SegmentationMaps.blank(*sample.image.size)._replace(labels=labels), attributes={})


@dataclass(frozen=True)
class _AblationRunner:
    """Trains each model in a subdirectory of `output`, unless it is already there."""

    output: Path
    minutes: float | None
    steps: int | None
    seed: int

    def train(
        self, name: str, data: Dataset, recipe: Recipe, stages: str, time_fraction: float, base_name: str = ""
    ) -> MakeASceneComponents:
        directory, minutes = self.output / name, self.minutes and self.minutes * time_fraction
        if not (directory / model_directory.CONFIG_FILE).exists():
            run = partial(train, data, directory, preset=recipe, minutes=minutes, steps=self.steps, seed=self.seed)
            run(start_from=self.output / base_name if base_name else None, stages=stages.split(), held_out=0)
        return MakeASceneComponents.load(directory).to(create_accelerator().device)


def ablate(
    data: Dataset,
    output: PathLike,
    *,
    preset: str | Recipe = "illustration",
    minutes: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    count: int = 200,
    probe_image_count: int = 2000,
    probe_path: PathLike | None = None,
    extractor_config: FeatureExtractorConfig | None = None,
) -> Report:
    """Train and evaluate every variant in the directory `output`. Repeating the call resumes it.

    The first 2 x `count` samples are excluded from training, as the test set and the reference set.
    """
    recipe = _simplify_recipe(find_recipe(preset) if isinstance(preset, str) else preset)
    if min(count, len(data) // 4) < 2:
        raise ScenewrightError(f"an ablation needs at least 8 images and count=2, got {len(data)} and count={count}")
    output, count = Path(output), min(count, len(data) // 4)
    extractor_config = extractor_config or FeatureExtractorConfig()
    DinoFeatureExtractor(extractor_config.dino)  # if it is unavailable, fail before training
    settings = {"recipe": recipe.model_dump(mode="json"), "minutes": minutes, "steps": steps, "seed": seed}
    digest = compute_digest([len(data), data.get_metadata(0).captions])
    with lock_run_directory(output, output, {**settings, "count": count, "data": digest}):
        runner = _AblationRunner(output, minutes, steps, seed)
        training = Subset(data, len(data) - 2 * count, lambda index: 2 * count + index)
        shared = runner.train("tokenizers", training, recipe, "scene image", TOKENIZERS_FRACTION)
        transformers = _train_transformers(runner, training, recipe, shared)
        decoders = {}
        for name, losses in DISABLED_LOSSES.items():
            decoder_recipe = recipe.with_stage_fields(polish=dict.fromkeys(losses))
            decoders[name] = runner.train(name, training, decoder_recipe, "polish", DECODER_FRACTION, "tokenizers")

    probe_options = probe_image_count, probe_path or output / "judge.safetensors", extractor_config
    with open_evaluation_context("ablation", data, recipe.architecture, count, *probe_options) as context:
        metrics = context.report.metrics
        for variant in VARIANTS:
            tokenizer = decoders[variant.decoder].image_tokenizer
            components = replace(transformers[variant.transformer], image_tokenizer=tokenizer)
            model = MakeAScenePipeline.from_components(components, variant.key)
            images = context.generate_images(model, variant.label, variant.given_scene, None if variant.guided else 1)
            images = _record_examples(images, f"{VARIANTS.index(variant) + 1}. {variant.label}", context.report)
            evaluator = context.generation_evaluator
            metrics += evaluator.compute_metrics(variant.key, variant.label, images, variant.given_scene)
        for name, components in decoders.items():
            vgg = context.vgg and context.vgg.to(components.device)
            for metric in compute_image_metrics(components, context.iterate_samples(name), vgg):
                metrics.append(metric._replace(key=f"{metric.key}_{name}", label=f"{metric.label}, {name} decoder"))
        metrics.sort(key=lambda metric: metric.key.rpartition("_")[0])
    return context.report


def _simplify_recipe(recipe: BaseConfig) -> Recipe:
    """Remove the networks that no variant measures, and the augmentations that need spatial conditioning."""
    recipe = cast(Recipe, recipe)
    if not (get_recipe_kind(recipe) is MAKE_A_SCENE and recipe.polish and recipe.architecture.spatial_conditioning):
        raise ScenewrightError("an ablation needs a preset with scene features and a polish stage, such as small")
    no_decoder_conditioning = {"decoder_box_width": None, "decoder_scene": False, "drawings": None}
    features = recipe.architecture.spatial_conditioning.model_copy(update=no_decoder_conditioning)
    fields = {"spatial_conditioning": features, **dict.fromkeys(("layout_model", "segmenter", "upsampler", "refiner"))}
    recipe = recipe.model_copy(update={"architecture": recipe.architecture.model_copy(update=fields), "enlarge": None})
    disabled = dict.fromkeys(("sketch_prob", "inpainting_prob", "token_masking_prob"), 0)
    return recipe.with_stage_fields(transformer=disabled, guidance=disabled)


def _train_transformers(
    runner: _AblationRunner, data: Dataset, recipe: Recipe, shared: MakeASceneComponents
) -> dict[str, MakeASceneComponents]:
    architecture = shared.config.architecture.model_copy(update={"spatial_conditioning": None})
    config = shared.config.model_copy(update={"architecture": architecture})
    torch.manual_seed(runner.seed)
    untrained = replace(shared, config=config, transformer=build_transformer(config))
    untrained.save(runner.output / "featureless", "Untrained.")
    blank_label = min(config.labels, key=lambda label: label in config.thing_labels)
    inputs: dict[str, tuple[Dataset, str]] = {
        "sceneless": (_BlankSceneDataset(data, blank_label), "featureless"),
        "prefix": (data, "featureless"),
        "position": (data, "tokenizers"),
    }
    return {
        name: runner.train(name, samples, recipe, "transformer guidance", TRANSFORMER_FRACTION, base_name)
        for name, (samples, base_name) in inputs.items()
    }


def _record_examples(
    images: Iterable[tuple[Sample, Image.Image]], group: str, report: Report
) -> Iterator[tuple[Sample, Image.Image]]:
    for index, (sample, image) in enumerate(images):
        if index < MAX_EXAMPLES:
            report.examples.append(Example(group, sample.captions[0], None, image))
        yield sample, image
