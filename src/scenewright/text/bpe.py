"""The BPE text encoder (section 3.6), and a model's word vocabulary."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers, trainers

from scenewright.errors import format_names
from scenewright.scene.layers import Array
from scenewright.text.base import PAD_TOKEN_ID, TextEncoder, is_punctuation, warn_truncated, warn_unknown_words

_NORMALIZER = normalizers.Sequence([normalizers.NFKC(), normalizers.BertNormalizer(strip_accents=False)])
_PRE_TOKENIZER = pre_tokenizers.BertPreTokenizer()


def split_words(text: str) -> list[str]:
    """Return the words and punctuation marks of `text`, in lower case."""
    return [word for word, _ in _PRE_TOKENIZER.pre_tokenize_str(_NORMALIZER.normalize_str(text))]


class TokenizedText(NamedTuple):
    token_ids: list[int]  # padded to the model's length
    unknown_words: list[str]  # dropped, because no training caption had them
    truncated_words: list[str]  # dropped, because they exceed the length


@dataclass(frozen=True)
class BpeTokenizer:
    bpe: Tokenizer
    words: frozenset[str]
    synonyms: dict[str, str] = field(default_factory=dict)  # maps a word outside `words` to one in it

    @property
    def accepted_words(self) -> frozenset[str]:
        return self.words.union(self.synonyms)

    @classmethod
    def train(cls, word_counts: Counter[str], vocab_size: int) -> Self:
        bpe = Tokenizer(models.BPE())
        bpe.normalizer, bpe.pre_tokenizer = _NORMALIZER, _PRE_TOKENIZER
        trainer = trainers.BpeTrainer(vocab_size=vocab_size, special_tokens=["[PAD]"], show_progress=False)
        bpe.train_from_iterator(word_counts.elements(), trainer)
        return cls(bpe, frozenset(word_counts))

    def add_words(self, words: Sequence[str]) -> Self:
        """Add one token for each of `words`, so that the existing tokens keep their IDs."""
        bpe = Tokenizer.from_str(self.bpe.to_str())
        bpe.add_tokens([AddedToken(word, single_word=True) for word in words])
        return replace(self, bpe=bpe, words=self.words | set(words))

    def normalize_words(self, text: str) -> list[str]:
        """Split `text`, and replace each synonym by its word."""
        return [word if word in self.words else self.synonyms.get(word, word) for word in split_words(text)]

    def tokenize(self, text: str, length: int) -> TokenizedText:
        """Drop unknown words: the model was not trained on their subword tokens in that combination."""
        words = self.normalize_words(text)
        known = [word for word in words if word in self.words]
        tokens: list[int] = []
        word_count = 0
        for word in known:
            pieces = self.bpe.encode(word).ids
            if len(tokens) + len(pieces) > length:
                break
            tokens += pieces
            word_count += 1
        unknown = [word for word in dict.fromkeys(words) if word not in self.words and not is_punctuation(word)]
        truncated = [word for word in known[word_count:] if not is_punctuation(word)]
        return TokenizedText(tokens + [PAD_TOKEN_ID] * (length - len(tokens)), unknown, truncated)


@dataclass(frozen=True)
class BpeTextEncoder(TextEncoder):
    """Encodes text as [max_length] token IDs."""

    tokenizer: BpeTokenizer
    max_length: int

    def encode(self, text: str) -> Array:
        return np.array(self.tokenizer.tokenize(text, self.max_length).token_ids)

    def encode_prompt(self, prompt: str) -> Array:
        token_ids, unknown_words, truncated_words = self.tokenizer.tokenize(prompt, self.max_length)
        warn_unknown_words(unknown_words, self.tokenizer.accepted_words)
        if truncated_words:
            warn_truncated(self.max_length, format_names(truncated_words))
        return np.array(token_ids)
