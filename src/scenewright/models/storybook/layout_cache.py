"""The layout model's KV cache. The backbone runs on the CPU for any device, since the host constrains each token."""

from itertools import takewhile

import numpy as np
import torch

from scenewright.models.storybook.layout_model import LayoutModel, LayoutSequence
from scenewright.sampling.engines.onnx_decoder import OnnxBatch, OnnxDecoder
from scenewright.sampling.engines.onnx_graph import DecodeInputs
from scenewright.scene.layers import Array

HEAD_NAME = "layout"


def create_layout_decoder(network: LayoutModel) -> OnnxDecoder:
    return OnnxDecoder(network.body, {HEAD_NAME: network.logits.weight})


class LayoutCache:
    """Evaluates sequences that share one text. Each reuses the longest prefix that it shares with the previous one."""

    def __init__(self, network: LayoutModel, decoder: OnnxDecoder) -> None:
        self._network, self._batch = network, OnnxBatch(decoder, HEAD_NAME, 1)
        self._cached_entries: list[object] = []

    @torch.inference_mode()
    def compute_next_logits(self, sequence: LayoutSequence) -> Array:
        """Return the [V] logits after `sequence`, where index 0 is END."""
        columns = sequence.tokens, sequence.box_context, sequence.shape_masks
        entries: list[object] = [*zip(*columns, strict=True)]
        pairs = zip(entries[:-1], self._cached_entries, strict=False)
        start, self._cached_entries = len([*takewhile(lambda pair: pair[0] == pair[1], pairs)]), entries
        x = (
            self._network.embed_sequences([LayoutSequence(columns[0][start:], columns[1][start:], columns[2][start:])])
            .cpu()
            .numpy()
        )
        cos, sin = (table[None].numpy() for table in self._network.compute_rotary(torch.arange(start, len(entries))))
        last = np.array([x.shape[1] - 1])
        return self._batch.decode(
            DecodeInputs(x, cos, sin, np.array([start]), last, last, np.ones((1, 1), np.float32))
        )[0]
