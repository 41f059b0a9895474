"""Samples tokens from guided logits (section A.3). It uses NumPy, so a seed's noise is the same on every device."""

from typing import NamedTuple

import numpy as np

from scenewright.scene.layers import Array


class SamplingParams(NamedTuple):
    """The sampling parameters of one segment of the sequence."""

    noise: Array  # [T, V]
    guidance: float
    temperature: float
    top_k: int | None = None  # by default half of the vocabulary


def sample_gumbel_noise(rng: np.random.Generator, count: int, vocab_size: int, start: int = 0) -> Array:
    """[count, V]: one row for each position. Rows before `start` may be left zero, which does not change the others."""
    noise, start = np.zeros((count, vocab_size), np.float32), start // 2 * 2
    rng.bit_generator.advance(start * vocab_size // 2)  # type: ignore[attr-defined]  # a step gives two float32 values
    rows = rng.random(dtype=np.float32, out=noise[start:])
    rows += 1e-30  # changes only an exact 0
    for _ in range(2):
        np.negative(np.log(rows, out=rows), out=rows)
    return noise


def resolve_top_k(top_k: int | None, vocab_size: int) -> int:
    return min(top_k or -(-vocab_size // 2), vocab_size)


def apply_top_k(logits: Array, top_k: int) -> Array:
    """Set all but the `top_k` highest of the [..., V] logits to minus infinity."""
    rank = logits.shape[-1] - top_k
    return np.where(logits < np.partition(logits, rank)[..., rank, None], -np.inf, logits)


def sample_tokens(logits: Array, noise: Array, temperature: float, top_k: int | None = None) -> Array:
    """Sample [T] tokens from the softmax of the `top_k` of [T, V] logits / temperature, by the Gumbel-max trick."""
    top_k = resolve_top_k(top_k, logits.shape[-1])
    tokens = (logits + temperature * noise).argmax(-1)
    # The argmax is nearly always in the top k, and computing its rank is faster than partitioning.
    is_outside = np.count_nonzero(logits > logits[np.arange(len(tokens)), tokens, None], -1) >= top_k
    if is_outside.any():
        tokens[is_outside] = (apply_top_k(logits[is_outside], top_k) + temperature * noise[is_outside]).argmax(-1)
    return tokens
