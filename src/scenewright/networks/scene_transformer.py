"""The scene-based transformer of section 3.6: text, scene and image tokens in one sequence, in three vocabularies.

The input at the position that predicts a token is the previous token's embedding plus that position's conditioning: a
position embedding and, if the model has them, scene features.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scenewright.networks.conditioning.spatial import InstanceEncoderFactory, SpatialConditioning
from scenewright.networks.config import CodebookConfig, FsqConfig, GridShape, MakeASceneConfig
from scenewright.networks.parameter_groups import ParameterGroups
from scenewright.networks.transfer import copy_to_device
from scenewright.networks.transformer import RotaryTables, Transformer, compute_rotary_tables
from scenewright.networks.vq.quantizers import compute_digits

FOURIER_FREQUENCY_COUNT = 16
# At initialization: GPT-3's value, and one that suits Muon's larger updates.
EMBEDDING_STD = {"gpt3": 0.02, "llama": 0.3}


def _create_embedding(rows: int, width: int, std: float) -> nn.Parameter:
    return nn.Parameter(nn.init.normal_(torch.empty(rows, width), std=std))


class PositionConditioning(NamedTuple):
    """The conditioning of one segment of the sequence."""

    features: Tensor  # [B, T, input width]
    positions: Tensor  # [B, T, 2]: row and column, in image tokens

    def select_positions(self, indices: Tensor) -> PositionConditioning:
        """Gather the [B, n] `indices` along the sequence."""
        return PositionConditioning(*(tensor.take_along_dim(indices[..., None], 1) for tensor in self))


class TokenEmbeddingAndHead(nn.Module):
    """The embedding and output head of one vocabulary. FSQ codes also have a shared term for each digit."""

    def __init__(self, size: int, width: int, std: float, levels: tuple[int, ...] = ()) -> None:
        super().__init__()
        self.levels = levels
        self.embedding = _create_embedding(size, width, 0 if levels else std)
        self.logits = nn.Parameter(torch.zeros(size, width))
        if levels:
            self.digit_embedding = _create_embedding(sum(levels), width, std / len(levels) ** 0.5)
            self.digit_logits = nn.Parameter(torch.zeros(sum(levels), width))

    def get_parameter_groups(self) -> ParameterGroups:
        if self.levels:
            return ParameterGroups([self.embedding, self.digit_embedding], [self.logits, self.digit_logits])
        return ParameterGroups(embeddings=[self.embedding], tables=[self.logits])

    @classmethod
    def from_quantizer(cls, config: FsqConfig | CodebookConfig, width: int, std: float) -> TokenEmbeddingAndHead:
        return cls(config.size, width, std, config.levels if isinstance(config, FsqConfig) else ())

    def embed_tokens(self, tokens: Tensor) -> Tensor:
        embeddings = F.embedding(tokens, self.embedding)
        return embeddings + self._encode_digits(tokens) @ self.digit_embedding if self.levels else embeddings

    def compute_head_weights(self) -> Tensor:
        """Return the [V, D] weight of the output head."""
        if not self.levels:
            return self.logits
        config = torch.arange(len(self.logits), device=self.logits.device)
        return self.logits + self._encode_digits(config) @ self.digit_logits

    def _encode_digits(self, tokens: Tensor) -> Tensor:
        """Return [..., sum(levels)]: the concatenated one-hot digits."""
        bases = copy_to_device(self.levels, tokens.device)
        one_hot = self.logits.new_zeros(*tokens.shape, sum(self.levels))
        return one_hot.scatter_(-1, compute_digits(tokens, self.levels) + bases.cumsum(0) - bases, 1)


class AutoregressiveModel(nn.Module):
    """A transformer backbone with one vocabulary for each segment of its sequence."""

    body: Transformer
    max_sequence_length: int

    @property
    def vocabularies(self) -> dict[str, TokenEmbeddingAndHead]:
        """In sequence order."""
        return {name: child for name, child in self.named_children() if isinstance(child, TokenEmbeddingAndHead)}

    def compute_rotary(self, positions: Tensor) -> RotaryTables:
        return compute_rotary_tables(positions, self.body.config.head_dim)

    def forward(
        self, tokens: Sequence[Tensor], conditioning: Sequence[PositionConditioning], masked: Tensor | None = None
    ) -> list[Tensor]:
        """Return [B, T, V] logits for the [B, T] `tokens` of each of the first few vocabularies.

        Tokens of the last segment where the [B, T] `masked` is set are predicted, but hidden from later positions.
        """
        vocabularies = [*self.vocabularies.values()][: len(tokens)]
        embedded = [vocabulary.embed_tokens(ids) for vocabulary, ids in zip(vocabularies, tokens, strict=True)]
        if masked is not None:
            embedded[-1] = embedded[-1] * ~masked[..., None]
        features, positions = (torch.cat(segments, 1) for segments in zip(*conditioning, strict=True))
        shifted = F.pad(torch.cat(embedded, 1)[:, :-1], (0, features.shape[-1] - self.body.config.hidden_size, 1, 0))
        hidden = self.body(shifted + features, self.compute_rotary(positions))
        segments = zip(vocabularies, hidden.split([ids.shape[1] for ids in tokens], 1), strict=True)
        return [F.linear(states.contiguous(), vocabulary.compute_head_weights()) for vocabulary, states in segments]


class SceneTransformer(AutoregressiveModel):
    def __init__(self, config: MakeASceneConfig, build_instance_encoder: InstanceEncoderFactory | None) -> None:
        super().__init__()
        self.architecture = architecture = config.architecture
        width, std = architecture.transformer.hidden_size, EMBEDDING_STD[architecture.transformer.block_type]
        self.text = TokenEmbeddingAndHead(config.text_vocab_size, width, std)
        self.scene = TokenEmbeddingAndHead.from_quantizer(architecture.scene_tokenizer.quantizer, width, std)
        self.image = TokenEmbeddingAndHead.from_quantizer(architecture.image_tokenizer.quantizer, width, std)
        self.use_rope = architecture.transformer.block_type == "llama"
        grid = architecture.grids[0]
        counts, scale = [math.prod(architecture.get_scene_grid(grid)), math.prod(grid)], std
        if self.use_rope:  # Fourier features, which serve any grid, replace the learned row for each position
            counts, scale = [4 * FOURIER_FREQUENCY_COUNT] * 2, std / (2 * FOURIER_FREQUENCY_COUNT) ** 0.5
        self.text_place_embedding = _create_embedding(architecture.max_text_length, width, std)
        self.scene_places, self.image_places = (_create_embedding(n, width, scale) for n in counts)
        spatial = architecture.spatial_conditioning
        self.features = SpatialConditioning(config, spatial, build_instance_encoder) if spatial else None
        self.body = Transformer(architecture.transformer)
        sizes = (math.prod(grid) + math.prod(architecture.get_scene_grid(grid)) for grid in architecture.grids)
        self.max_sequence_length = architecture.max_text_length + max(sizes)

    def get_parameter_groups(self) -> ParameterGroups:
        return ParameterGroups(embeddings=[self.text_place_embedding], tables=[self.scene_places, self.image_places])

    def build_text_conditioning(self, batch_size: int) -> PositionConditioning:
        features = self.text_place_embedding.expand(batch_size, -1, -1)
        return PositionConditioning(features, features.new_full((*features.shape[:2], 2), -1))

    def build_scene_conditioning(self, grid: GridShape, partial_scene: Tensor, text: Tensor) -> PositionConditioning:
        """`partial_scene` is the [B, H, W, 4] map of what the user labeled, which may be nothing. `text` is [B, T]."""
        features = self.features.compute_scene_features(partial_scene, text) if self.features else 0
        scene_grid = self.architecture.get_scene_grid(grid)
        return self._build_conditioning(grid, scene_grid, self.scene_places, features, len(text))

    def build_image_conditioning(
        self, maps: Tensor, boxes: Tensor, known_tokens: Tensor | None = None
    ) -> PositionConditioning:
        """See `SpatialConditioning.compute_image_features`."""
        grid = boxes.shape[1], boxes.shape[2]
        features = self.features.compute_image_features(maps, boxes, known_tokens) if self.features else 0
        return self._build_conditioning(grid, grid, self.image_places, features, len(maps))

    def add_text_features(self, conditioning: PositionConditioning, text: Tensor) -> PositionConditioning:
        """Add the word embeddings of the [B, T] `text` to every position, for `joint_guidance`."""
        assert self.features
        return conditioning._replace(features=conditioning.features + self.features.sum_word_embeddings(text))

    def _build_conditioning(
        self, grid: GridShape, cells: GridShape, table: Tensor, features: Tensor | int, batch_size: int
    ) -> PositionConditioning:
        fractions = torch.cartesian_prod(*((torch.arange(side, device=table.device) + 0.5) / side for side in cells))
        if self.use_rope:
            frequencies = torch.arange(1, FOURIER_FREQUENCY_COUNT + 1, device=table.device)
            angles = (fractions[..., None] * frequencies * math.pi).flatten(1)
            table = torch.cat([angles.cos(), angles.sin()], -1) @ table
        positions = fractions * copy_to_device(grid, table.device)
        return PositionConditioning(table.expand(batch_size, -1, -1) + features, positions.expand(batch_size, -1, -1))
