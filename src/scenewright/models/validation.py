"""Validation of generation options. It needs no torch, so the CLI runs it before it loads a model."""

import reprlib
import secrets
from collections.abc import Iterator, Sequence
from itertools import repeat
from numbers import Integral, Real
from types import UnionType
from typing import Any

from scenewright.errors import ScenewrightError

MAX_PROMPT_LENGTH = 10_000  # characters
MAX_SEED = 2**63 - 1
MAX_SIDE = 4096  # pixels
MAX_GUIDANCE = 100

Size = tuple[int, int]  # width and height in pixels


def check_type(name: str, value: object, expected_type: type | UnionType, description: str) -> None:
    if not isinstance(value, expected_type):
        raise ScenewrightError(f"{name} must be {description}, got {type(value).__name__} {reprlib.repr(value)}")


def check_request(text: str, seed: int | None, count: int, guidance: float | None) -> None:
    check_prompt(text)
    build_seed_range(seed, count)
    check_type("guidance", guidance, Real | None, "a number")
    if guidance is not None and not 0 <= guidance <= MAX_GUIDANCE:
        raise ScenewrightError(f"guidance must be from 0 to {MAX_GUIDANCE}, got {guidance}")


def check_size(size: int | Size) -> Size:
    """Return `size` as (width, height). A single number is used for both."""
    sides = (size, size) if isinstance(size, int) else size
    if not (isinstance(sides, tuple) and len(sides) == 2 and all(isinstance(side, Integral) for side in sides)):
        raise ScenewrightError(f"size must be an int or a (width, height) tuple of ints, got {reprlib.repr(size)}")
    if not all(1 <= side <= MAX_SIDE for side in sides):
        raise ScenewrightError(f"each side of size must be from 1 to {MAX_SIDE} pixels, got {size}")
    return sides


def check_prompt(text: str) -> None:
    check_type("text", text, str, "a string")
    if len(text) > MAX_PROMPT_LENGTH:
        raise ScenewrightError(f"the text has {len(text):,} characters; the limit is {MAX_PROMPT_LENGTH:,}")
    if any("\ud800" <= character <= "\udfff" for character in text):
        raise ScenewrightError("the text is not valid Unicode; check the terminal's encoding")


def build_seed_range(first: int | None, count: int = 1) -> range:
    """Return `count` consecutive seeds from `first`, which defaults to a random seed."""
    check_type("seed", first, Integral | None, "an integer")
    check_type("count", count, Integral, "an integer")
    first = secrets.randbits(31) if first is None else first
    if count < 1:
        raise ScenewrightError(f"count must be at least 1, got {count}")
    if not 0 <= first <= MAX_SEED - (count - 1):
        raise ScenewrightError(f"seed must be from 0 to {MAX_SEED - (count - 1)}, got {first}")
    return range(first, first + count)


def zip_batch_arguments(texts: Sequence[str], **options: Sequence[Any] | None) -> Iterator[tuple[Any, ...]]:
    """Return each text with its value of each of `options`. An option is None, or has one value for each text."""
    for name, values in {"texts": texts, **options}.items():
        if values is None and name in options:
            continue
        if isinstance(values, str) or not isinstance(values, Sequence):
            raise ScenewrightError(f"{name} must be a list, got {type(values).__name__} {reprlib.repr(values)}")
        if len(values) != len(texts):
            raise ScenewrightError(f"{name} must have one value for each of the {len(texts)} texts, got {len(values)}")
    return zip(texts, *(values or repeat(None) for values in options.values()), strict=False)
