"""The error for a prompt of which a model can use nothing."""

import difflib
from collections.abc import Collection, Sequence

from scenewright.errors import ScenewrightError, format_names
from scenewright.models.model_directory import list_bundled_models, read_accepted_words

MAX_WORD_LENGTH = 40  # characters of a word in the message
MAX_SEARCHED_WORDS = 5
MIN_SIMILARITY = 0.6


def build_unusable_prompt_error(
    model_name: str, words: Sequence[str], known_words: Collection[str], usable_words: Collection[str]
) -> ScenewrightError:
    """`words` are the prompt's content words. `usable_words` are the `known_words` that name something to draw."""
    shortened, choices = [word[:MAX_WORD_LENGTH] for word in words], sorted(usable_words)
    parts = [f"{model_name} can draw nothing from the words {format_names(shortened)}"]
    matches = (difflib.get_close_matches(word, choices, 2, MIN_SIMILARITY) for word in shortened[:MAX_SEARCHED_WORDS])
    if nearest := [*dict.fromkeys(word for match in matches for word in match)]:
        parts.append(f"its nearest words by spelling are {format_names(nearest)}")
    parts.append("`scenewright info` lists its words")
    candidates = {} if set(words) <= set(known_words) else list_bundled_models()
    if fitting := [name for name, directory in candidates.items() if set(words) <= read_accepted_words(directory)]:
        parts.append(f"--model {' or '.join(fitting)} knows these")
    else:
        parts.append("--model photo takes any prompt")
    return ScenewrightError("; ".join(parts))
