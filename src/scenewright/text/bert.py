"""A frozen, pretrained sentence encoder."""

from functools import lru_cache

import torch.nn.functional as F

from scenewright.errors import warn, wrap_load_errors
from scenewright.scene.layers import Array
from scenewright.text.base import TextEncoder

FEATURE_CACHE_SIZE = 8192
MAX_TOKEN_COUNT = 128


class BertTextEncoder(TextEncoder):
    """Encodes text as [feature_size]: the mean of the last hidden layer, L2-normalized."""

    def __init__(self, name: str) -> None:
        from transformers import AutoModel, AutoTokenizer, logging

        logging.disable_progress_bar()
        with wrap_load_errors(name):  # `name` may come from an untrusted config, so no code or pickle is loaded
            self._tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            network = AutoModel.from_pretrained(name, trust_remote_code=False, use_safetensors=True)
        self._network = network.float().eval().requires_grad_(False)
        self.feature_size: int = network.config.hidden_size
        self._encode_cached = lru_cache(FEATURE_CACHE_SIZE)(self._compute_features)

    def encode(self, text: str) -> Array:
        return self._encode_cached(text)

    def encode_prompt(self, prompt: str) -> Array:
        if len(self._tokenizer(prompt, verbose=False).input_ids) > MAX_TOKEN_COUNT:
            warn(f"the text is longer than the model's {MAX_TOKEN_COUNT} tokens; the rest was cut")
        return self.encode(prompt)

    def _compute_features(self, text: str) -> Array:
        inputs = self._tokenizer(text, truncation=True, max_length=MAX_TOKEN_COUNT, return_tensors="pt")
        return F.normalize(self._network(**inputs).last_hidden_state[0].mean(0), dim=0).numpy()
