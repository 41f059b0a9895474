"""The fast sampler, on each engine, against the slow reference."""

import copy
from collections import Counter
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.fx.experimental.proxy_tensor import make_fx

from scenewright.sampling.engines import onnx_decoder, onnx_engine, torch_engine
from scenewright.sampling.engines.engine import MASK_TOKEN_ID
from scenewright.sampling.engines.onnx_decoder import OnnxBatch
from scenewright.sampling.engines.onnx_engine import OnnxEngine
from scenewright.sampling.engines.onnx_graph import FLOAT_KERNELS, LARGE_MODEL_KERNELS
from scenewright.sampling.engines.torch_engine import TorchEngine
from scenewright.sampling.logits import SamplingParams, sample_gumbel_noise
from scenewright.sampling.reference import compute_reference_logits, sample_reference_tokens
from scenewright.sampling.sampler import Sampler, SamplingJob, SequenceSegment

FLOAT_ENGINE = partial(OnnxEngine, kernels=FLOAT_KERNELS)


@pytest.fixture(scope="session", params=[FLOAT_ENGINE, partial(TorchEngine, batch_size=3)], ids=["onnx", "torch"])
def sampler(request, network):
    return Sampler(network, request.param)


def mask_tokens(segments, mask=True):
    return [
        *segments[:-1],
        SequenceSegment(segments[-1].conditioning, np.where(mask, MASK_TOKEN_ID, segments[-1].tokens)),
    ]


def build_params(segments, seed):
    return SamplingParams(sample_gumbel_noise(np.random.default_rng(seed), len(segments[-1].tokens), 64), 3, 0.7)


def sample_alone(sampler, segments, params):
    return sampler.sample_tokens([SamplingJob(segments, params)])[0]


def build_mixed_jobs(sequence, count, seed):
    """Each job has its own segment count, text, token order, mask, guidance, temperature and noise."""
    rng, jobs = np.random.default_rng(seed), []
    for _ in range(count):
        text, *rest, last = sequence[: rng.choice([2, 3], p=[0.2, 0.8])]
        text = text._replace(tokens=rng.integers(5, size=4) * np.array([[1], [0]]))
        order = torch.from_numpy(rng.permutation(length := len(last.tokens)))[None]
        last = last._replace(conditioning=last.conditioning.select_positions(order))
        segments = mask_tokens([text, *rest, last], rng.random(length) < rng.choice([0, 0.2, 0.6, 1, 1]))
        noise = sample_gumbel_noise(rng, length, 64)
        jobs.append(SamplingJob(segments, SamplingParams(noise, rng.choice([0, 1, 2, 5]), rng.choice([0.3, 1]))))
    return jobs


@pytest.mark.parametrize("count", [2, 3])
def test_float32_logits_match_the_reference(network, sampler, sequence, count):
    expected = compute_reference_logits(network, sequence[:count], 3).numpy()
    assert sampler.compute_logits(sequence[:count], 3) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    "engine", [OnnxEngine, partial(OnnxEngine, kernels=LARGE_MODEL_KERNELS), partial(TorchEngine, dtype=torch.bfloat16)]
)
def test_int8_and_bfloat16_logit_error_is_below_five_percent_of_std(network, sequence, engine):
    expected = compute_reference_logits(network, sequence, 1).numpy()
    assert 1e-4 < (Sampler(network, engine).compute_logits(sequence, 1) - expected).std() / expected.std() < 0.05


@pytest.mark.parametrize("count", [2, 3])
def test_any_lookahead_matches_the_reference(network, sequence, count, monkeypatch):
    sampler, segments = Sampler(network, FLOAT_ENGINE), mask_tokens(sequence[:count])
    monkeypatch.setattr(onnx_decoder, "CACHE_STEP", 3)
    expected = sample_reference_tokens(network, segments, build_params(segments, 1)).tolist()
    for lookahead in (1, 2, 5, 64):
        monkeypatch.setattr(onnx_engine, "select_lookahead", lambda *_, lookahead=lookahead: lookahead)
        assert sample_alone(sampler, segments, build_params(segments, 1)).tolist() == expected


@settings(max_examples=12)
@given(st.lists(st.booleans(), min_size=24, max_size=24), st.integers(0, 99))
def test_known_tokens_are_kept_and_condition_the_others(network, sampler, sequence, mask, seed):
    segments = mask_tokens(sequence, mask)
    expected = sample_reference_tokens(network, segments, build_params(segments, seed))
    assert sample_alone(sampler, segments, build_params(segments, seed)).tolist() == expected.tolist()


def test_two_tokens_of_one_pass_have_the_networks_joint_distribution(network, sequence):
    """The exact probabilities come from the softmax, independently of the Gumbel noise."""

    def compute_probabilities(first):
        segments = [sequence[0], SequenceSegment(sequence[1].conditioning, np.array([first, 0, 0, 0, 0, 0]))]
        logits = compute_reference_logits(network, segments, 1)[:2].double() / 0.25
        return logits.masked_fill(logits <= logits.median(-1, keepdim=True).values, -torch.inf).softmax(-1).numpy()

    exact = np.stack([compute_probabilities(0)[0, first] * compute_probabilities(first)[1] for first in range(64)])
    sampler, segments, sample_count = Sampler(network, FLOAT_ENGINE), mask_tokens(sequence[:2], np.arange(6) < 2), 1500
    noises = sample_gumbel_noise(np.random.default_rng(0), sample_count * 6, 64).reshape(sample_count, 6, 64)
    jobs = [SamplingJob(segments, SamplingParams(noise, 1, 0.25)) for noise in noises]
    counts = Counter(tuple(tokens[:2]) for tokens in sampler.sample_tokens(jobs))
    assert all(exact[pair] > 0 for pair in counts)
    for pair in zip(*np.unravel_index(np.argsort(-exact, None)[:12], exact.shape), strict=True):
        assert counts[pair] == pytest.approx(sample_count * exact[pair], abs=4 * (sample_count * exact[pair]) ** 0.5)


def test_each_sequence_of_a_mixed_batch_matches_the_reference(network, sampler, sequence):
    jobs = build_mixed_jobs(sequence, 14, seed=0)
    expected = [sample_reference_tokens(network, *job).tolist() for job in jobs]
    assert [tokens.tolist() for tokens in sampler.sample_tokens(jobs)] == expected


@pytest.mark.parametrize("engine", [OnnxEngine, FLOAT_ENGINE])
def test_logits_are_bitwise_independent_of_the_batch_and_the_drafts(network, sequence, engine, monkeypatch):
    sampler, jobs, logits = Sampler(network, engine), build_mixed_jobs(sequence, 20, seed=1), {}
    verify_tokens = onnx_engine._Draft.verify_tokens

    def verify_and_record(draft, rows):
        """A token's last logits are those from which it was accepted."""
        logits.setdefault(id(draft.params), {}).update(zip(draft.pending.tolist(), rows, strict=False))
        return verify_tokens(draft, rows)

    monkeypatch.setattr(onnx_engine._Draft, "verify_tokens", verify_and_record)
    compared_count = 0
    for (segments, params), tokens in zip(jobs, sampler.sample_tokens(jobs), strict=True):
        expected = sampler.compute_logits([*segments[:-1], segments[-1]._replace(tokens=tokens)], params.guidance)
        for index, row in logits.get(id(params), {}).items():
            np.testing.assert_array_equal(row, expected[index])
            compared_count += 1
    assert compared_count > 100


@pytest.mark.parametrize(("guidance", "row_count"), [(1, 3), (2, 6)])
def test_guidance_of_one_has_no_unconditional_branch(network, sampler, sequence, guidance, row_count, monkeypatch):
    row_counts, decode, segments = [], OnnxBatch.decode, mask_tokens(sequence)
    monkeypatch.setattr(
        OnnxBatch, "decode", lambda self, inputs: row_counts.append(len(inputs.x)) or decode(self, inputs)
    )
    with network.body.register_forward_pre_hook(lambda _, inputs: row_counts.append(len(inputs[0]))):
        sampler.sample_tokens([SamplingJob(segments, build_params(segments, 0)._replace(guidance=guidance))] * 3)
    assert max(row_counts) == row_count


def test_device_loop_never_reads_a_tensor_on_the_host(network, sequence, monkeypatch):
    """The meta device has no values, so only the copy of the result can succeed, and only because it is replaced."""
    copies, segments = [], mask_tokens(sequence)
    monkeypatch.setattr(torch.Tensor, "cpu", lambda self: copies.append(self.shape) or torch.zeros(self.shape))
    segments = [x._replace(conditioning=x.conditioning._make(t.to("meta") for t in x.conditioning)) for x in segments]
    segments = mask_tokens([*segments[:-1], segments[-1]._replace(tokens=sequence[-1].tokens)], np.arange(24) > 21)
    sampler = Sampler(copy.deepcopy(network).to("meta"), partial(TorchEngine, batch_size=3))
    sampler.sample_tokens([SamplingJob(segments, build_params(segments, seed)) for seed in range(2)])
    assert copies == [(2, 24)]


def test_captured_pass_depends_only_on_its_inputs(network, sequence, monkeypatch):
    """Checks the precondition of CUDA graphs on a CPU: a traced pass is valid for all inputs of its shape."""
    captured_shapes = []

    def capture_graph(function, inputs):
        captured_shapes.append(inputs[0].shape[:2])
        return make_fx(lambda given: function(given))(inputs)

    monkeypatch.setattr(torch_engine, "CudaGraph", capture_graph)
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    sampler, segments = Sampler(network, partial(TorchEngine, batch_size=2)), mask_tokens(sequence)
    sampler.engine._cuda = True
    jobs = [SamplingJob(segments, build_params(segments, seed)._replace(guidance=2 + seed)) for seed in range(3)]
    expected = [sample_reference_tokens(network, *job).tolist() for job in jobs]
    assert [tokens.tolist() for tokens in sampler.sample_tokens(jobs)] == expected
    assert captured_shapes == [(2, 2)]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_cuda_graphs_match_the_reference(network, sequence):
    sampler, segments = (
        Sampler(copy.deepcopy(network).cuda(), partial(TorchEngine, dtype=torch.float32)),
        mask_tokens(sequence),
    )
    for seed in range(3):
        expected = sample_reference_tokens(network, segments, build_params(segments, seed))
        assert sample_alone(sampler, segments, build_params(segments, seed)).tolist() == expected.tolist()
