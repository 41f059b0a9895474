"""Chooses the inference engine for a device."""

import torch

from scenewright.errors import ScenewrightError
from scenewright.sampling.engines.onnx_engine import OnnxEngine
from scenewright.sampling.engines.torch_engine import TorchEngine
from scenewright.sampling.sampler import EngineFactory

ENGINES: dict[str, EngineFactory] = {"onnx": OnnxEngine, "torch": TorchEngine}


def select_engine(name: str | None, device: torch.device) -> EngineFactory:
    """Return the engine called `name`, or by default the fastest one on `device`."""
    supported = [*ENGINES] if device.type == "cpu" else ["torch"]
    if name is not None and name not in supported:
        raise ScenewrightError(f"no engine {name!r} for {device.type}; choose {' or '.join(supported)}")
    return ENGINES[name or supported[0]]
