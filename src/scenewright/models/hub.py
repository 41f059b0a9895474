"""Uploads a trained model to the Hugging Face hub, from which `load` opens it by ID."""

import sys
import textwrap
from pathlib import Path
from typing import Any

from huggingface_hub import CommitOperationAdd, HfApi
from pydantic import TypeAdapter

from scenewright.errors import ScenewrightError, format_error, make_printable
from scenewright.io.file_io import PathLike, read_bytes, wrap_model_read_errors
from scenewright.models.model_directory import (
    AUTOENCODER_FILE,
    BPE_FILE,
    CARD_FILE,
    CLASSES_FILE,
    CONFIG_FILE,
    LORA_FILE,
    SYNONYMS_FILE,
    WEIGHT_FILE_STEMS,
    WORDS_FILE,
    read_config,
    resolve_model_directory,
)
from scenewright.scene.classes import read_classes

MODEL_FILES = (
    *(f"{stem}.safetensors" for stem in WEIGHT_FILE_STEMS),
    *(AUTOENCODER_FILE, LORA_FILE, CLASSES_FILE, BPE_FILE, WORDS_FILE, SYNONYMS_FILE, CARD_FILE),
)


def upload(
    model: PathLike, repository: str, *, public: bool = False, replace: bool = False, dry_run: bool = False
) -> str:
    """Upload the model's files, without the run's checkpoints, tokens or samples, and return its hub ID.

    A new repository is private unless `public` is set. An existing one needs `replace`, and keeps its visibility.
    First prints to stderr what will be published; `dry_run` stops there.
    """
    config = read_config(directory := resolve_model_directory(model)).prepare_for_upload(str(model))
    paths = [directory / name for name in MODEL_FILES if (directory / name).is_file()]
    contents = _describe_contents(directory, paths, config.model_dump(mode="json"))
    try:
        api = HfApi()
        if (exists := api.repo_exists(repository)) and not replace:
            raise ScenewrightError(f"{repository} is on the hub already; --replace commits the model to it")
        is_private = api.model_info(repository).private if exists else not public
        target = f"{'an existing' if exists else 'a new'} {'private' if is_private else 'public'} repository"
        print(f"To be published in {make_printable(repository)}, {target}:", *contents, sep="\n", file=sys.stderr)
        if dry_run:
            return repository
        name: str = api.create_repo(repository, private=not public, exist_ok=replace).repo_id
        operations = [CommitOperationAdd(path.name, path) for path in paths]
        operations.append(CommitOperationAdd(CONFIG_FILE, config.model_dump_json(indent=2).encode()))
        api.create_commit(name, operations, commit_message="Upload a Scenewright model")
    except ScenewrightError:
        raise
    except Exception as error:  # the errors of the hub and of its HTTP client share no base class
        cause = format_error(error)
        raise ScenewrightError(f"cannot upload to {repository} (`hf auth login` signs in): {cause}") from error
    return name


def _describe_contents(directory: Path, paths: list[Path], config: dict[str, Any]) -> list[str]:
    """List the files and all user text in them. Nothing is truncated: the rare words are the private ones."""
    words = [*config.get("words", ())]
    for name, schema in ((WORDS_FILE, list[str]), (SYNONYMS_FILE, dict[str, str])):
        with wrap_model_read_errors(directory / name) as path:
            words += TypeAdapter(schema).validate_json(read_bytes(path)) if path in paths else ()
    classes = read_classes(directory / CLASSES_FILE).entries if directory / CLASSES_FILE in paths else ()
    card = read_bytes(directory / CARD_FILE).decode(errors="replace") if directory / CARD_FILE in paths else ""
    sections = {
        "Files": ", ".join([*(f"{path.name} ({path.stat().st_size:,} bytes)" for path in paths), CONFIG_FILE]),
        f"Caption words ({len(words):,})": " ".join(words),
        "Class names": ", ".join(entry.name for entry in classes),
        "Attributes": "; ".join(f"{name}: {', '.join(values)}" for name, values in config.get("traits", {}).items()),
        "Model card": " ".join(card.split()),
        "Also": "each training stage's steps, time, image count, seed and hardware. Weights can memorize images.",
    }
    options: dict[str, Any] = {"subsequent_indent": "  ", "break_long_words": False, "break_on_hyphens": False}
    return [textwrap.fill(make_printable(f"{key}: {text}"), 120, **options) for key, text in sections.items() if text]
