import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from scenewright.sampling.engines.engine import apply_cfg
from scenewright.sampling.logits import apply_top_k, sample_gumbel_noise, sample_tokens


def test_cfg_matches_computed_values():
    assert apply_cfg(torch.tensor([2.0, 0.0]), torch.tensor([1.0, 1.0]), 5).tolist() == [6, -4]


def test_top_k_selects_by_count_not_by_probability_mass():
    assert apply_top_k(np.array([99.0, 1, 2, 0, 3, -1]), 3).tolist() == [99, -math.inf, 2, -math.inf, 3, -math.inf]


def test_samples_follow_the_softmax_of_the_top_half():
    logits = np.log(np.tile([0.4, 0.05, 0.3, 0.04, 0.15, 0.06], (40_000, 1)))
    tokens = sample_tokens(logits, sample_gumbel_noise(np.random.default_rng(0), 40_000, 6), 1)
    expected = np.array([0.4, 0, 0.3, 0, 0.15, 0]) / 0.85
    assert np.bincount(tokens, minlength=6) / 40_000 == pytest.approx(expected, abs=0.01)


@given(st.integers(2, 9), st.integers(0, 1000), st.sampled_from([0, 0.5, 4]))
def test_fast_path_matches_top_k_also_with_tied_logits(vocab_size, seed, temperature):
    rng = np.random.default_rng(seed)
    logits, noise = rng.integers(4, size=(30, vocab_size)).astype(np.float32), sample_gumbel_noise(rng, 30, vocab_size)
    expected = (apply_top_k(logits, math.ceil(vocab_size / 2)) + temperature * noise).argmax(-1)
    assert (sample_tokens(logits, noise, temperature) == expected).all()


@given(st.integers(1, 9), st.integers(0, 6))
def test_skipped_noise_rows_do_not_change_later_rows(vocab_size, start):
    expected = -np.log(-np.log(np.random.default_rng(0).random((7, vocab_size), np.float32)))
    assert (sample_gumbel_noise(np.random.default_rng(0), 7, vocab_size, start)[start:] == expected[start:]).all()
