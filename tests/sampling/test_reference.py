import torch

from scenewright.networks.scene_transformer import PositionConditioning
from scenewright.sampling.reference import compute_reference_logits
from scenewright.sampling.sampler import SequenceSegment


def test_a_token_is_predicted_from_earlier_tokens_only(network, sequence):
    tokens = sequence[2].tokens.copy()
    tokens[10] ^= 1
    before, after = (
        compute_reference_logits(network, [*sequence[:2], SequenceSegment(sequence[2].conditioning, t)], 1)
        for t in (sequence[2].tokens, tokens)
    )
    assert ((after - before).abs().amax(-1) > 1e-5).tolist() == [False] * 11 + [True] * 13


def test_masked_token_does_not_affect_later_logits(network, sequence):
    conditioning = [PositionConditioning(*(field[:1] for field in segment.conditioning)) for segment in sequence]
    tokens = [torch.tensor(segment.tokens).view(-1, segment.tokens.shape[-1])[:1] for segment in sequence]
    masked = (torch.arange(24) == 10)[None]
    before = network(tokens, conditioning, masked)[2]
    tokens[2][0, 10] ^= 1
    assert network(tokens, conditioning, masked)[2].equal(before)
    assert not network(tokens, conditioning)[2].equal(before)
