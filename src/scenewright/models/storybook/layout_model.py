"""The layout model predicts an image's instances, their boxes and their attributes from a prompt.

The paper leaves these to the scene and image tokens. There, a word determines one token among hundreds, which is a weak
training signal for a small model. Here each decision is one token of a short sequence:

    text, grid, (class, size, left, top) for each instance, END, (attributes, END) for each instance from left to right

Attributes are conditioned on the instance's shape mask, so a dog that is sketched facing right faces right.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise, starmap
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scenewright.models.storybook.boxes.grid_boxes import GridBox
from scenewright.networks.config import GridShape, MakeASceneConfig, TransformerConfig
from scenewright.networks.parameter_groups import KeyedParameter, ParameterGroups
from scenewright.networks.transformer import RotaryTables, Transformer, compute_rotary_tables
from scenewright.scene.instance_geometry import SHAPE_MASK_SIZE

MAX_INSTANCES = 6  # in one sequence
BOX_FIELDS = ("label", "size", "left", "top")  # of `GridBox`, in sequence order
NULL_BOX = (0,) * len(BOX_FIELDS)
NULL_SHAPE_MASK = bytes(SHAPE_MASK_SIZE**2)
EMBEDDING_STD = 0.3
CONTEXT_RADIUS = 4  # text tokens on each side


@dataclass
class LayoutSequence:
    """For each token, `box_context` and `shape_masks` give the instance that the next token describes.

    For an incomplete box, the context has only the class.
    """

    tokens: list[int] = field(default_factory=list)
    box_context: list[Sequence[int]] = field(default_factory=list)
    shape_masks: list[bytes] = field(default_factory=list)

    def add_tokens(self, *tokens: int) -> None:
        self.tokens += tokens
        self.box_context += [NULL_BOX] * len(tokens)
        self.shape_masks += [NULL_SHAPE_MASK] * len(tokens)

    def add_boxes(self, boxes: Iterable[Sequence[int]]) -> None:
        """Append the tokens of each box. The last box may be incomplete."""
        for box in boxes:
            self.add_tokens(*box)
            self.box_context[-len(box) :] = [(box[0], *NULL_BOX[1:])] * len(box)

    def set_instance_context(self, box: Sequence[int], shape_mask: bytes) -> None:
        self.box_context[-1], self.shape_masks[-1] = box, shape_mask


class LayoutVocabulary:
    """The layout model's token IDs. They follow the text's, with one range for each field."""

    def __init__(self, config: MakeASceneConfig) -> None:
        architecture = config.architecture
        positions = range(max(map(max, architecture.grids)))
        choices: dict[str, Sequence[Any]] = {
            "grid": architecture.grids,
            **dict(zip(BOX_FIELDS, (config.thing_labels, architecture.box_sizes, positions, positions), strict=True)),
            **{f"look {attribute}": values for attribute, values in config.attribute_vocabulary.items()},
        }
        self.end_token = config.text_vocab_size
        starts = list(accumulate(map(len, choices.values()), initial=self.end_token + 1))
        self.size = starts[-1]
        self.ranges = dict(zip(choices, starmap(range, pairwise(starts)), strict=True))
        entries = [(name, value) for name, values in choices.items() for value in values]
        self.token_to_field = dict(enumerate(entries, start=self.end_token + 1))
        self.field_to_token = {entry: token for token, entry in self.token_to_field.items()}
        self.attribute_fields = {f"look {attribute}": attribute for attribute in config.attribute_vocabulary}

    def encode_prefix(self, text: Sequence[int], grid: GridShape) -> LayoutSequence:
        sequence = LayoutSequence()
        sequence.add_tokens(*filter(None, text), self.field_to_token["grid", grid])
        return sequence

    def encode_box(self, box: GridBox) -> list[int]:
        return [self.field_to_token[name, getattr(box, name)] for name in BOX_FIELDS]

    def encode_layout(
        self, text: Sequence[int], grid: GridShape, boxes: Sequence[GridBox], shape_masks: Sequence[bytes]
    ) -> LayoutSequence:
        sequence = self.encode_prefix(text, grid)
        sequence.add_boxes(map(self.encode_box, boxes))
        sequence.add_tokens(self.end_token)
        pairs = sorted(zip(boxes, shape_masks, strict=True), key=lambda pair: get_reading_order_key(pair[0]))
        for box, shape_mask in pairs:
            sequence.set_instance_context(box_tokens := self.encode_box(box), shape_mask)
            entries = [(name, box.attributes.get(attribute)) for name, attribute in self.attribute_fields.items()]
            for token in filter(None, map(self.field_to_token.get, entries)):
                sequence.add_tokens(token)
                sequence.set_instance_context(box_tokens, shape_mask)
            sequence.add_tokens(self.end_token)
        return sequence


def get_reading_order_key(box: GridBox) -> tuple[float, int]:
    return box.left + box.size / 2, box.top


class LayoutModel(nn.Module):
    def __init__(self, config: MakeASceneConfig, body: TransformerConfig) -> None:
        super().__init__()
        self.vocabulary = vocabulary = LayoutVocabulary(config)
        self.embedding = nn.Embedding(vocabulary.size, body.hidden_size)
        self.about_embedding = nn.Embedding(vocabulary.size - vocabulary.end_token, body.hidden_size, padding_idx=0)
        self.outline = nn.Linear(SHAPE_MASK_SIZE**2, body.hidden_size, bias=False)
        self.neighbours = nn.Linear(2 * body.hidden_size, body.hidden_size, bias=False)
        self.body = Transformer(body)
        self.logits = nn.Linear(body.hidden_size, vocabulary.size - vocabulary.end_token, bias=False)
        for weight, std in ((self.embedding.weight, EMBEDDING_STD), (self.about_embedding.weight, EMBEDDING_STD / 2)):
            nn.init.normal_(weight, std=std)
        for layer in (self.outline, self.neighbours, self.logits):
            nn.init.zeros_(layer.weight)

    def get_parameter_groups(self) -> ParameterGroups:
        return ParameterGroups([self.embedding.weight, self.about_embedding.weight], [self.logits.weight])

    def list_keyed_parameters(self, config: MakeASceneConfig) -> list[KeyedParameter]:
        words, fields = range(self.vocabulary.end_token), ["end", *self.vocabulary.token_to_field.values()]
        return [
            KeyedParameter(self.embedding.weight, [*words, *fields]),
            *(KeyedParameter(weight, fields) for weight in (self.about_embedding.weight, self.logits.weight)),
        ]

    def forward(self, sequences: Sequence[LayoutSequence]) -> Tensor:
        """Return [B, T, V] next-token logits, where index 0 is END. Shorter sequences are padded on the right."""
        x = self.embed_sequences(sequences)
        return self.logits(self.body(x, self.compute_rotary(torch.arange(x.shape[1], device=x.device))))

    def compute_rotary(self, positions: Tensor) -> RotaryTables:
        return compute_rotary_tables(positions[:, None].expand(-1, 2), self.body.config.head_dim)

    def embed_sequences(self, sequences: Sequence[LayoutSequence]) -> Tensor:
        """Return the backbone's [B, T, D] input. After the text, a position's input depends on that position alone."""
        shape = len(sequences), max(len(sequence.tokens) for sequence in sequences)
        ids, boxes = np.zeros(shape, int), np.zeros((*shape, len(NULL_BOX)), int)
        cells = np.zeros((*shape, SHAPE_MASK_SIZE**2), np.uint8)
        for row, sequence in enumerate(sequences):
            count = len(sequence.tokens)
            ids[row, :count], boxes[row, :count] = sequence.tokens, sequence.box_context
            cells[row, :count] = np.frombuffer(b"".join(sequence.shape_masks), np.uint8).reshape(count, -1)
        device = self.logits.weight.device
        tokens, box_context, shape_masks = (torch.from_numpy(array).to(device) for array in (ids, boxes, cells))
        box_context = (box_context - self.vocabulary.end_token).clamp(min=0)
        x = self.embedding(tokens)
        box_features = (self.about_embedding(box_context) * (box_context > 0)[..., None]).sum(-2)
        x = x + self._compute_word_context(x, tokens) + box_features
        return x + self.outline((shape_masks / 255 - 0.5) * (box_context[..., -1:] > 0))

    def _compute_word_context(self, x: Tensor, tokens: Tensor) -> Tensor:
        """Give each word bidirectional context: attention is causal, and "on the left" follows its noun."""
        is_word = ((tokens > 0) & (tokens < self.vocabulary.end_token))[..., None]
        sums = F.pad(x * is_word, (0, 0, CONTEXT_RADIUS, CONTEXT_RADIUS)).unfold(1, CONTEXT_RADIUS, 1).sum(-1)
        return self.neighbours(torch.cat([sums[:, : x.shape[1]], sums[:, CONTEXT_RADIUS + 1 :]], -1)) * is_word
