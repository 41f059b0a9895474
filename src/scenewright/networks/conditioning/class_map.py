"""Conditions an image decoder on the class map."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scenewright.networks.config import ConvBackboneConfig, MakeASceneConfig
from scenewright.networks.parameter_groups import KeyedParameter, ParameterGroups
from scenewright.networks.vq.guided_upsampling import ClassGuide, compute_affinities


def compute_class_fractions(cells: Tensor, class_count: int, side: int) -> Tensor:
    """[B, h, w, stride, stride] class indices to [B, h * side, w * side, class_count] fractions of the area."""
    batch, height, width, stride, _ = cells.shape
    blocks = cells.reshape(batch, height, width, side, stride // side, side, -1).permute(0, 1, 3, 2, 5, 4, 6)
    indices = blocks.reshape(batch, height * side, width * side, -1).long()
    fractions = torch.zeros(*indices.shape[:-1], class_count, device=cells.device)
    return fractions.scatter_add_(-1, indices, torch.full_like(indices, 1 / indices.shape[-1], dtype=torch.float32))


def embed_class_cells(embedding: nn.EmbeddingBag, classes: Tensor) -> Tensor:
    """[B, h, w, P] class indices to [B, h, w, D]. `embedding` has a row for each class at each of the P positions."""
    position_count = classes.shape[-1]
    rows = classes.flatten(0, 2).long() * position_count + torch.arange(position_count, device=classes.device)
    return embedding(rows).unflatten(0, classes.shape[:3])


class DecoderClassEncoder(nn.Module):
    """Embeds the classes under each token for the image decoder, since a photo's token barely encodes texture."""

    def __init__(self, config: MakeASceneConfig, width: int) -> None:
        super().__init__()
        self.pixels_per_token = config.architecture.scene_pixels_per_token
        self.position_count = self.pixels_per_token**2
        self.cell_embedding = nn.EmbeddingBag((1 + len(config.labels)) * self.position_count, width, mode="mean")
        nn.init.zeros_(self.cell_embedding.weight)

    def get_parameter_groups(self) -> ParameterGroups:
        return ParameterGroups(embeddings=[self.cell_embedding.weight])

    def list_keyed_parameters(self, config: MakeASceneConfig) -> list[KeyedParameter]:
        return [KeyedParameter(self.cell_embedding.weight, [None, *config.labels])]

    def forward(self, cells: Tensor) -> Tensor:
        """[B, h, w, cell, cell] class indices, 1-based with 0 for none, to [B, h, w, D]."""
        return embed_class_cells(self.cell_embedding, cells.flatten(3)) * self.position_count**0.5


class ClassGuideEncoder(nn.Module):
    """Conditions a convolutional decoder at each of its resolutions."""

    def __init__(self, label_count: int, backbone: ConvBackboneConfig) -> None:
        super().__init__()
        self.widths, self.pixels_per_token = list(backbone.decoder_widths), backbone.stride
        self.class_embedding = nn.Embedding(1 + label_count, sum(self.widths))
        nn.init.zeros_(self.class_embedding.weight[:, : self.widths[0]])

    def get_parameter_groups(self) -> ParameterGroups:
        return ParameterGroups(embeddings=[self.class_embedding.weight])

    def list_keyed_parameters(self, config: MakeASceneConfig) -> list[KeyedParameter]:
        return [KeyedParameter(self.class_embedding.weight, [None, *config.labels])]

    def forward(self, cells: Tensor) -> tuple[Tensor, list[ClassGuide]]:
        """[B, h, w, stride, stride] class indices, 1-based with 0 for none, to `ConvDecoder`'s scene inputs."""
        pyramid = [compute_class_fractions(cells, self.class_embedding.num_embeddings, 2 ** (len(self.widths) - 1))]
        for _ in self.widths[1:]:
            pyramid.insert(0, F.avg_pool2d(pyramid[0].movedim(-1, 1), 2).movedim(1, -1))
        token_table, *tables = self.class_embedding.weight.split(self.widths, 1)
        levels = zip(pairwise(pyramid), tables, strict=True)
        guides = [ClassGuide(compute_affinities(coarse, fine), fine @ table) for (coarse, fine), table in levels]
        return pyramid[0] @ token_table, guides
