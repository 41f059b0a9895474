"""Samples the masked tokens of many sequences, in batches on an engine. `reference.py` is the plain equivalent."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from scenewright.networks.scene_transformer import AutoregressiveModel, PositionConditioning
from scenewright.networks.transformer import Transformer
from scenewright.sampling.engines.engine import (
    CFG_BRANCH_COUNT,
    MASK_TOKEN_ID,
    EmbeddedSequence,
    Engine,
    VocabularyWeights,
)
from scenewright.sampling.logits import SamplingParams
from scenewright.scene.layers import Array
from scenewright.text.base import PAD_TOKEN_ID

# Takes the backbone, the weights of each vocabulary that can be sampled, and the maximum sequence length.
EngineFactory = Callable[[Transformer, Mapping[str, VocabularyWeights], int], Engine]


class SequenceSegment(NamedTuple):
    """The text, scene or image of a sequence. Both fields may have one row for each CFG branch."""

    conditioning: PositionConditioning
    tokens: Array  # [T] or [CFG_BRANCH_COUNT, T]


class SamplingJob(NamedTuple):
    """A sequence whose last segment has `MASK_TOKEN_ID` at the tokens to sample."""

    segments: Sequence[SequenceSegment]
    params: SamplingParams

    def replace_last_segment(self, conditioning: PositionConditioning, tokens: Array) -> SamplingJob:
        return self._replace(segments=[*self.segments[:-1], SequenceSegment(conditioning, tokens)])


def build_cfg_batch(text: Sequence[int]) -> Array:
    """[T] text tokens to [2, T]: the conditional branch and the unconditional one."""
    return np.array([text, [PAD_TOKEN_ID] * len(text)])


class Sampler:
    """Holds a copy of some weights, so it must be recreated after the network changes."""

    @torch.no_grad()
    def __init__(self, network: AutoregressiveModel, create_engine: EngineFactory) -> None:
        self._network, self._names, self._weights = network, [*network.vocabularies], {}
        for name, vocabulary in network.vocabularies.items():
            head = vocabulary.compute_head_weights().detach()
            embedding = vocabulary.embed_tokens(torch.arange(len(head), device=head.device))
            self._weights[name] = VocabularyWeights(F.pad(embedding, (0, 0, 0, 1)), head)
        sampled_weights = {name: self._weights[name] for name in self._names[1:]}  # the text is always given
        self.engine = create_engine(network.body, sampled_weights, network.max_sequence_length)

    def sample_tokens(self, jobs: Sequence[SamplingJob]) -> list[Array]:
        """Return the [T] tokens of each job's last segment. Jobs whose sequences have one shape share a batch."""
        sequences = [self._embed_segments(job.segments, job.params.guidance) for job in jobs]
        results = [sequence.tokens for sequence in sequences]
        groups: dict[tuple[str, Hashable], list[int]] = defaultdict(list)
        for index, (job, sequence) in enumerate(zip(jobs, sequences, strict=True)):
            if (sequence.tokens == MASK_TOKEN_ID).any():
                shapes = sequence.x.shape, sequence.tokens.shape, job.params.top_k
                groups[self._names[len(job.segments) - 1], shapes].append(index)
        for (vocabulary, _), indices in groups.items():
            for batch in batched(indices, self.engine.batch_size, strict=False):
                sampled = self.engine.sample_tokens(
                    vocabulary, [sequences[i] for i in batch], [jobs[i].params for i in batch]
                )
                for index, tokens in zip(batch, sampled, strict=True):
                    results[index] = tokens
        return results

    def fill_unguided_prefixes(self, jobs: Sequence[SamplingJob], counts: Sequence[int]) -> list[SamplingJob]:
        """Return `jobs` with the first `counts` tokens of their last segments sampled at a guidance of at most 1."""
        prefix_jobs = []
        for job, count in zip(jobs, counts, strict=True):
            conditioning, tokens = job.segments[-1]
            prefix_job = job.replace_last_segment(
                PositionConditioning(*(x[:, :count] for x in conditioning)), tokens[:count]
            )
            params = job.params._replace(noise=job.params.noise[:count], guidance=min(1, job.params.guidance))
            prefix_jobs.append(prefix_job._replace(params=params))
        filled = []
        for job, prefix in zip(jobs, self.sample_tokens(prefix_jobs), strict=True):
            conditioning, tokens = job.segments[-1]
            filled.append(job.replace_last_segment(conditioning, np.concatenate([prefix, tokens[len(prefix) :]])))
        return filled

    def compute_logits(self, segments: Sequence[SequenceSegment], guidance: float) -> Array:
        """Return the engine's teacher-forced [T, V] logits for the last segment."""
        vocabulary = self._names[len(segments) - 1]
        return self.engine.compute_logits(vocabulary, self._embed_segments(segments, guidance), guidance)

    @torch.no_grad()
    def _embed_segments(self, segments: Sequence[SequenceSegment], guidance: float) -> EmbeddedSequence:
        """Each token of the prefix is added to the next position. At guidance 1 there is no unconditional branch."""
        branch_count, start = 1 if guidance == 1 else CFG_BRANCH_COUNT, 1
        features = [segment.conditioning.features[:branch_count].expand(branch_count, -1, -1) for segment in segments]
        x = torch.cat(features, 1)
        for name, segment in zip(self._names, segments[:-1], strict=False):
            tokens = torch.tensor(np.atleast_2d(segment.tokens)[:branch_count], device=x.device)
            embedding = self._weights[name].embedding
            x[:, start : start + tokens.shape[1], : embedding.shape[1]] += embedding[tokens]
            start += tokens.shape[1]
        positions = torch.cat([segment.conditioning.positions[0] for segment in segments])
        return EmbeddedSequence(x, self._network.compute_rotary(positions), segments[-1].tokens.copy())
