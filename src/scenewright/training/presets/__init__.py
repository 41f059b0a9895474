"""Named recipes, from a test that takes seconds to the paper's own settings."""

from pathlib import Path

from scenewright.errors import ScenewrightError, format_error
from scenewright.io.file_io import parse_versioned_json, read_bytes
from scenewright.models.registry import MODEL_KINDS, import_reference
from scenewright.networks.config import BaseConfig
from scenewright.training.presets import common, paper, photo, storybook

PRESETS = {
    "tiny": common.build_tiny_recipe(),
    "small": photo.build_small_recipe(),
    "illustration": common.build_recipe(common.SMALL_ARCHITECTURE, batch_scale=1, step_scale=1),
    "landscape": photo.build_landscape_recipe(),
    "storybook": storybook.build_storybook_recipe(),
    "storybook-gpu": storybook.build_storybook_gpu_recipe(),
    "character": storybook.build_character_recipe(),
    "base": photo.build_base_recipe(),
    "finetune": photo.build_finetune_recipe(),
    "paper-256": paper.build_paper_recipe(256),
    "paper-512": paper.build_paper_recipe(512),
}


def find_recipe(name: str) -> BaseConfig:
    """Return the preset called `name`, for any kind of model, or the recipe in that JSON file."""
    tables = [import_reference(kind.presets) for kind in MODEL_KINDS.values() if kind.presets]
    presets = {key: recipe for table in tables for key, recipe in table.items()}
    if name in presets:
        return presets[name]
    if Path(name).suffix.lower() != ".json":
        raise ScenewrightError(f"unknown preset {name!r}; choose {', '.join(presets)}, or a .json recipe")
    try:
        fields = parse_versioned_json(read_bytes(name), 1, name)
        kind = MODEL_KINDS["auto-encoder" if isinstance(fields, dict) and "shape" in fields else "make-a-scene"]
        return import_reference(str(kind.recipe)).model_validate(fields)
    except ValueError as error:
        raise ScenewrightError(f"{name} is not a recipe: {format_error(error)}") from error
