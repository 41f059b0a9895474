"""Records which images a model was trained on, so that `evaluate` recognizes them in any dataset."""

from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from scenewright.errors import ScenewrightError, format_error
from scenewright.io.file_io import write_bytes
from scenewright.scene.layers import Array
from scenewright.training.run import WORK_DIRECTORY

DIGESTS_PATH = Path(WORK_DIRECTORY, "image_digests.safetensors")  # relative to the model directory


def read_training_digests(model_directory: Path) -> Array | None:
    """Return None if the model has no record of its training images."""
    if not (path := model_directory / DIGESTS_PATH).exists():
        return None
    try:
        return load_file(path)["training"]
    except (OSError, SafetensorError, KeyError) as error:
        raise ScenewrightError(f"cannot read {path}: {format_error(error)}") from error


def add_training_digests(model_directory: Path, *digests: Array | None) -> None:
    """Add `digests` to any that are recorded already."""
    arrays = [array for array in (read_training_digests(model_directory), *digests) if array is not None]
    write_bytes(model_directory / DIGESTS_PATH, save({"training": np.unique(np.concatenate(arrays))}, {"version": "1"}))
