"""Loads a network's weights, and saves a model directory."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from scenewright.errors import ScenewrightError
from scenewright.io.file_io import wrap_model_read_errors, write_bytes
from scenewright.models.model_directory import CARD_FILE, CONFIG_FILE
from scenewright.networks.config import ModelConfig

SCALE_SUFFIX = ":scale"  # of the key that holds an int8 weight's scales
INT8_MAX = 127
MIN_QUANTIZED_SIZE = 32_768  # smaller weights save little space, and include the precision-sensitive stems and heads


class _SkipInitializers(TorchFunctionMode):
    """Random initialization on the meta device makes torch import its compiler, which takes seconds."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__module__", None) == nn.init.__name__:
            return kwargs["tensor"]
        return func(*args, **(kwargs or {}))


@contextmanager
def init_empty_weights() -> Iterator[None]:
    """Build networks on the meta device, so a damaged config cannot allocate more memory than its weights need."""
    with torch.device("meta"), _SkipInitializers():
        yield


def load_weights(network: nn.Module, path: Path) -> None:
    with wrap_model_read_errors(path):
        stored = load_file(path)
        scales = {key: stored.pop(key + SCALE_SUFFIX) for key in [*stored] if key + SCALE_SUFFIX in stored}
        if unscaled := [key for key, weight in stored.items() if weight.dtype == torch.int8 and key not in scales]:
            raise ValueError(f"the int8 weight {unscaled[0]} has no scale")
        weights = {key: weight * scales[key] if key in scales else weight.float() for key, weight in stored.items()}
        if not all(weight.isfinite().all() for weight in weights.values()):
            raise ValueError("some weights are not finite")
        network.load_state_dict(weights, assign=True)


def serialize_weights(state_dict: Mapping[str, Tensor], name: str, dtype: torch.dtype = torch.float16) -> bytes:
    """With `dtype` int8, large matrices are quantized with one scale for each row, and all else is in float16."""
    weights: dict[str, Tensor] = {}
    for key, weight in state_dict.items():
        if dtype == torch.int8 and weight.ndim > 1 and weight.numel() >= MIN_QUANTIZED_SIZE:
            scale = weight.abs().amax([*range(1, weight.ndim)], keepdim=True).float().clamp(min=1e-12) / INT8_MAX
            weights |= {key: (weight / scale).round().to(dtype), key + SCALE_SUFFIX: scale}
        else:
            weights[key] = weight.to(dtype if dtype.is_floating_point else torch.float16)
    if not all(weight.isfinite().all() for weight in weights.values()):
        bits = 8 * dtype.itemsize
        raise ScenewrightError(f"the {name} has weights that are not finite in {bits} bits, so it was not saved")
    return save({key: weight.contiguous().cpu() for key, weight in weights.items()})


def save_model(
    directory: Path,
    config: ModelConfig,
    card: str,
    networks: Mapping[str, Mapping[str, Tensor]],
    dtype: torch.dtype = torch.float16,
) -> None:
    """Write `networks` (state dicts by file stem), `card`, and last `config`, which marks `directory` as complete."""
    for stem, state_dict in networks.items():
        write_bytes(directory / f"{stem}.safetensors", serialize_weights(state_dict, stem, dtype))
    write_bytes(directory / CARD_FILE, f"{card.rstrip()}\n".encode())
    write_bytes(directory / CONFIG_FILE, f"{config.model_dump_json(indent=2)}\n".encode())
