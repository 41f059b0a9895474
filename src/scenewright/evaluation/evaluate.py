"""`evaluate`: all metrics of one model on one dataset."""

from collections.abc import Mapping, Sequence

import numpy as np

from scenewright.data.dataset import Dataset
from scenewright.data.folder import Folder
from scenewright.data.subsets import Subset
from scenewright.errors import ScenewrightError, warn
from scenewright.evaluation.benchmark import BenchmarkCase
from scenewright.evaluation.context import FeatureExtractorConfig
from scenewright.evaluation.scene_models import EvaluationOptions
from scenewright.io.file_io import PathLike
from scenewright.io.report import Report
from scenewright.models.base import Pipeline
from scenewright.models.model_directory import BUNDLED_MODELS_DIRECTORY
from scenewright.models.registry import get_model_kind, import_reference
from scenewright.scene.layers import Array
from scenewright.training.image_digests import read_training_digests


def evaluate(
    model: Pipeline,
    data: Dataset,
    *,
    count: int = 200,
    benchmarks: Mapping[str, Sequence[BenchmarkCase]] | None = None,
    probe_image_count: int = 2000,
    probe_path: PathLike | None = None,
    extractor_config: FeatureExtractorConfig | None = None,
    guidance: float | None = None,
) -> Report:
    """Test on the first `count` samples that `model` was not trained on.

    The other samples train the segmentation probe, and are the reference set for distances. The probe is read from
    `probe_path` if that exists, and is otherwise saved there; an autoencoder needs none.
    """
    is_training = find_training_samples(model, data)
    order, test_count = np.argsort(is_training, kind="stable").tolist(), int(np.count_nonzero(~is_training))
    if test_count < len(data):
        if test_count < 2:
            raise ScenewrightError(
                f"{model.name} was trained on {len(data) - test_count:,} of these {len(data):,} images, and a test"
                " needs at least 2 others; evaluate on another dataset, or train with --held-out"
            )
        data, count = Subset(data, len(data), order.__getitem__), min(count, test_count)
    indices = range(test_count, len(data))
    options = EvaluationOptions(benchmarks or {}, probe_image_count, probe_path, extractor_config, guidance, indices)
    return import_reference(get_model_kind(model.config).evaluator)(model, data, count, options)


def find_training_samples(model: Pipeline, data: Dataset) -> Array:
    """Return a boolean mask over `data`. Without recorded digests, the training set is recognized by its size."""
    if isinstance(data, Folder) and model.directory and (digests := read_training_digests(model.directory)) is not None:
        return np.isin(data.read_image_digests(), digests)
    own_split = data.read_splits().get("train", ()) if isinstance(data, Folder) else ()
    for record in reversed(model.history):
        if len(own_split) in (record.training_size, record.training_size + record.validation_size):
            return np.isin(np.arange(len(data)), own_split)
        if record.training_size + record.validation_size == len(data):
            validation_indices = np.arange(record.validation_size) * (len(data) // max(record.validation_size, 1))
            return ~np.isin(np.arange(len(data)), validation_indices)
    if model.history and isinstance(data, Folder) and not (BUNDLED_MODELS_DIRECTORY / model.name).is_dir():
        warn(f"found no record of the images that {model.name} was trained on, so the test set may include some")
    return np.zeros(len(data), bool)
