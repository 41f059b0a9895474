"""Flan-T5's encoder, with the caption preprocessing of ControlAR's training."""

import pickle
import re
from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from tokenizers import Tokenizer
from torch import Tensor
from transformers import T5Config, T5EncoderModel

from scenewright.errors import warn
from scenewright.io.file_io import wrap_model_read_errors
from scenewright.networks.pretrained import build_pretrained_network
from scenewright.scene.layers import Array
from scenewright.text.base import TextEncoder, warn_truncated

FEATURE_CACHE_SIZE = 64
# The training captions were in lower case, with plain quotation marks and dashes, and without these symbols.
CAPTION_TRANSLATION = str.maketrans(
    dict.fromkeys("#®•©™&@·º½¾¿¡§~()[]{}|\\/*", " ")
    | dict.fromkeys("`\u00b4«»“”", '"')
    | dict.fromkeys("\u2018\u2019", "'")
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014", "-")
)


def clean_caption(text: str) -> str:
    spaced = re.sub(r"(?<=\D[,.])(?=\w)", " ", re.sub(r"\.{2,}", " ", text.lower().translate(CAPTION_TRANSLATION)))
    return " ".join(spaced.split()).strip("_,-:; ")


def is_t5_encoder_key(key: str) -> bool:
    return key.startswith(("encoder.", "shared."))


def _read_encoder_weights(path: Path) -> dict[str, Tensor]:
    """Read a safetensors or PyTorch .bin shard. Both are memory-mapped, so decoder weights are never loaded."""
    if path.suffix != ".bin":
        with safe_open(path, "pt") as shard:
            return {key: shard.get_tensor(key) for key in filter(is_t5_encoder_key, shard.keys())}
    try:
        weights = torch.load(path, "cpu", weights_only=True, mmap=True)
    except pickle.UnpicklingError as error:
        raise ValueError("it contains objects other than weights") from error
    return {key: weights[key] for key in filter(is_t5_encoder_key, weights)}


class T5TextEncoder(TextEncoder):
    """Encodes text as [n, feature_size] features, for n up to `max_length`. `network` is loaded on first use."""

    def __init__(self, directory: Path, weight_paths: Sequence[Path], max_length: int) -> None:
        self._directory, self._weight_paths, self._max_length = directory, weight_paths, max_length
        with wrap_model_read_errors(directory / "tokenizer.json") as path:
            self._tokenizer = Tokenizer.from_buffer(path.read_bytes())
        with wrap_model_read_errors(directory / "config.json") as path:
            self._config = T5Config.from_json_file(path)
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self.feature_size: int = self._config.d_model
        self._encode_cached = lru_cache(FEATURE_CACHE_SIZE)(self.encode)

    @cached_property
    def network(self) -> Any:
        weights: dict[str, Tensor] = {}
        for path in self._weight_paths:
            with wrap_model_read_errors(path):
                weights |= _read_encoder_weights(path)
        with wrap_model_read_errors(self._directory):
            return build_pretrained_network(T5EncoderModel, self._config, weights)

    def unload(self) -> None:
        """Free the memory of `network`, 5 GB for Flan-T5-XL, until its next use."""
        vars(self).pop("network", None)

    def encode(self, text: str) -> Array:
        *token_ids, end_id = self._tokenizer.encode(clean_caption(text)).ids
        inputs = torch.tensor([[*token_ids[: self._max_length - 1], end_id]], device=self.network.device)
        return self.network(inputs).last_hidden_state[0].cpu().numpy()

    def encode_prompt(self, prompt: str) -> Array:
        encoding = self._tokenizer.encode(cleaned := clean_caption(prompt))
        spans, unknown_id = zip(encoding.ids, encoding.offsets, strict=True), self._tokenizer.token_to_id("<unk>")
        if unknown := dict.fromkeys(cleaned[slice(*span)] for token_id, span in spans if token_id == unknown_id):
            warn(f"the model does not know the characters {' '.join(unknown)[:80]}")
        if len(encoding.ids) > self._max_length:
            warn_truncated(self._max_length, cleaned[encoding.offsets[self._max_length - 1][0] :].strip()[:200])
        return self._encode_cached(prompt)
