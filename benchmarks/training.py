"""Compares our training recipes with the paper's on the storybook data set, by wall time.

The paper's recipe gets five times as long, and the best of several learning rates. Both use the same data, trainer,
precision and schedule shape.
"""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from rich.console import Console
from rich.progress import Progress
from torch import nn

from scenewright.data.storybook.world import Storybook
from scenewright.models.make_a_scene.components import MakeASceneComponents, build_transformer
from scenewright.models.model_directory import DEFAULT_MODEL, resolve_model_directory
from scenewright.networks.config import CodebookConfig, VqganConfig, VQModelConfig
from scenewright.networks.preprocessing import images_to_tensor
from scenewright.networks.vq.model import VQModel
from scenewright.training.distributed import create_accelerator
from scenewright.training.presets import PRESETS
from scenewright.training.recipe import WARMUP_DECAY, OptimizerConfig, StageConfig, TransformerStageConfig
from scenewright.training.tasks.image_tokenizer import ImageTokenizerTask
from scenewright.training.tasks.transformer import TransformerTask
from scenewright.training.token_cache import tokenize_dataset
from scenewright.training.trainer import Trainer, TrainingBudget, TrainingTask

RECIPE = PRESETS["illustration"]
PAPER_MINUTES, OUR_MINUTES, TRIAL_MINUTES = 20, (1, 4), 1
SAMPLE_COUNT, TOKENIZED_COUNT, VALIDATION_COUNT = 16_384, 8192, 256
SEED, VALIDATION_SEED = 101, 102

Row = tuple[str, str]


def create_trainer(directory: str | Path) -> Trainer:
    return Trainer(Path(directory), SEED, Progress(console=Console(stderr=True)))


@dataclass(frozen=True)
class RecipeComparison:
    """`score` returns validation metrics. `best` (min or max) applied to the first one selects the learning rate."""

    paper: Callable[[float], tuple[TrainingTask, StageConfig]]
    rates: tuple[float, ...]
    ours: Callable[[], tuple[TrainingTask, StageConfig]]
    score: Callable[[nn.Module], dict[str, float]]
    best: Callable[..., float]

    def run(self) -> Iterator[Row]:
        trials = {}
        for rate in self.rates:
            trials[rate], text = self._train(lambda rate=rate: self.paper(rate), TRIAL_MINUTES)
            yield f"paper, rate {rate:g}, {TRIAL_MINUTES} min", text
        rate = self.best(trials, key=trials.get)
        yield f"**paper, rate {rate:g}, {PAPER_MINUTES} min**", self._train(lambda: self.paper(rate), PAPER_MINUTES)[1]
        for minutes in OUR_MINUTES:
            yield f"**ours, {minutes} min**", self._train(self.ours, minutes)[1]

    def _train(self, build_task: Callable[[], tuple[TrainingTask, StageConfig]], minutes: float) -> tuple[float, str]:
        torch.manual_seed(SEED)
        task, stage = build_task()
        with tempfile.TemporaryDirectory() as directory:
            trainer = create_trainer(directory)
            with trainer.progress:
                steps, _ = trainer.run_stage("benchmark", task, stage, TrainingBudget(seconds=60 * minutes))
        with torch.no_grad():
            metrics = self.score(task.model)
        text = ", ".join(f"{name} {value:.3f}" for name, value in metrics.items())
        return next(iter(metrics.values())), f"{text} ({steps} steps)"


def _compute_metric(task: TrainingTask, rng: np.random.Generator, name: str) -> float:
    return task.compute_loss(task.load_batch(task.data, rng), rng, 1).metrics[name].item()


def _build_adam_config(rate: float, betas: tuple[float, float]) -> OptimizerConfig:
    return OptimizerConfig(learning_rate=rate, betas=betas, schedule=WARMUP_DECAY)


def benchmark_tokenizer() -> Iterator[Row]:
    """Image tokenizer: validation PSNR in dB"""
    data, validation, device = (
        Storybook(SAMPLE_COUNT, SEED),
        Storybook(VALIDATION_COUNT, VALIDATION_SEED),
        create_accelerator().device,
    )
    architecture = RECIPE.architecture
    # The narrowest VQGAN, because the paper's width would complete only a few dozen steps.
    vqgan = VQModelConfig(
        backbone=VqganConfig(width=32, multipliers=(1, 1, 2, 2, 4)),
        quantizer=CodebookConfig(size=architecture.image_tokenizer.quantizer.size),
    )

    def build_task(config: VQModelConfig, **changes: object) -> tuple[TrainingTask, StageConfig]:
        stage = RECIPE.image.model_copy(update=changes)
        return ImageTokenizerTask(VQModel(config, 3), architecture, stage, data, device), stage

    def compute_metrics(trained: nn.Module) -> dict[str, float]:
        network = trained["tokenizer"]
        task, rng = (
            ImageTokenizerTask(network, architecture, RECIPE.image, validation, device),
            np.random.default_rng(0),
        )
        images = (images_to_tensor([validation[index].image], device) for index in range(48))
        errors = torch.stack([(network(target)[0].clamp(-1, 1) - target).square().mean() for target in images])
        return {
            "object crops": float(np.mean([_compute_metric(task, rng, "psnr") for _ in range(3)])),
            "whole images": (10 * (4 / errors).log10()).mean().item(),
        }

    return RecipeComparison(
        paper=lambda rate: build_task(vqgan, micro_batch_size=6, optimizer=_build_adam_config(rate, (0.5, 0.9))),
        rates=(4e-4, 1.5e-3, 4e-3),
        ours=lambda: build_task(architecture.image_tokenizer),
        score=compute_metrics,
        best=max,
    ).run()


def benchmark_transformer() -> Iterator[Row]:
    """Transformer: validation image loss in nats per token"""
    data, validation = Storybook(TOKENIZED_COUNT, SEED), Storybook(VALIDATION_COUNT, VALIDATION_SEED)
    bundled = MakeASceneComponents.load(resolve_model_directory(DEFAULT_MODEL)).to(create_accelerator().device)
    # Neither recipe is conditioned on instance attributes, which only ours could use.
    bundled = replace(bundled, config=bundled.config.model_copy(update={"attribute_vocabulary": {}}), extensions={})
    plain = TransformerStageConfig(
        steps=1, time_budget_weight=1, micro_batch_size=4, optimizer=_build_adam_config(1, (0.9, 0.96))
    )

    with tempfile.TemporaryDirectory() as directory:
        tokens, validation_tokens = (
            tokenize_dataset(split, bundled, create_trainer(Path(directory, str(len(split)))))
            for split in (data, validation)
        )

        def build_task(stage: TransformerStageConfig, **changes: object) -> tuple[TrainingTask, StageConfig]:
            architecture = bundled.config.architecture.model_copy(update=changes)
            config = bundled.config.model_copy(update={"architecture": architecture})
            transformer = build_transformer(config)
            components = replace(bundled, config=config, transformer=transformer)
            return TransformerTask(components, stage, tokens, data), stage

        def compute_metrics(trained: nn.Module) -> dict[str, float]:
            task = TransformerTask(replace(bundled, transformer=trained), plain, validation_tokens, validation)
            rng = np.random.default_rng(0)
            return {"loss": float(np.mean([_compute_metric(task, rng, "image") for _ in range(48)]))}

        # Both learn the same task, so ours also omits guidance, sketch and inpainting samples.
        optimizer = RECIPE.transformer.optimizer.model_copy(update={"schedule": WARMUP_DECAY})
        ours = plain.model_copy(update={"optimizer": optimizer, "micro_batch_size": 8, "window_crop_prob": 0.5})
        yield from RecipeComparison(
            paper=lambda rate: build_task(
                plain.model_copy(update={"optimizer": _build_adam_config(rate, (0.9, 0.96))}), spatial_conditioning=None
            ),
            rates=(5e-4, 1.5e-3, 4e-3),
            ours=lambda: build_task(ours),
            score=compute_metrics,
            best=min,
        ).run()
