"""The engine for GPUs: a static KV cache, no host synchronization in the loop and, on CUDA, bfloat16 and CUDA graphs.

Every batch is padded to `batch_size`, and each sequence is prefilled alone. So a sequence always runs the same kernels
on the same shapes, and its rounding does not depend on the rest of the batch.
"""

import copy
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from scenewright.networks.transformer import RotaryTables, Transformer
from scenewright.sampling.engines.cuda_graph import CudaGraph
from scenewright.sampling.engines.engine import (
    CFG_BRANCH_COUNT,
    MASK_TOKEN_ID,
    EmbeddedSequence,
    VocabularyWeights,
    apply_cfg,
)
from scenewright.sampling.logits import SamplingParams, resolve_top_k
from scenewright.scene.layers import Array

ALIGNMENT = 16  # fused attention needs the mask's row length to be a multiple of this
MAX_BATCH_SIZE = 32
MIN_CACHE_BUDGET = 2**28  # bytes; a larger model's cache may be as large as its weights, which each step reads too

DecodeStep = Callable[[list[Tensor]], Tensor]


class TorchEngine:
    max_workers = 1

    def __init__(
        self,
        body: Transformer,
        vocabularies: Mapping[str, VocabularyWeights],
        max_length: int,
        dtype: torch.dtype | None = None,
        batch_size: int | None = None,
    ) -> None:
        """`dtype` defaults to the device's fastest. `batch_size` defaults to 1 on a CPU, where padding is not free."""
        config, self._device, self._vocabularies = body.config, next(body.parameters()).device, vocabularies
        self._cuda = self._device.type == "cuda"
        has_bfloat16 = self._cuda and torch.cuda.is_bf16_supported(including_emulation=False)
        dtype = dtype or (torch.bfloat16 if has_bfloat16 else torch.float32)
        self._body = body if dtype == torch.float32 else copy.deepcopy(body).to(dtype)
        shape = (config.num_kv_heads, max_length + -max_length % ALIGNMENT, config.head_dim)
        cache_bytes = config.num_layers * 2 * CFG_BRANCH_COUNT * int(np.prod(shape)) * dtype.itemsize
        budget = max(MIN_CACHE_BUDGET, sum(weight.nbytes for weight in self._body.parameters()))
        default_size = 1 if self._device.type == "cpu" else min(MAX_BATCH_SIZE, max(1, budget // max(1, cache_bytes)))
        self.batch_size = batch_size or default_size
        row_count = self.batch_size * CFG_BRANCH_COUNT
        self._cache = torch.zeros(config.num_layers, 2, row_count, *shape, dtype=dtype, device=self._device)
        self._graphs: dict[Hashable, DecodeStep] = {}
        self._lock = threading.Lock()

    def sample_tokens(
        self, vocabulary: str, sequences: Sequence[EmbeddedSequence], params: Sequence[SamplingParams]
    ) -> list[Array]:
        weights, offset, length = self._vocabularies[vocabulary], sequences[0].offset, sequences[0].x.shape[1]
        masked = [offset + np.flatnonzero(sequence.tokens == MASK_TOKEN_ID) for sequence in sequences]
        with self._acquire_device():
            for index, sequence in enumerate(sequences):
                self._prefill(weights, sequence, index, masked[index][0])

            # Upload everything before the loop. Padding rows repeat the last sequence, and their results are unused.
            rows = torch.arange(self.batch_size, device=self._device).clamp(max=(count := len(sequences)) - 1)
            x, cos, sin = map(torch.stack, zip(*((s.x, *s.rotary) for s in sequences), strict=True))
            tokens = torch.stack([self._pad_tokens(sequence) for sequence in sequences])
            noise = torch.stack([self._copy_to_device(row.noise) for row in params])
            starts = self._copy_to_device([positions[0] for positions in masked])[rows]
            guidance, temperature = self._copy_to_device(np.array([(p.guidance, p.temperature) for p in params], "f4"))[
                rows
            ].T
            top_k = resolve_top_k(params[0].top_k, len(weights.head))

            for step in range(max(positions[-1] - positions[0] + 1 for positions in masked)):
                positions = (starts + step).clamp(max=length - 1)  # a finished row repeats its last position
                inputs = [x[rows, :, positions], cos[rows, positions], sin[rows, positions], tokens[rows, positions]]
                inputs += [positions, noise[rows, positions - offset], guidance, temperature]
                sampled = self._get_decode_step(vocabulary, top_k, inputs)(inputs)
                target = rows[:count], positions[:count] + 1
                tokens[target] = torch.where(tokens[target] == MASK_TOKEN_ID, sampled[:count], tokens[target])
            return list(tokens[:, offset + 1 :].cpu().numpy())

    def compute_logits(self, vocabulary: str, sequence: EmbeddedSequence, guidance: float) -> Array:
        weights = self._vocabularies[vocabulary]
        with self._acquire_device():
            hidden = self._prefill(weights, sequence, 0, sequence.x.shape[1])[:, sequence.offset :]
            return F.linear(apply_cfg(hidden[0], hidden[-1], guidance), weights.head).cpu().numpy()

    def _prefill(self, weights: VocabularyWeights, sequence: EmbeddedSequence, index: int, length: int) -> Tensor:
        """Fill the cache of the batch's sequence `index` before position `length`. Return [branches, length, D]."""
        branch_count, length = len(sequence.x), max(1, length)
        x = _add_embeddings(sequence.x[:, :length], weights.embedding[self._pad_tokens(sequence)[:length]])
        positions = torch.arange(length, device=self._device).expand(branch_count, -1)
        cache = self._cache[:, :, index * branch_count : (index + 1) * branch_count]
        return self._run_backbone(x, RotaryTables(*(table[:length] for table in sequence.rotary)), positions, cache)

    def _decode_one_token(self, weights: VocabularyWeights, top_k: int, inputs: list[Tensor]) -> Tensor:
        """Sample [B] tokens. `x` is [B, branches, input_size], and the other inputs have one row for each sequence."""
        x, cos, sin, previous_tokens, positions, noise, guidance, temperature = inputs
        batch_size, branch_count = x.shape[:2]
        x = _add_embeddings(x, weights.embedding[previous_tokens][:, None]).flatten(0, 1)[:, None]
        cos, sin, positions = (value.repeat_interleave(branch_count, 0)[:, None] for value in (cos, sin, positions))
        hidden = self._run_backbone(x, RotaryTables(cos, sin), positions, self._cache[:, :, : len(x)])
        hidden = hidden.view(batch_size, branch_count, -1)
        logits = F.linear(apply_cfg(hidden[:, 0], hidden[:, -1], guidance[:, None]), weights.head)
        threshold = logits.topk(top_k, sorted=False).values.amin(-1, keepdim=True)
        return (logits.masked_fill(logits < threshold, -torch.inf) + temperature[:, None] * noise).argmax(-1)

    def _run_backbone(self, x: Tensor, rotary: RotaryTables, positions: Tensor, cache: Tensor) -> Tensor:
        """[R, T, input_size] at the [R, T] `positions`, to [R, T, D] in float32."""
        config = self._body.config
        is_visible = torch.arange(cache.shape[-2], device=self._device) <= positions[:, None, :, None]
        mask = is_visible.repeat(1, 1, config.num_heads // config.num_kv_heads, 1)
        attention_fns = [partial(_compute_attention, layer_cache, positions, mask) for layer_cache in cache]
        return self._body(x.to(cache.dtype), rotary, attention_fns).float()

    def _get_decode_step(self, vocabulary: str, top_k: int, inputs: list[Tensor]) -> DecodeStep:
        if (key := (vocabulary, top_k, inputs[0].shape)) not in self._graphs:
            function = partial(self._decode_one_token, self._vocabularies[vocabulary], top_k)
            self._graphs[key] = CudaGraph(function, inputs) if self._cuda else function
        return self._graphs[key]

    def _pad_tokens(self, sequence: EmbeddedSequence) -> Tensor:
        """Return [L + 1]: the token whose embedding is added at each position, and then the last token."""
        return F.pad(self._copy_to_device(sequence.tokens).long(), (sequence.offset + 1, 0), value=MASK_TOKEN_ID)

    def _copy_to_device(self, values: object) -> Tensor:
        return torch.as_tensor(values, device=self._device)

    @contextmanager
    def _acquire_device(self) -> Iterator[None]:
        with self._lock, torch.inference_mode(), torch.cuda.device(self._device if self._cuda else -1):
            yield


def _add_embeddings(x: Tensor, embeddings: Tensor) -> Tensor:
    """Add [..., D] `embeddings` to the first D channels of [..., input_size] `x`."""
    return x + F.pad(embeddings, (0, x.shape[-1] - embeddings.shape[-1]))


def _compute_attention(
    cache: Tensor, positions: Tensor, mask: Tensor, query: Tensor, key: Tensor, value: Tensor
) -> Tensor:
    """`cache` is [2, R, kv_heads, max_length, head_dim]. All shapes are independent of the [R, T] `positions`."""
    new_entries = torch.stack([key, value]).transpose(2, 3)
    cache.scatter_(3, positions[:, None, :, None].expand_as(new_entries), new_entries)
    # Fused kernels that take a mask lack grouped-query attention, so each group is folded into the query length.
    grouped = query.unflatten(2, (key.shape[2], -1)).permute(0, 2, 3, 1, 4).flatten(2, 3)
    output = F.scaled_dot_product_attention(grouped, cache[0], cache[1], mask)
    return output.unflatten(2, (-1, positions.shape[1])).permute(0, 3, 1, 2, 4).flatten(2)
