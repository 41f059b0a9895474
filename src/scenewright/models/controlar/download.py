"""Locates the published checkpoints in a local directory, or downloads them from the hub."""

import json
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

from huggingface_hub import hf_hub_download, try_to_load_from_cache

from scenewright.errors import ScenewrightError, wrap_load_errors
from scenewright.models.model_directory import CONTROLAR_FILE, find_nested_file
from scenewright.text.t5 import is_t5_encoder_key

TOKENIZER_FILE = "vq_ds16_t2i.pt"
T5_REPOSITORY = "google/flan-t5-xl"
T5_INDEX_FILE = "model.safetensors.index.json"
# In order of preference. ControlAR's README lists the .bin shards.
T5_WEIGHT_FILES = (T5_INDEX_FILE, "model.safetensors", "pytorch_model.bin.index.json", "pytorch_model.bin")
DOWNLOAD_NOTICE = "Downloading ControlAR (3.4 GB), LlamaGen's tokenizer (0.3 GB) and Flan-T5-XL (up to 11.4 GB), once."


class CheckpointPaths(NamedTuple):
    """`t5` is a directory, and `t5_weights` are its shards that contain encoder weights."""

    transformer: Path
    tokenizer: Path
    t5: Path
    t5_weights: list[Path]


def _list_encoder_shards(index: Path) -> list[str]:
    with wrap_load_errors(str(index)):
        shards = json.loads(index.read_bytes())["weight_map"]
        return sorted({Path(file).name for key, file in shards.items() if is_t5_encoder_key(key)})


def _find_t5_weights(directory: Path) -> list[Path]:
    """Check now that the files exist, because the encoder is loaded only at the first prompt."""
    name = next((name for name in T5_WEIGHT_FILES if (directory / name).is_file()), None)
    if name is None:
        raise ScenewrightError(f"{directory} has no {', '.join(T5_WEIGHT_FILES[:-1])} or {T5_WEIGHT_FILES[-1]}")
    shards = _list_encoder_shards(directory / name) if name.endswith(".json") else [name]
    if missing := [shard for shard in shards if not (directory / shard).is_file()]:
        raise ScenewrightError(f"{directory} has no {missing[0]}, which {name} lists")
    return [directory / shard for shard in shards]


def find_checkpoints(root: Path) -> CheckpointPaths:
    """Search `root`, which may be ControlAR's own `checkpoints` directory."""

    def find_file(pattern: str) -> Path:
        if (path := find_nested_file(root, pattern)) is None:
            raise ScenewrightError(f"{root} has no {pattern}")
        return path

    t5 = find_file("flan-t5*/config.json").parent
    return CheckpointPaths(find_file(CONTROLAR_FILE), find_file(TOKENIZER_FILE), t5, _find_t5_weights(t5))


def download_checkpoints() -> CheckpointPaths:
    print_notice_once = cache(lambda: print(DOWNLOAD_NOTICE, file=sys.stderr))

    def download_file(repository: str, name: str) -> Path:
        if isinstance(cached := try_to_load_from_cache(repository, name), str):
            return Path(cached)
        print_notice_once()
        with wrap_load_errors(f"{name} from {repository}"):
            return Path(hf_hub_download(repository, name))

    index, *_ = (download_file(T5_REPOSITORY, name) for name in (T5_INDEX_FILE, "config.json", "tokenizer.json"))
    tokenizer = download_file("peizesun/llamagen_t2i", TOKENIZER_FILE)
    transformer = download_file("wondervictor/ControlAR", CONTROLAR_FILE)
    shards = [download_file(T5_REPOSITORY, name) for name in _list_encoder_shards(index)]
    return CheckpointPaths(transformer, tokenizer, index.parent, shards)
