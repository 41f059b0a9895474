"""Maps a config's kind to the code that loads, trains and evaluates it.

Entries are `module:name` references within the package, imported on first use. So reading a config needs no torch, and
no layer has a static dependency on one above it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pkgutil import resolve_name
from typing import Any

from scenewright.networks.config import BaseConfig, ModelConfig
from scenewright.scene.classes import ClassList


@dataclass(frozen=True)
class ModelKind:
    config: str  # a `ModelConfig` subclass
    pipeline: str  # a `Pipeline` subclass
    trainer: str  # function(data, recipe, base_directory, stage_names, run)
    evaluator: str  # function(model, data, count, options), which returns a `Report`
    recipe: str | None = None  # the class of its training recipes
    presets: str | None = None  # its recipes by name
    default_preset: str = ""  # for the Make-A-Scene trainer, which otherwise chooses by the data
    has_scenes: bool = True
    instance_kinds: str | None = None  # function(config, classes), which adds `ClassList.kinds`
    extensions: str | None = None  # function(config), which builds the networks that only this kind has, by file stem
    tasks: Mapping[str, str] = field(default_factory=dict)  # the task class of each stage that only this kind has


MAKE_A_SCENE = ModelKind(
    config="networks.config:MakeASceneConfig",
    pipeline="models.make_a_scene.pipeline:MakeAScenePipeline",
    trainer="training.make_a_scene:train_make_a_scene",
    evaluator="evaluation.scene_models:evaluate_make_a_scene",
    recipe="training.recipe:Recipe",
    presets="training.presets:PRESETS",
)
MODEL_KINDS = {
    "make-a-scene": MAKE_A_SCENE,
    "storybook": replace(
        MAKE_A_SCENE,
        pipeline="models.storybook.pipeline:StorybookPipeline",
        default_preset="storybook",
        instance_kinds="models.storybook.kinds:add_kinds",
        extensions="models.storybook.components:build_networks",
        tasks={"director": "training.tasks.layout:LayoutModelTask"},
    ),
    "controlar": ModelKind(
        config="networks.config:ControlARConfig",
        pipeline="models.controlar.pipeline:ControlARPipeline",
        trainer="training.tasks.lora:train_lora",
        evaluator="evaluation.scene_models:evaluate_scene_model",
    ),
    "auto-encoder": ModelKind(
        config="autoencoder.config:AutoencoderConfig",
        pipeline="autoencoder.pipeline:AutoencoderPipeline",
        trainer="autoencoder.train:train_autoencoder",
        evaluator="autoencoder.evaluation:evaluate_autoencoder",
        recipe="autoencoder.presets:AutoencoderRecipe",
        presets="autoencoder.presets:AUTO_ENCODER_PRESETS",
        has_scenes=False,
    ),
}
# The component for `features.box_width`. A model may have it without the rest of the storybook's.
BOX_CONDITIONER = "models.storybook.boxes.conditioner:create_box_conditioner"


def import_reference(reference: str) -> Any:
    return resolve_name(f"scenewright.{reference}")


def get_model_kind(config: ModelConfig) -> ModelKind:
    return MODEL_KINDS[config.registry_key]


def add_instance_kinds(config: ModelConfig, classes: ClassList) -> ClassList:
    reference = get_model_kind(config).instance_kinds
    return import_reference(reference)(config, classes) if reference else classes


def get_recipe_kind(recipe: BaseConfig) -> ModelKind:
    kinds = MODEL_KINDS.values()
    return next(kind for kind in kinds if kind.recipe and isinstance(recipe, import_reference(kind.recipe)))
