import pytest
import torch

from scenewright.networks.transformer import compute_causal_attention, compute_rotary_tables


def test_rotary_angles_follow_row_and_column():
    cos, sin = compute_rotary_tables(torch.tensor([[2.0, 3.0]]), head_dim=8)
    assert torch.atan2(sin, cos)[0].tolist() == pytest.approx([2, 0.02, 3, 0.03])


def test_bfloat16_attention_matches_float32():
    query, key, value = (torch.randn(2, 9, heads, 8) for heads in (4, 2, 2))
    actual = compute_causal_attention(query.bfloat16(), key.bfloat16(), value.bfloat16())
    assert torch.allclose(actual.float(), compute_causal_attention(query, key, value), atol=0.03)
