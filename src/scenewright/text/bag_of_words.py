"""A text encoder for a small, closed vocabulary."""

from collections.abc import Sequence

import numpy as np

from scenewright.errors import ScenewrightError, format_names
from scenewright.scene.layers import Array
from scenewright.text.base import TextEncoder, warn_unknown_words
from scenewright.text.bpe import split_words

ARTICLES = frozenset({"a", "an", "the"})  # dropped without a warning


class BagOfWordsEncoder(TextEncoder):
    """Encodes text as [feature_size] counts, one for each of `words`. A prompt may use `max_word_count` of them."""

    def __init__(self, words: Sequence[str], max_word_count: int = 1, model_name: str = "the model") -> None:
        self.feature_size, self._max_word_count, self._name = len(words), max_word_count, model_name
        self._word_ids = {word: word_id for word_id, word in enumerate(words)}

    def encode(self, text: str) -> Array:
        word_ids = [self._word_ids[word] for word in split_words(text) if word in self._word_ids]
        return np.bincount(np.array(word_ids, int), minlength=self.feature_size).astype(np.float32)

    def encode_prompt(self, prompt: str) -> Array:
        words = dict.fromkeys(word for word in split_words(prompt) if word.isalnum())
        if not (known := [word for word in words if word in self._word_ids]):
            raise ScenewrightError(f"the text has none of the words of {self._name}: {format_names([*self._word_ids])}")
        if len(known) > (limit := self._max_word_count):
            raise ScenewrightError(f"{self._name} takes {limit} of its words at most, and not {format_names(known)}")
        warn_unknown_words([word for word in words if word not in known and word not in ARTICLES], self._word_ids)
        return self.encode(" ".join(known))
