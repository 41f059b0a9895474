"""The setup and teardown of a training run, for any kind of model."""

import math
from collections.abc import Callable, Iterator, Mapping, Sized
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError
from rich.console import Console
from rich.progress import Progress, TextColumn

from scenewright.errors import ScenewrightError
from scenewright.io.run_directory import check_directory_unused, lock_run_directory, read_run_record
from scenewright.models import model_directory
from scenewright.models.validation import build_seed_range
from scenewright.networks.config import StageRecord
from scenewright.training.distributed import DistributedContext
from scenewright.training.recipe import Recipe, StageConfig
from scenewright.training.trainer import Trainer, TrainingBudget

WORK_DIRECTORY = "training"  # the model's subdirectory for checkpoints, tokens, previews and logs
# A record without the key "preset" is identified by the steps of its `image` stage.
UNNAMED_PRESETS = {2700: "small", 54_000: "base", 800_000: "paper-256", 940_000: "paper-512"}


def check_output_directory(output: Path) -> None:
    if (output / model_directory.CONFIG_FILE).exists():
        raise ScenewrightError(f"{output} already holds a finished model; choose another directory")
    check_directory_unused(output, output / WORK_DIRECTORY)


@dataclass(frozen=True)
class TrainingRun:
    """The arguments of `train`, apart from the dataset and the recipe."""

    output_directory: Path
    minutes: float | None
    steps: int | None
    validation_size: int
    micro_batches_per_step: int | None
    seed: int
    preset_name: str = ""  # empty for a custom recipe
    distributed: DistributedContext = field(default_factory=DistributedContext)

    def __post_init__(self) -> None:
        if self.minutes is not None and self.steps is not None:
            raise ScenewrightError(f"give minutes or steps, not both; got minutes={self.minutes}, steps={self.steps}")
        limits = {"minutes": self.minutes, "steps": self.steps, "accumulate": self.micro_batches_per_step}
        for name, value in limits.items():
            if value is not None and not 0 < value < math.inf:
                raise ScenewrightError(f"{name} must be finite and above 0, got {value}")
        build_seed_range(self.seed)
        check_output_directory(self.output_directory)

    def read_recorded_recipe(self) -> Recipe | None:
        """Return the recipe of an interrupted run of the same preset, which a later release may define differently."""
        record = read_run_record(self.output_directory / WORK_DIRECTORY)
        try:
            recipe = Recipe.model_validate(record.get("recipe"))
        except ValidationError:  # no run was started, or one that `open_trainer` will refuse
            return None
        recorded_name = record.get("preset", UNNAMED_PRESETS.get(recipe.image.steps))
        return recipe if self.preset_name and recorded_name == self.preset_name else None

    @contextmanager
    def open_trainer(self, settings: Mapping[str, Any]) -> Iterator[Trainer]:
        """Start the run, or resume one that had the same `settings`."""
        output, is_main = self.output_directory, self.distributed.is_main_process
        arguments = {"minutes": self.minutes, "steps": self.steps, "seed": self.seed}
        settings = {**settings, **arguments, "held-out pictures": self.validation_size}  # the keys of run.json
        columns = (*Progress.get_default_columns(), TextColumn("{task.fields[metrics]}"))
        with ExitStack() as stack:
            with self.distributed.main_process_first():
                if is_main:
                    lock = lock_run_directory(output, output / WORK_DIRECTORY, settings, {"preset": self.preset_name})
                    stack.enter_context(lock)
                    check_output_directory(output)  # another run may have finished while the dataset was loaded
            progress = stack.enter_context(Progress(*columns, console=Console(stderr=True), disable=not is_main))
            yield Trainer(output / WORK_DIRECTORY, self.seed, progress, self.distributed)

    def build_budget(self, stage: StageConfig) -> TrainingBudget:
        """Return the budget of a run's only stage."""
        return TrainingBudget(seconds=60 * self.minutes) if self.minutes else TrainingBudget(self.steps or stage.steps)

    def build_stage_record(
        self, stage: str, steps: int, seconds: float, training: Sized, validation: Sized
    ) -> StageRecord:
        device, processes = self.distributed.device.type, self.distributed.world_size
        hardware = f"CPU threads: {torch.get_num_threads()}" if device == "cpu" else device
        return StageRecord(
            stage=stage,
            steps=steps,
            minutes=round(seconds / 60, 1),
            training_size=len(training),
            validation_size=len(validation),
            seed=self.seed,
            hardware=hardware + f", in each of {processes} processes" * (processes > 1),
        )

    def save_on_main_process(self, save: Callable[[], None]) -> None:
        """Call `save` on the main process, while the other ranks wait."""
        with self.distributed.main_process_first():
            if self.distributed.is_main_process:
                save()
