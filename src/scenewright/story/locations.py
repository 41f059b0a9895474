"""Name the page and field of a story in errors and warnings."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from scenewright.errors import ScenewrightError, ScenewrightWarning, warn


@contextmanager
def prefix_errors(location: str) -> Iterator[None]:
    """Prefix the block's errors with their `location` in the story."""
    try:
        yield
    except ScenewrightError as error:
        raise ScenewrightError(f"{location}: {error}") from error


@contextmanager
def prefix_messages(location: str, reported: set[str] | None = None) -> Iterator[None]:
    """Prefix the block's errors and warnings. A warning in `reported` is dropped, and any other is added to it."""
    reported = set() if reported is None else reported
    with (
        prefix_errors(location),
        warnings.catch_warnings(record=True, action="always", category=ScenewrightWarning) as caught,
    ):
        yield
    for message in (str(warning.message) for warning in caught if warning.category is ScenewrightWarning):
        if message not in reported:
            reported.add(message)
            warn(f"{location}: {message}")
