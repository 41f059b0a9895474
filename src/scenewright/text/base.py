"""The interface that all text encoders share."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence

from scenewright.errors import MAX_LISTED_NAMES, format_names, format_suggestions, warn
from scenewright.scene.layers import Array

PAD_TOKEN_ID = 0  # pads a short prompt, and fills the unconditional branch of classifier-free guidance
TYPO_SIMILARITY = 0.87  # most unknown words are spelled correctly, so only a very close spelling is suggested
STOP_WORDS = frozenset({
    "a", "an", "the", "some", "this", "there", "it", "its", "his", "her", "their", "my", "our", "is", "are", "was",
    "and", "or", "with", "of", "in", "on", "at", "by", "to", "from", "for", "as", "near", "next", "beside", "behind",
    "over", "under", "above", "below", "one", "two", "three", "four", "five", "photo", "picture", "image",
})  # fmt: skip


class TextEncoder(ABC):
    """Converts text to what a network is conditioned on: token IDs or features."""

    @abstractmethod
    def encode(self, text: str) -> Array:
        """Encode a training caption. Input that cannot be represented is dropped silently."""

    @abstractmethod
    def encode_prompt(self, prompt: str) -> Array:
        """Encode a user's prompt, with a warning for any input that is dropped."""


def is_punctuation(word: str) -> bool:
    """Whether `word` is ordinary punctuation, which is dropped without a warning."""
    return not word.strip(".,;:!?'\"()-\u2018\u2019\u201c\u201d\u2013\u2014")


def list_content_words(words: Sequence[str]) -> list[str]:
    """Return the distinct `words` that are neither stop words nor punctuation."""
    return [word for word in dict.fromkeys(words) if word not in STOP_WORDS and not is_punctuation(word)]


def warn_unknown_words(unknown_words: Sequence[str], vocabulary: Collection[str]) -> None:
    if unknown_words:
        choices, listed = sorted(vocabulary), unknown_words[:MAX_LISTED_NAMES]
        suggestions = [word[:40] + format_suggestions(word, choices, TYPO_SIMILARITY) for word in listed]
        names = format_names([*suggestions, *unknown_words[MAX_LISTED_NAMES:]])
        warn(f"ignored words that the model does not know: {names}; `scenewright info` lists its words")


def warn_truncated(max_length: int, truncated_text: str) -> None:
    warn(f"the text is longer than the model's {max_length} tokens; cut: {truncated_text}")
