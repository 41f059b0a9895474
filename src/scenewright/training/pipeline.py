"""`train`: from a dataset to a model directory, with the trainer that is registered for the kind of model."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scenewright.data.dataset import Dataset
from scenewright.data.folder import Folder
from scenewright.data.pairs import PairedDataset
from scenewright.data.streaming import get_stream
from scenewright.data.training_split import TrainingSplit, select_training_split
from scenewright.errors import ScenewrightError
from scenewright.io.file_io import PathLike
from scenewright.io.run_directory import compute_digest, read_run_record
from scenewright.models.model_directory import read_config, resolve_model_directory
from scenewright.models.registry import (
    MAKE_A_SCENE,
    MODEL_KINDS,
    ModelKind,
    get_model_kind,
    get_recipe_kind,
    import_reference,
)
from scenewright.networks.config import BaseConfig
from scenewright.scene.layers import Array
from scenewright.training.image_digests import add_training_digests, read_training_digests
from scenewright.training.presets import find_recipe
from scenewright.training.run import WORK_DIRECTORY, TrainingRun
from scenewright.training.trainer import Trainer

OWN_VALIDATION_KEY = "validation images"


@dataclass(frozen=True, kw_only=True)
class _RecordingRun(TrainingRun):
    """Binds the run to `data_settings`, and records its `image_digests` before the first step.

    A synthetic dataset has no digests: it is evaluated on other seeds.
    """

    data_settings: Mapping[str, Any]
    image_digests: Sequence[Array | None]

    @contextmanager
    def open_trainer(self, settings: Mapping[str, Any]) -> Iterator[Trainer]:
        with super().open_trainer({**settings, **self.data_settings}) as trainer:
            if self.image_digests:
                self.save_on_main_process(lambda: add_training_digests(self.output_directory, *self.image_digests))
            yield trainer


def train(
    data: Dataset,
    output: PathLike,
    *,
    preset: str | BaseConfig | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    start_from: PathLike | None = None,
    stages: Sequence[str] | None = None,
    validation: Dataset | None = None,
    held_out: int | None = None,
    accumulate: int | None = None,
    seed: int = 0,
) -> Path:
    """Train a model in the directory `output`. Repeating the call resumes an interrupted run.

    `minutes` is divided among the stages, and `steps` applies to each; with neither, the preset's steps apply.
    `start_from` is fine-tuned: it keeps its architecture and image tokens, and gains the new classes and words.
    `stages` selects the stages to run. The validation set, which selects the best weights, is `validation`, else
    `held_out` of the training images, else the dataset's own validation split, else a default number of images.
    `accumulate` is the number of micro-batches per step, over all processes.
    A `PairedDataset` trains an autoencoder by default.
    """
    record = read_run_record(Path(output, WORK_DIRECTORY))
    use_own_split = not record or OWN_VALIDATION_KEY in record  # a run without the key was started on all images
    split = select_training_split(data, validation, held_out, use_own_split)
    recipe = find_recipe(preset) if isinstance(preset, str) else preset
    base_directory = None if start_from is None else resolve_model_directory(start_from)
    kind = select_model_kind(recipe, base_directory, isinstance(data, PairedDataset))
    if get_stream(data) and kind.trainer != MAKE_A_SCENE.trainer:
        raise ScenewrightError("only a Make-A-Scene model trains on streamed shards; omit indexed_shards")
    base_digests = read_training_digests(base_directory) if base_directory else None
    preset_name = preset if isinstance(preset, str) and not preset.lower().endswith(".json") else ""
    run = _RecordingRun(
        *(Path(output), minutes, steps, split.validation_size, accumulate, seed, preset_name),
        data_settings=_build_data_settings(data, split),
        image_digests=() if split.training_digests is None else (split.training_digests, base_digests),
    )
    import_reference(kind.trainer)(split.data, recipe, base_directory, stages, run)
    return run.output_directory


def _build_data_settings(data: Dataset, split: TrainingSplit) -> dict[str, Any]:
    """The keys are those of run.json. Each default is None, which equals the missing key of an earlier release."""
    digests, stream = split.own_validation_digests, get_stream(data)
    return {
        OWN_VALIDATION_KEY: None if digests is None else compute_digest(digests.tolist()),
        "mirroring": False if isinstance(data, Folder) and not data.mirror else None,
        "streamed shards": stream and compute_digest([Path(archive.name).name for archive in stream.archives]),
    }


def select_model_kind(recipe: BaseConfig | None, base_directory: Path | None, has_pairs: bool) -> ModelKind:
    """The precedence is: the model to fine-tune, the recipe, the dataset."""
    if base_directory is None:
        return get_recipe_kind(recipe) if recipe else MODEL_KINDS["auto-encoder" if has_pairs else "make-a-scene"]
    kind = get_model_kind(read_config(base_directory))
    if recipe and kind.recipe and kind.recipe != get_recipe_kind(recipe).recipe:
        raise ScenewrightError(f"the preset is for another kind of model than {base_directory.name}")
    return kind
