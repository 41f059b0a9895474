"""A stage's checkpoints. Each is one atomically replaced file; a sharded one's file names its shard directory."""

import io
import pickle
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from scenewright.errors import ScenewrightError, format_error
from scenewright.io.file_io import write_bytes
from scenewright.training.distributed import DistributedContext, shard_like

VERSION = 1


@dataclass(frozen=True)
class CheckpointManager:
    path: Path
    network: nn.Module
    optimizers: Sequence[Optimizer]
    distributed: DistributedContext

    def save(self, step: int, **metadata: float) -> None:
        state: dict[str, Any] = {"version": VERSION, "step": step, **metadata}
        if self.distributed.is_sharded(self.network):
            state["shards"] = self._save_shards()
        else:
            state |= {"network": self.network.state_dict(), "optimisers": [o.state_dict() for o in self.optimizers]}
        if self.distributed.is_main_process:
            torch.save(state, content := io.BytesIO())
            write_bytes(self.path, content.getbuffer())
            for shard_directory in self.path.parent.glob(f"{self.path.name}-*"):
                if shard_directory.name != state.get("shards"):
                    shutil.rmtree(shard_directory)
        self.distributed.barrier()

    def read_state(self) -> dict[str, Any]:
        """Return the saved state, which is empty if there is no checkpoint."""
        if not self.path.exists():
            return {}
        try:
            state = dict(torch.load(self.path, map_location="cpu", weights_only=True))
            if state["version"] != VERSION:
                raise ScenewrightError(f"{self.path} was written by a newer Scenewright; upgrade to resume it")
        except (OSError, EOFError, RuntimeError, KeyError, ValueError, TypeError, pickle.UnpicklingError) as error:
            raise ScenewrightError(f"cannot resume from {self.path}: {format_error(error)}") from error
        return state

    def restore(self) -> dict[str, Any]:
        """Load the checkpoint, if any, into the network and the optimizers, and return its step and metadata."""
        state = self.read_state()
        try:
            if "shards" in state:
                self._load_shards(state["shards"])
            elif state:
                self._load_unsharded(state.pop("network"), state.pop("optimisers"))
        except (OSError, RuntimeError, LookupError, ValueError) as error:
            raise ScenewrightError(f"cannot resume from {self.path}: {format_error(error)}") from error
        return state

    def _load_unsharded(self, weights: dict[str, Any], optimizer_states: list[dict[str, Any]]) -> None:
        """If the network is sharded, each rank keeps its own shard of each weight and moment."""
        current = self.network.state_dict()
        self.network.load_state_dict({key: shard_like(weight, current[key]) for key, weight in weights.items()})
        for optimizer, state in zip(self.optimizers, optimizer_states, strict=True):
            parameters = [weight for group in optimizer.param_groups for weight in group["params"]]
            for index, moments in state["state"].items():
                moments |= {key: shard_like(value, parameters[index]) for key, value in moments.items() if value.ndim}
            optimizer.load_state_dict(state)

    def _save_shards(self) -> str:
        """Alternate between two directories, so that the previous checkpoint stays valid during the save."""
        from torch.distributed import checkpoint
        from torch.distributed.checkpoint.state_dict import get_state_dict

        previous_name = self.read_state().get("shards")
        name = f"{self.path.name}-{'b' if previous_name == f'{self.path.name}-a' else 'a'}"
        with self.distributed.main_process_first():
            if self.distributed.is_main_process:
                shutil.rmtree(self.path.with_name(name), ignore_errors=True)
        state = dict(zip(("network", "optimisers"), get_state_dict(self.network, self.optimizers), strict=True))
        try:
            checkpoint.save(state, checkpoint_id=self.path.with_name(name))  # type: ignore[attr-defined]
        except checkpoint.CheckpointException as error:  # type: ignore[attr-defined]
            raise ScenewrightError(f"cannot write {name}: {_format_first_failure(error)}") from error
        return name

    def _load_shards(self, name: str) -> None:
        from torch.distributed import checkpoint
        from torch.distributed.checkpoint.state_dict import get_state_dict, set_model_state_dict, set_state_dict

        weights, optimizer_state = get_state_dict(self.network, self.optimizers)
        try:
            state = {"network": weights, "optimisers": optimizer_state}
            checkpoint.load(state, checkpoint_id=self.path.with_name(name))  # type: ignore[attr-defined]
        except checkpoint.CheckpointException as error:  # type: ignore[attr-defined]
            raise ValueError(_format_first_failure(error)) from error
        if self.optimizers:
            set_state_dict(self.network, self.optimizers, model_state_dict=weights, optim_state_dict=optimizer_state)
        else:
            set_model_state_dict(self.network, weights)


def _format_first_failure(error: Any) -> str:
    return format_error(next(iter(error.failures.values()))[0])
