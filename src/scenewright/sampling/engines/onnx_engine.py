"""The engine for CPUs: ONNX Runtime, with several tokens of several sequences in each forward pass.

A pass evaluates drafts of each sequence's next few tokens, and accepts those that were sampled from a correct prefix
(Jacobi decoding). Each token's noise is fixed, so the result equals that of sequential sampling.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import torch

from scenewright.networks.transformer import Transformer
from scenewright.sampling.engines.engine import MASK_TOKEN_ID, EmbeddedSequence, VocabularyWeights
from scenewright.sampling.engines.onnx_decoder import OnnxBatch, OnnxDecoder
from scenewright.sampling.engines.onnx_graph import LARGE_MODEL_KERNELS, SMALL_MODEL_KERNELS, DecodeInputs, Kernels
from scenewright.sampling.logits import SamplingParams, sample_tokens
from scenewright.scene.layers import Array

# Up to this many weights fit a CPU's cache. The kernels for larger models round differently for each shape of a pass,
# so those sample one token of one sequence at a time.
MAX_SMALL_MODEL_PARAMETERS = 8_000_000
MAX_WORKERS = 8
BATCH_SIZE = 8
MAX_LOOKAHEAD = 8  # draft tokens per sequence and pass
LOOKAHEAD_RATIO = 1.5  # drafts per pass, relative to the moving average of those accepted
PREFILL_CHUNK_SIZE = 64  # positions per pass
AVERAGE_DECAY = 0.85  # per pass


class _SequenceState:
    """The inputs of one sequence, and how much of it is in the KV cache."""

    def __init__(self, sequence: EmbeddedSequence, embedding: Array, guidance: float) -> None:
        self.x, self.cos, self.sin = (tensor.numpy() for tensor in (sequence.x, *sequence.rotary))
        self.embedding, self.guidance, self.offset, self.cached_length = embedding, guidance, sequence.offset, 0
        self.previous_tokens = np.pad(sequence.tokens, (self.offset + 1, 0), constant_values=MASK_TOKEN_ID)


class _Draft(_SequenceState):
    """A sequence that is being sampled. `tokens` has accepted tokens, then drafts, then `MASK_TOKEN_ID`s."""

    def __init__(self, sequence: EmbeddedSequence, embedding: Array, params: SamplingParams) -> None:
        super().__init__(sequence, embedding, params.guidance)
        self.params, self.last_logits = params, np.zeros(1, np.float32)
        self.tokens = self.previous_tokens[self.offset + 1 :]  # a view
        self.pending = np.flatnonzero(self.tokens == MASK_TOKEN_ID)

    def propose_tokens(self, count: int) -> Array:
        """Return the indices of the next `count` pending tokens, and give each a draft if it has none.

        Adjacent tokens have similar distributions, so a draft is sampled from the latest logits, with its own noise.
        """
        for index in (indices := self.pending[:count]).tolist():
            if self.tokens[index] == MASK_TOKEN_ID:
                self.tokens[index] = (self.last_logits + self.params.temperature * self.params.noise[index]).argmax()
        return indices

    def verify_tokens(self, logits: Array) -> int:
        """Sample from the [n, V] `logits` of the next n pending tokens, and return how many drafts were correct."""
        window, params, self.last_logits = self.pending[: len(logits)], self.params, logits[-1]
        sampled = sample_tokens(logits, params.noise[window], params.temperature, params.top_k)
        correct_count = [*(sampled == self.tokens[window]).tolist(), False].index(False)
        count = min(correct_count + 1, len(window))  # the token after a correct prefix is correct too
        self.tokens[window] = sampled
        self.cached_length, self.pending = self.offset + window[count - 1] + 1, self.pending[count:]
        return correct_count


class OnnxEngine:
    def __init__(
        self,
        body: Transformer,
        vocabularies: Mapping[str, VocabularyWeights],
        max_length: int,
        kernels: Kernels | None = None,
    ) -> None:
        """By default, `kernels` are chosen by the size of `body`."""
        is_small = sum(weight.numel() for weight in body.parameters()) <= MAX_SMALL_MODEL_PARAMETERS
        kernels = kernels or (SMALL_MODEL_KERNELS if is_small else LARGE_MODEL_KERNELS)
        threads = torch.get_num_threads()
        self._is_sequential = kernels is LARGE_MODEL_KERNELS
        self.batch_size, self.max_workers = (1, 1) if self._is_sequential else (BATCH_SIZE, min(threads, MAX_WORKERS))
        self._embeddings = {name: weights.embedding.numpy() for name, weights in vocabularies.items()}
        heads = {name: weights.head for name, weights in vocabularies.items()}
        # A small model's operations are too short for threads, which would also spin against torch's.
        self._decoder = OnnxDecoder(body, heads, kernels, threads if self._is_sequential else 1)

    def sample_tokens(
        self, vocabulary: str, sequences: Sequence[EmbeddedSequence], params: Sequence[SamplingParams]
    ) -> list[Array]:
        embedding, branch_count = self._embeddings[vocabulary], len(sequences[0].x)
        drafts = [_Draft(sequence, embedding, row) for sequence, row in zip(sequences, params, strict=True)]
        results, average_count = [draft.tokens for draft in drafts], MAX_LOOKAHEAD / 2
        batch = OnnxBatch(self._decoder, vocabulary, len(drafts) * branch_count)
        _prefill_cache(batch, drafts)
        while drafts:
            lookahead = 1 if self._is_sequential else select_lookahead(average_count)
            windows = [draft.propose_tokens(lookahead) for draft in drafts]
            logits = batch.decode(_build_inputs(drafts, windows))
            counts = []
            for draft, window in zip(drafts, windows, strict=True):
                counts.append(1 + draft.verify_tokens(logits[: len(window)]))
                logits = logits[len(window) :]
            average_count += (1 - AVERAGE_DECAY) * (sum(counts) / len(counts) - average_count)
            if not all(is_active := [len(draft.pending) > 0 for draft in drafts]):
                batch.select_rows(np.flatnonzero(np.repeat(is_active, branch_count)).tolist())
                drafts = [draft for draft in drafts if len(draft.pending)]
        return results

    def compute_logits(self, vocabulary: str, sequence: EmbeddedSequence, guidance: float) -> Array:
        state = _SequenceState(sequence, self._embeddings[vocabulary], guidance)
        batch = OnnxBatch(self._decoder, vocabulary, len(state.x))
        return batch.decode(_build_inputs([state], [np.arange(len(sequence.tokens))]))


def select_lookahead(average_count: float) -> int:
    """Return the number of drafts per sequence, if recent passes could accept `average_count` tokens, at least 1."""
    return min(MAX_LOOKAHEAD, int(LOOKAHEAD_RATIO * average_count))


def _prefill_cache(batch: OnnxBatch, drafts: Sequence[_Draft]) -> None:
    """Cache the known prefix in chunks, since a single pass would also compute the masked half of its attention."""
    prefix_length = min(draft.offset + int(draft.pending[0]) for draft in drafts)
    for end in range(PREFILL_CHUNK_SIZE, prefix_length + 1, PREFILL_CHUNK_SIZE):
        batch.decode(_build_inputs(drafts, [np.array([end - 1 - draft.offset]) for draft in drafts]))
        for draft in drafts:
            draft.cached_length = end


def _build_inputs(states: Sequence[_SequenceState], windows: Sequence[Array]) -> DecodeInputs:
    """Each sequence gets the same number of positions, so one with fewer uncached ones recomputes some cached ones."""
    ends = [state.offset + int(window[-1]) + 1 for state, window in zip(states, windows, strict=True)]
    length = max(end - state.cached_length for end, state in zip(ends, states, strict=True))
    branch_count, _, input_size = states[0].x.shape
    shape = len(states) * branch_count, length
    x, cos, sin = (np.empty((*shape, size), np.float32) for size in (input_size, *[states[0].cos.shape[1]] * 2))
    starts, cond_indices, guidance = [max(0, end - length) for end in ends], [], []
    for index, (state, window, start) in enumerate(zip(states, windows, starts, strict=True)):
        rows, span = slice(index * branch_count, (index + 1) * branch_count), slice(start, start + length)
        x[rows], cos[rows], sin[rows] = state.x[:, span], state.cos[span], state.sin[span]
        x[rows, :, : state.embedding.shape[1]] += state.embedding[state.previous_tokens[span]]
        cond_indices.append(window + (rows.start * length + state.offset - start))
        guidance += [[state.guidance]] * len(window)
    cond = np.concatenate(cond_indices)
    uncond = cond + (branch_count - 1) * length
    return DecodeInputs(x, cos, sin, np.repeat(starts, branch_count), cond, uncond, np.array(guidance, np.float32))
