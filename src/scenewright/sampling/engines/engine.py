"""The engine interface: sample the masked tokens of a batch of sequences, with a KV cache."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from torch import Tensor

from scenewright.networks.transformer import RotaryTables
from scenewright.sampling.logits import SamplingParams
from scenewright.scene.layers import Array

CFG_BRANCH_COUNT = 2  # with the text, and without it
MASK_TOKEN_ID = -1  # a token that is still to be sampled


class VocabularyWeights(NamedTuple):
    embedding: Tensor  # [V + 1, D]: `MASK_TOKEN_ID` indexes the last row, which is zero
    head: Tensor  # [V, D]


class EmbeddedSequence(NamedTuple):
    """A sequence of L positions, of which the last T predict `tokens`."""

    x: Tensor  # [branches, L, input_size]: the backbone's input, without the embeddings of `tokens`
    rotary: RotaryTables  # [L, head_dim / 2]
    tokens: Array  # [T]

    @property
    def offset(self) -> int:
        """The position that predicts the first of `tokens`."""
        return self.x.shape[1] - len(self.tokens)


class Engine(Protocol):
    """A sequence's result does not depend on the other sequences of its batch."""

    batch_size: int  # the most sequences in one call of `sample_tokens`
    max_workers: int  # calls to run concurrently, each in its own thread

    def sample_tokens(
        self, vocabulary: str, sequences: Sequence[EmbeddedSequence], params: Sequence[SamplingParams]
    ) -> list[Array]:
        """Return each sequence's tokens, with every `MASK_TOKEN_ID` sampled.

        All sequences have the same shapes and `top_k`, and at least one masked token.
        """

    def compute_logits(self, vocabulary: str, sequence: EmbeddedSequence, guidance: float) -> Array:
        """Return the teacher-forced [T, V] guided logits."""


def apply_cfg(cond: Tensor, uncond: Tensor, scale: Tensor | float) -> Tensor:
    """Classifier-free guidance (section 3.7). The head is linear, so engines apply it to the hidden states."""
    return uncond + scale * (cond - uncond)
