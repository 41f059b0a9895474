"""Samples from the layout model: boxes for a prompt that names no known object, and every instance's attributes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator

from scenewright.errors import warn
from scenewright.models.storybook.boxes.grid_boxes import GridBox
from scenewright.models.storybook.kinds import KIND_ATTRIBUTE
from scenewright.models.storybook.layout_cache import LayoutCache
from scenewright.models.storybook.layout_model import (
    BOX_FIELDS,
    MAX_INSTANCES,
    LayoutModel,
    LayoutSequence,
    get_reading_order_key,
)
from scenewright.networks.config import GridShape
from scenewright.scene.attributes import BEHIND_ATTRIBUTE, Attributes
from scenewright.scene.instance_geometry import encode_shape_mask
from scenewright.scene.layers import Array

MAX_LOGIT_GAP = 3.0  # in nats; a token further below the most likely one is never sampled
RECTANGLE_MASK = encode_shape_mask(np.ones((1, 1), bool))


@dataclass(frozen=True)
class LayoutSampler:
    """Samples the layout of one image."""

    network: LayoutModel
    prompt_tokens: Sequence[int]
    grid: GridShape
    temperature: float
    cache: LayoutCache | None = None  # it holds a copy of the weights, so training previews do without
    # The attributes of each kind; the key None applies until the kind is sampled. For other kinds, the model decides.
    attribute_names: Mapping[str | None, Collection[str]] = field(default_factory=dict)
    unnamed_kinds: Collection[str] = ()  # if any, those that an instance without a stated kind can get

    def sample_boxes(self, existing: Sequence[GridBox], is_free: Array, rng: Generator) -> list[GridBox]:
        """Return new boxes inside the [h, w] `is_free` cells, which overlap no other box."""
        vocabulary, boxes = self.network.vocabulary, list(existing)
        while len(boxes) < MAX_INSTANCES and len(candidates := self._list_free_boxes(boxes, is_free)):
            labels = [vocabulary.end_token, *vocabulary.ranges["label"]]
            tokens = [self._sample_token(self._encode_boxes(boxes), labels, rng)]
            if tokens == [vocabulary.end_token]:
                break
            for column in range(candidates.shape[1]):
                (sequence := self._encode_boxes(boxes)).add_boxes([tokens])
                tokens.append(self._sample_token(sequence, np.unique(candidates[:, column]).tolist(), rng))
                candidates = candidates[candidates[:, column] == tokens[-1]]
            label, size, left, top = (vocabulary.token_to_field[token][1] for token in tokens)
            boxes.append(GridBox(label, size, left, top, {}))
        return boxes[len(existing) :]

    def sample_attributes(
        self,
        boxes: Sequence[GridBox],
        rng: Generator,
        shape_masks: Sequence[bytes] = (),
        preferred: Sequence[Attributes] = (),
    ) -> list[GridBox]:
        """Complete the attributes of `boxes`. Each box's `preferred` attributes are kept if they suit the prompt."""
        vocabulary, completed = self.network.vocabulary, list(boxes)
        order = sorted(range(len(boxes)), key=lambda index: get_reading_order_key(boxes[index]))
        for start in range(0, len(order), MAX_INSTANCES):
            group = order[start : start + MAX_INSTANCES]
            (sequence := self._encode_boxes([boxes[index] for index in group])).add_tokens(vocabulary.end_token)
            for index in group:
                shape_mask = shape_masks[index] if shape_masks else RECTANGLE_MASK
                preference = preferred[index] if preferred else {}
                attributes = self._sample_instance_attributes(sequence, boxes[index], shape_mask, preference, rng)
                completed[index] = boxes[index]._replace(attributes=attributes)
        return completed

    def _encode_boxes(self, boxes: Sequence[GridBox]) -> LayoutSequence:
        sequence = self.network.vocabulary.encode_prefix(self.prompt_tokens, self.grid)
        sequence.add_boxes(map(self.network.vocabulary.encode_box, boxes))
        return sequence

    def _sample_instance_attributes(
        self, sequence: LayoutSequence, box: GridBox, shape_mask: bytes, preferred: Attributes, rng: Generator
    ) -> Attributes:
        vocabulary, attributes = self.network.vocabulary, dict[str, str]()
        names, remaining = vocabulary.attribute_fields, list(vocabulary.attribute_fields)
        preferred_tokens = [vocabulary.field_to_token.get((name, preferred.get(names[name]))) for name in names]
        while True:
            sequence.set_instance_context(vocabulary.encode_box(box), shape_mask)
            allowed = self._list_attribute_tokens(remaining, attributes.get(KIND_ATTRIBUTE))
            if self.unnamed_kinds and not attributes:
                allowed = [token for token in allowed if vocabulary.token_to_field[token][1] in self.unnamed_kinds]
            if (token := self._sample_token(sequence, allowed, rng, preferred_tokens)) == vocabulary.end_token:
                sequence.add_tokens(token)
                break
            key, value = vocabulary.token_to_field[token]
            name, remaining = names[key], remaining[remaining.index(key) + 1 :]
            attributes[name] = box.attributes.get(name, value)
            sequence.add_tokens(vocabulary.field_to_token[key, attributes[name]])
        if BEHIND_ATTRIBUTE in box.attributes.items():  # it orders the instances, and is no input of a network
            attributes.update([BEHIND_ATTRIBUTE])
        if unused := ", ".join(name for name in box.attributes if name not in attributes and name not in preferred):
            warn(f"ignored attributes that do not apply to {next(iter(attributes.values()), 'an instance')}: {unused}")
        return attributes

    def _list_attribute_tokens(self, fields: Sequence[str], kind: str | None) -> list[int]:
        """Return the tokens that may come next, given the `fields` that remain for an instance of `kind`."""
        vocabulary = self.network.vocabulary
        if kind not in self.attribute_names:
            return [vocabulary.end_token, *(token for name in fields for token in vocabulary.ranges[name])]
        required = [name for name in fields if vocabulary.attribute_fields[name] in self.attribute_names[kind]]
        return [*vocabulary.ranges[required[0]]] if required else [vocabulary.end_token]

    def _list_free_boxes(self, boxes: Sequence[GridBox], is_free: Array) -> Array:
        """Return [n, 3]: the size, left and top tokens of each box that fits in `is_free` beside `boxes`."""
        vocabulary, is_free = self.network.vocabulary, is_free.copy()
        for box in boxes:
            is_free[box.region] = False
        sizes, lefts, tops = (vocabulary.ranges[name] for name in BOX_FIELDS[1:])
        candidates = []
        for token in sizes:
            side = vocabulary.token_to_field[token][1]
            rows, columns = np.nonzero(sliding_window_view(is_free, (side, side)).all((2, 3)))
            candidates.append(np.column_stack([np.full_like(rows, token), lefts.start + columns, tops.start + rows]))
        return np.concatenate(candidates)

    @torch.no_grad()
    def _sample_token(
        self,
        sequence: LayoutSequence,
        allowed: list[int],
        rng: Generator,
        preferred_tokens: Sequence[int | None] = (),
    ) -> int:
        noise = rng.gumbel(size=len(allowed))
        if len(allowed) == 1:
            return allowed[0]
        logits = (
            self.cache.compute_next_logits(sequence) if self.cache else self.network([sequence])[0, -1].cpu().numpy()
        )
        logits = logits[np.array(allowed) - self.network.vocabulary.end_token]
        scores = logits + self.temperature * noise
        scores[[token in preferred_tokens for token in allowed]] = np.inf
        return allowed[np.where(logits < logits.max() - MAX_LOGIT_GAP, -np.inf, scores).argmax()]
