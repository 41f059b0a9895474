"""A causal transformer over embeddings, independent of the modality."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from scenewright.networks.config import TransformerConfig

ROTARY_BASE = 100.0  # grids are tens of tokens wide, not thousands long
NORM_EPS = 1e-5

# Maps [B, T, heads, head_dim] queries, keys and values to [B, T, heads * head_dim]. An engine with a KV cache supplies
# its own for each layer.
AttentionFn = Callable[[Tensor, Tensor, Tensor], Tensor]


class RotaryTables(NamedTuple):
    """Each is [..., T, head_dim / 2]."""

    cos: Tensor
    sin: Tensor

    def rotate_heads(self, x: Tensor) -> Tensor:
        """Rotate [B, T, heads, head_dim] queries or keys."""
        cos, sin = (table[..., None, :].to(x.dtype) for table in self)
        first, second = x.chunk(2, -1)
        return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)


def compute_rotary_tables(positions: Tensor, head_dim: int, rope_base: float = ROTARY_BASE) -> RotaryTables:
    """For [..., T, 2] rows and columns: half of each head rotates with the row, and half with the column."""
    frequencies = rope_base ** -torch.linspace(0, 1, head_dim // 4, device=positions.device)
    angles = (positions[..., None] * frequencies).flatten(-2)
    return RotaryTables(angles.cos(), angles.sin())


def compute_causal_attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    query, key, value = (tensor.transpose(1, 2).to(value.dtype) for tensor in (query, key, value))
    if value.is_cpu and value.dtype == torch.bfloat16:  # the fused kernel's backward pass is three times slower there
        output = _compute_eager_attention(query, key, value)
    else:
        output = F.scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=True)
    return output.transpose(1, 2).flatten(2)


def _compute_eager_attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """On [B, heads, T, head_dim]. The query heads that share a KV head are stacked into one matrix product."""
    *_, length, width = query.shape
    mask = query.new_full((length, length), -torch.inf).triu(1).repeat(query.shape[1] // key.shape[1], 1)
    scores = torch.baddbmm(mask, query.reshape(-1, len(mask), width), key.flatten(0, 1).mT, alpha=width**-0.5)
    return (scores.softmax(-1) @ value.flatten(0, 1)).view(query.shape)


def _create_norm(config: TransformerConfig) -> nn.Module:
    return (nn.LayerNorm if config.block_type == "gpt3" else nn.RMSNorm)(config.hidden_size, eps=NORM_EPS)


class Attention(nn.Module):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.config = config
        bias = config.block_type == "gpt3"
        self.qkv = nn.Linear(config.hidden_size, (config.num_heads + 2 * config.num_kv_heads) * config.head_dim, bias)
        self.out = nn.Linear(config.num_heads * config.head_dim, config.hidden_size, bias)
        # With normalized queries and keys, this scale is each head's inverse softmax temperature.
        self.gain = nn.Parameter(torch.full((config.num_heads, 1), 1.5)) if config.qk_norm else None

    def forward(self, x: Tensor, rotary: RotaryTables, attention_fn: AttentionFn) -> Tensor:
        heads, kv_heads, head_dim = self.config.num_heads, self.config.num_kv_heads, self.config.head_dim
        query_key, value = self.qkv(x).unflatten(-1, (-1, head_dim)).split([heads + kv_heads, kv_heads], 2)
        if self.gain is not None:
            query_key = F.rms_norm(query_key, (head_dim,), eps=NORM_EPS)
        if self.config.block_type == "llama":
            query_key = rotary.rotate_heads(query_key)
        query, key = query_key.split([heads, kv_heads], 2)
        if self.gain is not None:
            query = query * self.gain
        return self.out(attention_fn(query, key, value))


class FeedForward(nn.Module):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        is_gpt3 = config.block_type == "gpt3"
        self.up = nn.Linear(config.hidden_size, config.intermediate_size, is_gpt3)
        self.gate = None if is_gpt3 else nn.Linear(config.hidden_size, config.intermediate_size, bias=False)
        self.out = nn.Linear(config.intermediate_size, config.hidden_size, is_gpt3)

    def forward(self, x: Tensor) -> Tensor:
        return self.out(F.silu(self.gate(x)) * self.up(x) if self.gate else F.gelu(self.up(x)))


class TransformerBlock(nn.Module):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.attention_norm, self.attention = _create_norm(config), Attention(config)
        self.feed_forward_norm, self.feed_forward = _create_norm(config), FeedForward(config)
        for branch in (self.attention, self.feed_forward):  # every block starts as the identity
            for weight in branch.out.parameters():
                nn.init.zeros_(weight)

    def forward(self, x: Tensor, rotary: RotaryTables, attention_fn: AttentionFn) -> Tensor:
        x = x + self.attention(self.attention_norm(x), rotary, attention_fn)
        return x + self.feed_forward(self.feed_forward_norm(x))


class Transformer(nn.Module):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.config = config
        self.blocks = nn.ModuleList(TransformerBlock(config) for _ in range(config.num_layers))
        self.norm = _create_norm(config)
        self.activation_checkpointing = False

    def forward(self, x: Tensor, rotary: RotaryTables, attention_fns: Sequence[AttentionFn] | None = None) -> Tensor:
        """[B, T, input_size] to [B, T, D]. After its first D channels, `x` has D for each of `conditioning_layers`."""
        x, *conditioning = (
            x.chunk(1 + len(self.config.conditioning_layers), -1) if self.config.conditioning_layers else [x]
        )
        for layer, block in enumerate(self.blocks):
            if layer in self.config.conditioning_layers:
                x = x + conditioning.pop(0)
            inputs = x, rotary, attention_fns[layer] if attention_fns else compute_causal_attention
            use_checkpoint = self.activation_checkpointing and self.training
            x = checkpoint(block, *inputs, use_reentrant=False) if use_checkpoint else block(*inputs)
        return self.norm(x)
