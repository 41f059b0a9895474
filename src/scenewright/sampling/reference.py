"""Sampling as in section 3.7: no KV cache, one token at a time, and a full forward pass for each CFG branch.

The fast sampler and its engines are tested against it.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from scenewright.networks.scene_transformer import AutoregressiveModel, PositionConditioning
from scenewright.sampling.engines.engine import CFG_BRANCH_COUNT, MASK_TOKEN_ID
from scenewright.sampling.logits import SamplingParams
from scenewright.sampling.sampler import SequenceSegment
from scenewright.scene.layers import Array


@torch.no_grad()
def compute_reference_logits(
    network: AutoregressiveModel, segments: Sequence[SequenceSegment], guidance: float
) -> Tensor:
    """Return [T, V] guided logits for each token of the last segment, given the tokens before it."""

    def compute_branch(branch: int) -> Tensor:
        def select(tensor: Tensor, *shape: int) -> Tensor:
            return tensor.expand(CFG_BRANCH_COUNT, *shape)[branch, None].to(segments[0].conditioning.features.device)

        tokens = [select(torch.tensor(segment.tokens), -1).clamp(min=0) for segment in segments]
        conditioning = [
            PositionConditioning(*(select(x, -1, -1) for x in segment.conditioning)) for segment in segments
        ]
        return network(tokens, conditioning)[-1][0].cpu()

    cond, uncond = map(compute_branch, range(CFG_BRANCH_COUNT))
    return uncond + guidance * (cond - uncond)


def sample_reference_tokens(
    network: AutoregressiveModel, segments: Sequence[SequenceSegment], params: SamplingParams
) -> Array:
    """Return the [T] tokens of the last segment, with each `MASK_TOKEN_ID` sampled from its top-k logits."""
    last = SequenceSegment(segments[-1].conditioning, segments[-1].tokens.copy())
    for index in np.flatnonzero(last.tokens == MASK_TOKEN_ID):
        logits = compute_reference_logits(network, [*segments[:-1], last], params.guidance)[index].numpy()
        top_k = np.argsort(logits)[-(params.top_k or -(-len(logits) // 2)) :]
        last.tokens[index] = top_k[np.argmax(logits[top_k] + params.temperature * params.noise[index, top_k])]
    return last.tokens
