"""The user-facing exception and warning, and helpers that format their messages."""

import difflib
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

MAX_LISTED_NAMES = 40


class ScenewrightError(Exception):
    """A problem that the user can fix. The message is one line and names the cause."""


class ScenewrightWarning(UserWarning):
    """Part of the input was dropped, or interpreted in a way that the user may not expect."""


def warn(message: str) -> None:
    warnings.warn(message, ScenewrightWarning, stacklevel=2)


@contextmanager
def wrap_load_errors(name: str) -> Iterator[None]:
    """Convert any failure to download or load the pretrained network `name` to a `ScenewrightError`."""
    try:
        yield
    except Exception as error:  # the hub's errors, and those of its HTTP client, share no base class
        raise ScenewrightError(f"cannot load {name}: {format_error(error)}") from error


def make_printable(message: object) -> str:
    """Escape control characters, so that a file name or a prompt cannot inject terminal sequences."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in str(message))


def format_suggestions(word: str, choices: Iterable[str], cutoff: float = 0.75) -> str:
    """Return " (did you mean ...?)" with the `choices` closest to `word`, or "" if none reaches `cutoff`."""
    matches = difflib.get_close_matches(word, list(choices), n=3, cutoff=cutoff)
    return f" (did you mean {' or '.join(matches)}?)" if matches else ""


def format_error(error: BaseException) -> str:
    """Return the cause of a library's exception on one line."""
    from pydantic import ValidationError  # not at the top, so that `import scenewright` is instant

    if isinstance(error, ValidationError):
        first = error.errors()[0]
        location = ".".join(str(part) for part in first["loc"])
        message = first["msg"].removeprefix("Value error, ")
        return f"{location}: {message}" if location else message
    if isinstance(error, OSError) and error.strerror:
        return error.strerror[0].lower() + error.strerror[1:]
    return " ".join(str(error).split())[:300]


def format_names(names: Sequence[str]) -> str:
    """Join at most `MAX_LISTED_NAMES` of `names` with commas, for a message."""
    suffix = f" and {len(names) - MAX_LISTED_NAMES} more" if len(names) > MAX_LISTED_NAMES else ""
    return ", ".join(names[:MAX_LISTED_NAMES]) + suffix
