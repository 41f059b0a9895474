"""The training loop. A task supplies the networks, the batches, the loss and a preview."""

import math
import time
import zlib
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from PIL import Image
from rich.progress import Progress
from torch import Tensor, nn

from scenewright.data.prefetch import prefetch_map
from scenewright.errors import ScenewrightError
from scenewright.io.file_io import write_atomically
from scenewright.networks.transfer import copy_to_device
from scenewright.networks.transformer import TransformerBlock
from scenewright.networks.vq.conv import ConvNextBlock, ResidualBlock
from scenewright.networks.vq.quantizers import VectorQuantizer
from scenewright.training.checkpoints import CheckpointManager
from scenewright.training.distributed import DistributedContext, gather_full_tensor
from scenewright.training.metrics import open_metrics_logger
from scenewright.training.optimizers import build_optimizers
from scenewright.training.recipe import StageConfig, is_enabled
from scenewright.training.throughput import get_peak_flops
from scenewright.training.weight_average import WeightAverage

CHECKPOINT_SECONDS = 120
LOG_STEPS = 50
VALIDATIONS_PER_STAGE = 10  # each coincides with a log record
VALIDATION_BATCH_COUNT = 8
MAX_GRAD_NORM = 1.0
# Instances of these share compiled code, so compiling takes seconds where a whole network takes minutes.
COMPILED_BLOCKS = (TransformerBlock, ConvNextBlock, ResidualBlock)
MAX_RECOMPILES = 64  # a block class is compiled for each width, and with and without gradients


class LossOutput(NamedTuple):
    """The loss to minimize, and the metrics to log with it. A metric named `flops` is logged as MFU."""

    total: Tensor
    metrics: dict[str, Tensor]


class TrainingTask(Protocol):
    """All randomness must come from `rng` and torch's generator, which the trainer seeds for each batch."""

    @property
    def model(self) -> nn.Module: ...

    @property
    def data(self) -> Any: ...

    def load_batch(self, data: Any, rng: np.random.Generator) -> Any:
        """Load a batch of training or validation data. It runs in a prefetch worker, so it must use no network."""

    def compute_loss(self, batch: Any, rng: np.random.Generator, progress: float) -> LossOutput: ...

    def render_preview(self) -> Image.Image | None: ...


@dataclass(frozen=True)
class TrainingBudget:
    """A stage ends when either limit is reached."""

    steps: float = math.inf
    seconds: float = math.inf

    def compute_progress(self, step: int, seconds: float) -> float:
        return min(1.0, max(step / self.steps, seconds / self.seconds))


Batch = tuple[Any, np.random.Generator]


@dataclass(frozen=True)
class Trainer:
    """Runs stages, and writes their checkpoints, logs and previews to `directory`."""

    directory: Path
    seed: int
    progress: Progress
    distributed: DistributedContext = field(default_factory=DistributedContext)

    def run_stage(
        self, name: str, task: TrainingTask, stage: StageConfig, budget: TrainingBudget, validation_data: Any = None
    ) -> tuple[int, float]:
        """Train from the stage's last checkpoint to the end of its budget, and return the total steps and seconds.

        With `validation_data` and `stage.restore_best`, the network ends with the weights of the lowest loss on it.
        """
        trainer = _StageTrainer(self, name, task, stage)
        state = trainer.latest.restore()
        step, seconds, interval = state.get("step", 0), state.get("seconds", 0.0), state.get("checked", 0)
        progress_id = self.progress.add_task(name, total=1, metrics="")
        self.progress.update(progress_id, completed=budget.compute_progress(step, seconds))
        recent, save_time = defaultdict[str, list[float]](list), seconds
        best_loss = trainer.best.read_state().get("loss")
        with ExitStack() as stack:
            batches = stack.enter_context(closing(trainer.iterate_batches(step)))
            is_main = self.distributed.is_main_process
            logger = stack.enter_context(open_metrics_logger(self.directory, name, step)) if is_main else None
            while (progress := budget.compute_progress(step, seconds)) < 1:
                metrics = trainer.step(step, progress, batches)
                step, seconds = step + 1, seconds + metrics["seconds"]
                for key, value in metrics.items():
                    recent[key].append(value)
                self.progress.update(progress_id, completed=(progress := budget.compute_progress(step, seconds)))
                if progress == 1 or step % LOG_STEPS == 0:
                    metrics = trainer.add_throughput({key: float(np.mean(recent.pop(key))) for key in [*recent]})
                    if validation_data and int(progress * VALIDATIONS_PER_STAGE) > interval:
                        interval = int(progress * VALIDATIONS_PER_STAGE)
                        metrics["held_out"] = loss = trainer.compute_validation_loss(validation_data, step)
                        if stage.restore_best and (best_loss is None or loss < best_loss):
                            trainer.save(trainer.best, step, loss=(best_loss := loss))
                    self.progress.update(progress_id, metrics=f"step {step}, loss {metrics['loss']:.4f}")
                    if logger:
                        logger.log_metrics(step, seconds, metrics)
                if progress == 1 or seconds - save_time > CHECKPOINT_SECONDS:
                    trainer.save(trainer.latest, step, seconds=(save_time := seconds), checked=interval)
                    trainer.save_preview()
        trainer.best.restore()
        for module in task.model.modules():
            if isinstance(module, WeightAverage):
                module.apply_mean()
        task.model.eval()
        return step, seconds


class _StageTrainer:
    """One stage's network and optimizers, on this rank."""

    def __init__(self, trainer: Trainer, name: str, task: TrainingTask, stage: StageConfig) -> None:
        self.trainer, self.distributed = trainer, trainer.distributed
        self.name, self.task, self.stage = name, task, stage
        self.network = task.model.train()
        if not self.distributed.is_sharded(self.network):  # `to` would disconnect FSDP from the root's parameters
            self.network.to(self.distributed.device)
        if is_enabled(stage.compile, self.distributed.device.type):
            torch.compiler.config.recompile_limit = MAX_RECOMPILES
            for module in self.network.modules():
                if isinstance(module, COMPILED_BLOCKS):
                    module.compile()
        self.loss_module = self.distributed.wrap_model(self.network)
        self.optimizers = build_optimizers(self.network, stage.optimizer)
        self.base_lrs = [[group["lr"] for group in optimizer.param_groups] for optimizer in self.optimizers]
        self.local_indices = self.distributed.get_local_indices(stage.micro_batches_per_step)
        path = trainer.directory / "checkpoints" / name
        self.latest = CheckpointManager(path.with_suffix(".pt"), self.network, self.optimizers, self.distributed)
        self.best = CheckpointManager(path.with_suffix(".best.pt"), self.network, [], self.distributed)

    def iterate_batches(self, start_step: int) -> Generator[Batch]:
        """A micro-batch depends only on its step and its index in the step, not on the rank or on earlier batches."""
        stage_seed = [self.trainer.seed, zlib.crc32(self.name.encode())]
        seeds = ([*stage_seed, step, index] for step in count(start_step) for index in self.local_indices)
        return prefetch_map(lambda seed: self._load_batch(self.task.data, seed), seeds, self.distributed.device)

    def _load_batch(self, data: Any, seed: list[int]) -> Batch:
        rng = np.random.default_rng(seed)
        return self.task.load_batch(data, rng), rng

    def _compute_loss(self, batch: Batch, progress: float) -> LossOutput:
        torch.manual_seed(int(batch[1].integers(2**63)))
        with self.distributed.autocast():
            return self.loss_module(partial(self.task.compute_loss, *batch, progress))

    def step(self, step: int, progress: float, batches: Iterator[Batch]) -> dict[str, float]:
        """Run one optimizer step. The metrics include its `seconds`, and the fraction spent `waiting` for data.

        They stay on the device until the gradient norm is read, so the loop waits for the device once per step.
        """
        start_time, wait_seconds, values = time.monotonic(), 0.0, defaultdict[str, list[Tensor]](list)
        for index in self.local_indices:
            request_time, batch = time.monotonic(), next(batches)
            wait_seconds += time.monotonic() - request_time
            with nullcontext() if index == self.local_indices[-1] else self.distributed.no_sync(self.loss_module):
                output = self._compute_loss(batch, progress)
                (output.total / len(self.local_indices)).backward()
            for key, value in {"loss": output.total, **output.metrics}.items():
                values[key].append(copy_to_device(value.detach().float(), self.distributed.device))
        if self.stage.use_fsdp:  # FSDP gives unused parameters zero gradients, and one process must match it
            for weight in self.network.parameters():
                weight.grad = torch.zeros_like(weight) if weight.grad is None else weight.grad
        norm = gather_full_tensor(nn.utils.clip_grad_norm_(self.network.parameters(), MAX_GRAD_NORM))
        sums = [torch.stack(tensors).sum() for tensors in values.values()]
        gradient_norm, *totals = torch.stack([norm, *sums]).tolist()
        metrics = {key: total / len(self.local_indices) for key, total in zip(values, totals, strict=True)}
        self._check_finite(math.isfinite(gradient_norm), step)
        for optimizer, base_lrs in zip(self.optimizers, self.base_lrs, strict=True):
            for group, base_lr in zip(optimizer.param_groups, base_lrs, strict=True):
                group["lr"] = base_lr * self.stage.optimizer.get_lr_multiplier(progress)
            with self.distributed.autocast():  # for Muon's matrix products; weights and moments stay in float32
                optimizer.step()
            optimizer.zero_grad()
        for module in self.network.modules():
            if isinstance(module, VectorQuantizer):
                module.reinitialize_dead_codes(self.distributed.gather)
            elif isinstance(module, WeightAverage):
                module.update_mean(progress)
        seconds = time.monotonic() - start_time
        metrics |= {"seconds": seconds, "waiting": wait_seconds / max(seconds, 1e-9)}
        return self.distributed.reduce_mean(metrics)

    def add_throughput(self, metrics: dict[str, float]) -> dict[str, float]:
        """Replace a step's mean `seconds` and a micro-batch's mean `flops` with `samples_per_second` and `mfu`."""
        seconds, flops = max(metrics.pop("seconds"), 1e-9), metrics.pop("flops", 0) * len(self.local_indices)
        metrics["samples_per_second"] = self.stage.micro_batch_size * self.stage.micro_batches_per_step / seconds
        if flops:
            with self.distributed.autocast():
                metrics["mfu"] = flops / seconds / get_peak_flops(self.distributed.device)
        return metrics

    @torch.no_grad()
    def compute_validation_loss(self, validation_data: Any, step: int) -> float:
        """Every call uses the same few batches."""
        self.network.eval()
        batches = (self._load_batch(validation_data, [index]) for index in range(min(step, VALIDATION_BATCH_COUNT)))
        loss = torch.stack([self._compute_loss(batch, 0).total for batch in batches]).mean().item()
        self.network.train()
        return self.distributed.reduce_mean({"loss": loss})["loss"]

    def save(self, checkpoint: CheckpointManager, step: int, **metrics: float) -> None:
        norm = gather_full_tensor(nn.utils.get_total_norm([*self.network.parameters()]))
        self._check_finite(all(map(math.isfinite, (norm.item(), *metrics.values()))), step)
        checkpoint.save(step, **metrics)

    def _check_finite(self, is_finite: bool, step: int) -> None:
        if not is_finite:
            raise ScenewrightError(f"the {self.name} stage diverged at step {step}; its last good checkpoint is kept")

    @torch.no_grad()
    def save_preview(self) -> None:
        if self.distributed.is_main_process and not self.distributed.is_sharded(self.network):
            self.network.eval()
            is_compiled = is_enabled(self.stage.compile, self.distributed.device.type)
            with torch.compiler.set_stance("force_eager") if is_compiled else nullcontext():  # its shapes vary
                preview = self.task.render_preview()
            if preview:
                with write_atomically(self.trainer.directory / "samples" / f"{self.name}.png") as temporary_path:
                    preview.save(temporary_path, "PNG")
            self.network.train()
