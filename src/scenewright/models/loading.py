"""`load`: from a model's name to its pipeline."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal, overload

import torch

from scenewright.errors import ScenewrightError, format_error
from scenewright.io.file_io import PathLike
from scenewright.models.base import Pipeline, ScenePipeline
from scenewright.models.model_directory import DEFAULT_MODEL, read_config, resolve_model_directory
from scenewright.models.registry import get_model_kind, import_reference
from scenewright.models.validation import check_type

if TYPE_CHECKING:
    from scenewright.autoencoder.pipeline import AutoencoderPipeline


@overload
def load(
    model: Literal["storybook", "landscape", "photo"] = ..., device: str | None = ..., engine: str | None = ...
) -> ScenePipeline: ...
@overload
def load(model: Literal["shapes"], device: str | None = ..., engine: str | None = ...) -> AutoencoderPipeline: ...
@overload
def load(model: PathLike, device: str | None = ..., engine: str | None = ...) -> Pipeline: ...
def load(model: PathLike = DEFAULT_MODEL, device: str | None = None, engine: str | None = None) -> Pipeline:
    """Load a bundled model by name, a model directory or a hub ID.

    `device` defaults to the GPU, if there is one. `engine` defaults to `onnx` on a CPU, and otherwise to `torch`.
    """
    check_type("engine", engine, str | None, "a string")
    path, torch_device = resolve_model_directory(model), _resolve_device(device)
    # Generated images store this name and may be shared, so it must not reveal a local path.
    name = path.resolve().name if path == Path(model).expanduser() else str(model)
    pipeline_class: type[Pipeline] = import_reference(get_model_kind(read_config(path)).pipeline)
    pipeline = pipeline_class.from_directory(path, name, torch_device, engine)
    pipeline.directory = path.resolve()
    return pipeline


def load_scene_pipeline(model: PathLike, device: str | None = None) -> ScenePipeline:
    """`load`, for a job that needs scene conditioning."""
    return load(model, device).require_scenes()


def _resolve_device(name: str | None) -> torch.device:
    try:
        return torch.empty(0, device=name or torch.accelerator.current_accelerator(check_available=True)).device
    except (RuntimeError, TypeError, ImportError, AssertionError) as error:  # the last: torch was built without CUDA
        raise ScenewrightError(f"cannot use the device {name or '(default)'}: {format_error(error)}") from error
