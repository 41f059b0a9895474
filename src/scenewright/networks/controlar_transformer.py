"""The transformer of ControlAR (Li et al., 2024): our backbone, with adapters for text and scene features.

The text is a prefix of embeddings. The scene has no tokens: its features are added at each position in several layers.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scenewright.networks.config import TokenModelConfig
from scenewright.networks.scene_transformer import AutoregressiveModel, PositionConditioning, TokenEmbeddingAndHead
from scenewright.networks.transformer import RotaryTables, Transformer, compute_rotary_tables

ROTARY_BASE = 10_000
TEXT_POSITION = -1.0  # zeroes the rotary tables, and so the queries and keys, at text positions


def _build_adapter(input_size: int, width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(input_size, width, bias=False), nn.GELU("tanh"), nn.Linear(width, width, bias=False))


class ControlARTransformer(AutoregressiveModel):
    def __init__(self, geometry: TokenModelConfig, text_width: int, scene_width: int) -> None:
        super().__init__()
        config, self.grid, width = geometry.transformer, geometry.grids[0], geometry.transformer.hidden_size
        self.text = TokenEmbeddingAndHead(1, width, 0)  # only padding, whose embedding is zero
        self.image = TokenEmbeddingAndHead(geometry.image_tokenizer.quantizer.size, width, 0)
        self.no_text = nn.Parameter(torch.zeros(geometry.max_text_length, text_width))
        self.text_adapter = _build_adapter(text_width, width)
        self.scene_adapter = nn.Sequential(_build_adapter(scene_width, width), _build_adapter(width, width))
        self.joins = nn.ModuleList(_build_adapter(width, width) for _ in (0, *config.conditioning_layers))
        self.body, self.max_sequence_length = Transformer(config), geometry.max_text_length + math.prod(self.grid)

    def compute_rotary(self, positions: Tensor) -> RotaryTables:
        width = self.body.config.head_dim
        tables = compute_rotary_tables(positions, width, rope_base=ROTARY_BASE ** (1 - 4 / width))
        return RotaryTables(*(table * (positions[..., :1] != TEXT_POSITION) for table in tables))

    def build_conditioning(
        self, text: Tensor, scene: Tensor | None, is_conditioned: Tensor
    ) -> list[PositionConditioning]:
        """Return the text and image conditioning, for [n, text width] and [h * w, scene width] features.

        `is_conditioned` has one entry per CFG branch; if False, the branch has the learned null text and no scene.
        ControlAR left-pads the text and masks the padding. The text has no positions, so omitting it is equivalent.
        The last text vector predicts the first image token; later inputs have the position of their input token.
        """
        count, is_conditioned = math.prod(self.grid), is_conditioned[:, None, None]
        text_features = self.text_adapter(torch.where(is_conditioned, text, self.no_text[-len(text) :]))
        features = F.pad(text_features, (0, self.body.config.input_size - text_features.shape[-1], 0, count - 1))
        if scene is not None:
            shared = self.scene_adapter(scene)
            scene_features = torch.cat([adapter(shared) for adapter in self.joins], -1)
            features = features + is_conditioned * F.pad(scene_features, (0, 0, len(text) - 1, 0))
        cells = torch.cartesian_prod(*(torch.arange(side, device=text.device) for side in self.grid)).float()
        positions = F.pad(cells[:-1], (0, 0, len(text), 0), value=TEXT_POSITION).expand(len(is_conditioned), -1, -1)
        spans = slice(-count), slice(-count, None)
        return [PositionConditioning(features[:, span], positions[:, span]) for span in spans]
