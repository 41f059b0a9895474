"""Trains a Make-A-Scene model: selects its stages, divides the time budget, and runs each stage's task in order."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from statistics import median_low
from typing import Any

import torch

from scenewright.data.dataset import Dataset
from scenewright.data.statistics import DatasetStatistics
from scenewright.data.streaming import ShardStream, get_stream
from scenewright.data.subsets import split_dataset
from scenewright.errors import ScenewrightError, warn
from scenewright.io.run_directory import compute_digest
from scenewright.models.make_a_scene.components import MakeASceneComponents
from scenewright.models.model_card import format_model_card
from scenewright.models.registry import MAKE_A_SCENE, get_model_kind, import_reference
from scenewright.models.state_dict import init_empty_weights
from scenewright.networks.config import MODEL_VERSION, ArchitectureConfig, MakeASceneConfig
from scenewright.training.initialization import InitialState, initialize_from_pretrained, initialize_from_scratch
from scenewright.training.presets import PRESETS
from scenewright.training.recipe import (
    ImageTokenizerStageConfig,
    Recipe,
    SceneTokenizerStageConfig,
    SegmenterStageConfig,
    StageConfig,
    TransformerStageConfig,
    is_enabled,
)
from scenewright.training.run import TrainingRun
from scenewright.training.sharding import gather_components, shard_components
from scenewright.training.stream_tokenization import StreamedTokens, tokenize_stream
from scenewright.training.tasks.image_decoder import ImageDecoderTask, RefinerTask
from scenewright.training.tasks.image_tokenizer import ImageTokenizerTask
from scenewright.training.tasks.scene_tokenizer import SceneTokenizerTask
from scenewright.training.tasks.segmenter import SegmenterTask
from scenewright.training.tasks.transformer import TokenSource, TransformerTask
from scenewright.training.token_cache import TokenDataset, tokenize_dataset
from scenewright.training.tokenization import OnlineTokenDataset
from scenewright.training.trainer import Trainer, TrainingBudget, TrainingTask

MIN_BUDGET_FRACTION = 0.25  # of a stage's time budget, which it gets however long tokenization took
MIN_SIZE_FRACTION = 0.75  # of a decoder stage's output size, for an image to have detail that the stage can learn
SIZE_SAMPLE_COUNT = 15
MAX_AUGMENTATIONS = 40  # of one image
AUGMENTATIONS_PER_MINUTE = 250  # of the budget, so that tokenization takes about a tenth of it on a CPU
DESCRIPTION = "Make-A-Scene (Gafni et al., 2022): text, and optionally a scene, give a picture."


def train_make_a_scene(
    data: Dataset,
    recipe: Recipe | None,
    base_directory: Path | None,
    stage_names: Sequence[str] | None,
    run: TrainingRun,
) -> None:
    base = MakeASceneComponents.load(base_directory) if base_directory else None
    statistics = DatasetStatistics.from_dataset(data, run.distributed.device)
    if recipe is None:
        run = replace(run, preset_name=_select_default_preset(base, statistics))
    recipe = run.read_recorded_recipe() or recipe or PRESETS[run.preset_name]
    torch.manual_seed(run.seed)
    recipe = _remove_untrainable_upsamplers(recipe, data)
    is_sharded = recipe.use_fsdp and run.distributed.world_size > 1
    if base:
        state = initialize_from_pretrained(base, recipe, data, statistics)
    else:
        with init_empty_weights() if is_sharded and not run.distributed.is_main_process else nullcontext():
            state = initialize_from_scratch(recipe, data, statistics)
    components, (training, validation) = state.components, split_dataset(state.data, run.validation_size)
    recipe = recipe.with_architecture(components.config.architecture)
    recipe = recipe.with_micro_batches(run.micro_batches_per_step, run.distributed.world_size)
    if components.upsampler and not recipe.enlarge:  # training the decoder alone would break its upsampler
        recipe = recipe.model_copy(update={"decoder": None, "polish": None})
    stages = _select_stages(recipe, stage_names, state)
    base_digest = base and compute_digest([base.config.model_dump(), base.transformer.text.logits.tolist()])
    settings = {"recipe": recipe.model_dump(mode="json"), "stages": list(stages), "starting model": base_digest}
    del base, state  # so that their full networks are freed
    if is_sharded:
        components = shard_components(components, run.distributed)
    with run.open_trainer({**settings, "data": statistics.digest}) as trainer:
        scheduler = StageScheduler(trainer, stages, run.minutes, run.steps)
        augmentation_count = _count_augmentations(recipe, statistics, len(training), run.minutes)
        components, stream = components.to(run.distributed.device), get_stream(data)
        streamed_count = _run_stages(scheduler, components, training, validation, augmentation_count, stream)
        if is_sharded:
            components = gather_components(components, run.distributed)
        history = [*components.config.history]
        for name, stage in stages.items():
            samples = range(len(training) + streamed_count * isinstance(stage, TransformerStageConfig))
            history.append(run.build_stage_record(name, *scheduler.totals[name], samples, validation))
        config = components.config.model_copy(update={"version": MODEL_VERSION, "history": tuple(history)})
        class_names = ", ".join(sorted(components.classes[label].name for label in config.labels))
        scope = f"It draws only what that data shows. Its classes: {class_names}."
        card = format_model_card(DESCRIPTION, data.credit, scope, components.networks, config.history)
        dtype = torch.int8 if recipe.int8_weights else torch.float16
        run.save_on_main_process(lambda: replace(components, config=config).save(run.output_directory, card, dtype))


@dataclass
class StageScheduler:
    """Gives each stage its budget, out of the time that the earlier stages left."""

    trainer: Trainer
    stages: dict[str, StageConfig]
    minutes: float | None
    steps: int | None
    elapsed_seconds: float = 0.0
    totals: dict[str, tuple[int, float]] = field(default_factory=dict)  # steps and seconds of each finished stage

    def run_stage(self, name: str, task: TrainingTask, validation: Any = None) -> None:
        stage = self.stages[name]
        budget = TrainingBudget(steps=self.steps or stage.steps)
        if self.minutes:
            weights = {key: config.time_budget_weight for key, config in self.stages.items()}
            remaining_weight = sum(weight for key, weight in weights.items() if key not in self.totals)
            seconds_per_weight = (self.minutes * 60 - self.elapsed_seconds) / remaining_weight
            minimum = MIN_BUDGET_FRACTION * self.minutes * 60 / sum(weights.values())
            budget = TrainingBudget(seconds=stage.time_budget_weight * max(seconds_per_weight, minimum))
        self.totals[name] = self.trainer.run_stage(name, task, stage, budget, validation)
        self.elapsed_seconds += self.totals[name][1]


def _select_default_preset(base: MakeASceneComponents | None, statistics: DatasetStatistics) -> str:
    """Only rendered illustrations come with instance attributes. Any other dataset is treated as photos."""
    preset_name = (get_model_kind(base.config) if base else MAKE_A_SCENE).default_preset
    if base and not preset_name and _is_trained_photo_model(base.config):
        return "finetune"
    return preset_name or ("illustration" if statistics.attribute_counts else "small")


def _is_trained_photo_model(config: MakeASceneConfig) -> bool:
    return config.architecture.image_tokenizer.backbone.kind == "conv" and not config.missing_stages


def _select_stages(recipe: Recipe, names: Sequence[str] | None, state: InitialState) -> dict[str, StageConfig]:
    stages, config = recipe.get_stages(), state.components.config
    if names is None:
        return {name: stage for name, stage in stages.items() if name not in state.frozen_stages}
    if not names or set(names) - set(stages):
        raise ScenewrightError(f"the stages of this run are {', '.join(stages)}; name one or more of them")
    if config.history and {"scene", "image"} & set(names) and "transformer" not in (*names, *config.missing_stages):
        raise ScenewrightError("training a tokenizer changes the tokens, so the transformer stage must run too")
    return {name: stage for name, stage in stages.items() if name in names}


def _count_augmentations(recipe: Recipe, statistics: DatasetStatistics, image_count: int, minutes: float | None) -> int:
    """Return how often each image is tokenized. By default, images at the model's own sizes are not augmented."""
    model_sizes = set(map(recipe.architecture.get_image_size, recipe.architecture.grids))
    if statistics.sizes <= model_sizes and not recipe.transformer.augment:
        return 1
    total = min(recipe.augmented_sample_count, (minutes or math.inf) * AUGMENTATIONS_PER_MINUTE)
    return min(MAX_AUGMENTATIONS, max(1, int(total / image_count)))


def _run_stages(
    scheduler: StageScheduler,
    components: MakeASceneComponents,
    data: Dataset,
    validation: Dataset,
    augmentation_count: int,
    stream: ShardStream | None,
) -> int:
    """Return the number of samples from `stream`, which only the transformer's stages train on."""
    trainer, streamed = scheduler.trainer, StreamedTokens([], 0)
    load_validation_tokens = cache(lambda: tokenize_dataset(validation, components, trainer, "held-out"))
    cached_tokens: TokenDataset | None = None
    for name, stage in scheduler.stages.items():
        torch.manual_seed(trainer.seed)  # a task's new networks must not depend on which stages this process ran
        if not isinstance(stage, TransformerStageConfig):
            scheduler.run_stage(name, _create_task(name, stage, components, data), validation)
            continue
        tokens: TokenSource
        if is_enabled(stage.tokenize_online, trainer.distributed.device.type) and not stream:
            tokens = OnlineTokenDataset(data, components)
        else:
            if cached_tokens is None:
                if stream:  # indexed and streamed samples have equal weight
                    streamed, augmentation_count = tokenize_stream(stream, components, trainer, stage.augment), 1
                cached_tokens = tokenize_dataset(
                    data, components, trainer, "tokens", augmentation_count, stage.augment, streamed.paths
                )
                scheduler.elapsed_seconds += cached_tokens.seconds / trainer.distributed.world_size
                if count := cached_tokens.truncated_caption_count:
                    warn(f"{count:,} captions were cut to {components.config.architecture.max_text_length} tokens")
            tokens = cached_tokens
        scheduler.run_stage(name, TransformerTask(components, stage, tokens, data), load_validation_tokens())
    return streamed.sample_count


def _create_task(name: str, stage: StageConfig, components: MakeASceneComponents, data: Dataset) -> TrainingTask:
    config = components.config
    match stage:
        case SceneTokenizerStageConfig():
            return SceneTokenizerTask(components.scene_tokenizer, config, stage, data)
        case ImageTokenizerStageConfig() if name == "image":
            return ImageTokenizerTask(components.image_tokenizer, config.architecture, stage, data, components.device)
        case ImageTokenizerStageConfig() if name == "refine":
            return RefinerTask(components, stage, data)
        case ImageTokenizerStageConfig():
            return ImageDecoderTask(components, stage, data, scale=1 if name == "decoder" else 2)
        case SegmenterStageConfig():
            return SegmenterTask(components, stage, data)
    return import_reference(get_model_kind(config).tasks[name])(components, stage, data)


def _remove_untrainable_upsamplers(recipe: Recipe, data: Dataset) -> Recipe:
    """Drop each upsampling stage for which most images are too small.

    A new model then lacks that network, and a fine-tuned one keeps it unchanged.
    """
    architecture = recipe.architecture
    scale = _measure_median_scale(data, architecture) if recipe.enlarge else 0
    for stage, network, output_scale in (("refine", "refiner", 4), ("enlarge", "upsampler", 2)):
        if scale < MIN_SIZE_FRACTION * output_scale:
            architecture = architecture.model_copy(update={network: None})
            recipe = recipe.model_copy(update={stage: None, "architecture": architecture})
    return recipe


def _measure_median_scale(data: Dataset, architecture: ArchitectureConfig) -> float:
    """Return the size of the images relative to their canvas."""
    scales = []
    for index in range(0, len(data), math.ceil(len(data) / SIZE_SAMPLE_COUNT) or 1):
        size = data.load_large_image(index, architecture.max_scale).size
        canvas_size = architecture.get_image_size(architecture.find_nearest_grid(*size))
        scales.append(min(size[0] / canvas_size[0], size[1] / canvas_size[1]))
    return median_low(scales or [0])
