"""Resolves a model's directory, and reads the files in it that need no torch."""

import os
from collections.abc import Sequence
from pathlib import Path

from scenewright.errors import ScenewrightError, format_error, format_suggestions
from scenewright.io.file_io import PathLike, parse_versioned_json, read_bytes, read_json, wrap_model_read_errors
from scenewright.models.registry import MAKE_A_SCENE, MODEL_KINDS, add_instance_kinds, get_model_kind, import_reference
from scenewright.models.validation import check_type
from scenewright.networks.config import MODEL_VERSION, ControlARConfig, ModelConfig
from scenewright.scene.classes import ClassList, load_coco_classes, read_classes

DEFAULT_MODEL = "storybook"
BUNDLED_MODELS_DIRECTORY = Path(__file__).parent.parent / "weights"

CONFIG_FILE = "config.json"
CLASSES_FILE = "classes.json"
BPE_FILE = "text_tokenizer.json"
WORDS_FILE = "words.json"
SYNONYMS_FILE = "synonyms.json"
CARD_FILE = "README.md"
WEIGHT_FILE_STEMS = (  # of the networks that a Make-A-Scene model can have
    *("scene_tokenizer", "image_tokenizer", "transformer", "director"),
    *("decoder_boxes", "decoder_scene", "large_decoder", "segmenter"),
)
AUTOENCODER_FILE = "auto-encoder.safetensors"
LORA_FILE = "lora.safetensors"
CONTROLAR_FILE = "seg_cocostuff.safetensors"  # a directory that has this published file needs no config
MAX_SEARCH_DEPTH = 3  # ControlAR keeps that file in checkpoints/t2i/seg


def list_bundled_models() -> dict[str, Path]:
    return {path.parent.name: path.parent for path in sorted(BUNDLED_MODELS_DIRECTORY.glob(f"*/{CONFIG_FILE}"))}


def resolve_model_directory(model: PathLike) -> Path:
    """Resolve a bundled model's name, a local path or a Hugging Face hub ID, in that order."""
    check_type("model", model, str | os.PathLike, "a name, a path or a hub ID")
    if model in (bundled := list_bundled_models()):
        return bundled[str(model)]
    path = Path(model).expanduser()
    if path.is_dir():
        if not (path / CONFIG_FILE).exists() and not find_nested_file(path, CONTROLAR_FILE):
            raise ScenewrightError(f"{path} is not a finished model: it has no {CONFIG_FILE}")
        return path
    if isinstance(model, str) and model.count("/") == 1 and model[0].isalnum() and not path.parent.exists():
        return _download_model(model)
    hint = format_suggestions(str(model), bundled)
    raise ScenewrightError(f"no model {str(model)!r}{hint}: expected {', '.join(bundled)}, a directory or a hub ID")


def find_nested_file(root: Path, pattern: str) -> Path | None:
    """Return the shallowest match. The depth is limited, since `root` may by mistake be a whole home directory."""
    patterns = ("*/" * depth + pattern for depth in range(MAX_SEARCH_DEPTH + 1))
    return next((path for nested in patterns for path in sorted(root.glob(nested))), None)


def _download_model(repository: str) -> Path:
    from huggingface_hub import hf_hub_download, snapshot_download

    try:
        # Reading the config first rejects another library's model before its weights are downloaded.
        read_config(Path(hf_hub_download(repository, CONFIG_FILE)).parent)
        return Path(snapshot_download(repository, allow_patterns=["*.json", "*.safetensors", CARD_FILE]))
    except ScenewrightError:
        raise
    except Exception as error:  # the hub's errors, and those of its HTTP client, share no base class
        raise ScenewrightError(f"no directory {repository}, and its download failed: {format_error(error)}") from error


def read_config(directory: Path) -> ModelConfig:
    if not (directory / CONFIG_FILE).exists() and find_nested_file(directory, CONTROLAR_FILE):
        return ControlARConfig(base=str(directory.resolve()))
    with wrap_model_read_errors(directory / CONFIG_FILE) as path:
        fields = parse_versioned_json(read_bytes(path), MODEL_VERSION, directory)
        if not isinstance(fields, dict) or "kind" not in fields:
            raise ScenewrightError(f"{directory} is not a Scenewright model")
        return import_reference(MODEL_KINDS.get(str(fields["kind"]), MAKE_A_SCENE).config).model_validate(fields)


def read_config_as[Config: ModelConfig](directory: Path, config_class: type[Config]) -> Config:
    if not isinstance(config := read_config(directory), config_class):
        raise ScenewrightError(f"{directory} has a {type(config).__name__}, expected a {config_class.__name__}")
    return config


class SceneUnsupportedError(ScenewrightError):
    def __init__(self, name: object) -> None:
        super().__init__(f"{name} is conditioned on text alone; this needs a model with scenes, such as storybook")


def has_scenes(directory: Path) -> bool:
    return get_model_kind(read_config(directory)).has_scenes


def read_model_classes(directory: Path) -> ClassList:
    if not get_model_kind(config := read_config(directory)).has_scenes:
        raise SceneUnsupportedError(directory.resolve().name)
    classes = read_classes(directory / CLASSES_FILE) if config.has_class_file else load_coco_classes()
    if config.known_labels and max(config.known_labels) >= len(classes):
        raise ScenewrightError(f"damaged model: {directory / CLASSES_FILE} has fewer classes than {CONFIG_FILE} uses")
    return add_instance_kinds(config, classes)


def read_accepted_words(directory: Path) -> set[str]:
    """Return the words and synonyms of a bundled model. An autoencoder lists its words in its config."""
    paths = [path for name in (WORDS_FILE, SYNONYMS_FILE) if (path := directory / name).exists()]
    return set(read_json(directory / CONFIG_FILE).get("words", ())).union(*map(read_json, paths))


def read_known_labels(directory: Path) -> Sequence[int]:
    """Return the labels that the model was trained on."""
    return read_config(directory).known_labels or range(len(read_model_classes(directory)))
