"""Reduces the warnings of a job that generates many images to one."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from scenewright.errors import ScenewrightWarning, warn

MAX_QUOTED_WARNINGS = 3


@contextmanager
def summarize_warnings() -> Iterator[None]:
    """Record each distinct `ScenewrightWarning` of the block, and issue the first few as one warning at its end."""
    with warnings.catch_warnings(record=True, action="default", category=ScenewrightWarning) as caught:
        yield
    if messages := [str(warning.message) for warning in caught if warning.category is ScenewrightWarning]:
        remainder = f" (and {len(messages) - MAX_QUOTED_WARNINGS:,} more)" * (len(messages) > MAX_QUOTED_WARNINGS)
        warn(f"for some of the images: {'; '.join(messages[:MAX_QUOTED_WARNINGS])}{remainder}")
