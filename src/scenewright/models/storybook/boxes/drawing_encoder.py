"""Drawing features: each drawing has a learned feature grid, which is sampled at a token's position in the box.

One grid serves every size and aspect ratio, and both facing directions.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scenewright.models.storybook.boxes.drawing_cells import BOX_MARGIN, DEPTHS, GEOMETRY_FIELD_COUNT
from scenewright.networks.conditioning.class_map import embed_class_cells
from scenewright.networks.config import FeatureGridConfig, MakeASceneConfig
from scenewright.networks.parameter_groups import KeyedParameter, ParameterGroups
from scenewright.networks.transfer import copy_to_device

GRID_STD = 0.05
OPACITY_GAIN = 4.0


class DrawingSampler(nn.Module):
    """Samples the feature grids at S x S points of each token, and composites them by depth.

    Channel 0 of a grid is the opacity. Each attribute value, such as a color, adds an affine map of the other channels.
    """

    def __init__(self, config: MakeASceneConfig, grid: FeatureGridConfig) -> None:
        super().__init__()
        self.grid, self.stride = grid, config.architecture.image_tokenizer.backbone.stride
        self.grids = nn.Embedding(1 + len(config.drawings), grid.channels * grid.size**2)
        self.attribute_maps = nn.EmbeddingBag(
            1 + len(config.attribute_ids), grid.channels**2, mode="sum", padding_idx=0
        )
        nn.init.normal_(self.grids.weight, std=GRID_STD)
        nn.init.zeros_(self.attribute_maps.weight)

    def get_parameter_groups(self) -> ParameterGroups:
        return ParameterGroups(embeddings=[self.grids.weight], tables=[self.attribute_maps.weight])

    def list_keyed_parameters(self, config: MakeASceneConfig) -> list[KeyedParameter]:
        return [
            KeyedParameter(self.grids.weight, [None, *config.drawings]),
            KeyedParameter(self.attribute_maps.weight, [None, *config.attribute_ids]),
        ]

    def forward(self, cells: Tensor) -> Tensor:
        """[..., DEPTHS, fields] to [..., S, S, C]. With `cells` on the host, the call never waits for the device."""
        (side, channels), device = (self.grid.samples, self.grid.channels), self.grids.weight.device
        covered = (cells[..., 0] > 0).nonzero(as_tuple=True)
        result = torch.zeros(*cells.shape[:-1], side * side, channels, device=device)
        if len(entries := cells[covered].long()):
            drawing_ids, slots = entries[:, 0].unique(return_inverse=True)
            drawing_ids, slots, entries = (copy_to_device(values, device) for values in (drawing_ids, slots, entries))
            with torch.autocast(device.type, enabled=False):  # bfloat16 cannot address the atlas
                samples = self._sample_grids(drawing_ids, slots, entries)
            result = result.index_put([copy_to_device(index, device) for index in covered], samples)
        *layers, composite = result.unbind(-3)
        for layer in reversed(layers):
            composite = layer + (1 - layer[..., :1]) * composite
        return composite.unflatten(-2, (side, side))

    def _sample_grids(self, drawing_ids: Tensor, slots: Tensor, entries: Tensor) -> Tensor:
        """Return [n, S * S, C] features, premultiplied by their opacity. `slots` index `drawing_ids`."""
        size, side, channels = self.grid.size, self.grid.samples, self.grid.channels
        # The grids are stacked vertically, so that one call samples them all.
        atlas = self.grids(drawing_ids).view(1, -1, size, channels).permute(0, 3, 1, 2)
        offsets = (torch.arange(side, device=entries.device) + 0.5) * self.stride / side
        x, y = ((entries[:, 1 + axis, None] + offsets) / entries[:, 3 + axis, None].abs() - 0.5 for axis in (0, 1))
        x, y = x * entries[:, 3, None].sign() / (0.5 + BOX_MARGIN), y / (0.5 + BOX_MARGIN)
        is_inside = ((y.abs() <= 1)[:, :, None] & (x.abs() <= 1)[:, None]).flatten(1)[..., None]
        rows = slots[:, None] * size + (y.clamp(-1, 1) + 1) / 2 * (size - 1)
        y = rows / (len(drawing_ids) * size - 1) * 2 - 1
        points = torch.stack(torch.broadcast_tensors(x[:, None], y[:, :, None]), -1).flatten(1, 2)
        samples = F.grid_sample(atlas, points[None], padding_mode="border", align_corners=True)[0].permute(1, 2, 0)
        opacity, features = (
            (OPACITY_GAIN * samples[..., :1]).sigmoid() * is_inside,
            F.pad(samples[..., 1:], (1, 0), value=1),
        )
        maps = self.attribute_maps(entries[:, GEOMETRY_FIELD_COUNT:]).view(-1, channels, channels)
        return opacity * (features + F.pad(features @ maps[..., 1:], (1, 0)))


class DrawingEncoder(nn.Module):
    """Encodes each token's drawing cells as a [D] vector, for the transformer."""

    def __init__(self, config: MakeASceneConfig, grid: FeatureGridConfig, width: int) -> None:
        super().__init__()
        self.sampler = DrawingSampler(config, grid)
        self.projection = nn.Linear(grid.samples**2 * grid.channels, width, bias=False)

    def forward(self, cells: Tensor) -> Tensor:
        return self.projection(self.sampler(cells).flatten(-3))


class DecoderDrawingEncoder(nn.Module):
    """Drawing features and background classes for both levels of a patch MLP decoder."""

    def __init__(self, config: MakeASceneConfig, grid: FeatureGridConfig, width: int, fine_width: int) -> None:
        super().__init__()
        self.position_count = config.architecture.scene_pixels_per_token**2
        feature_count = grid.samples**2 * grid.channels
        self.sampler = DrawingSampler(config, grid)
        self.projection = nn.Linear(feature_count, width, bias=False)
        self.fine_projection = nn.Linear(feature_count // 4, fine_width, bias=False)
        self.class_embedding = nn.EmbeddingBag((1 + len(config.labels)) * self.position_count, width, mode="sum")
        nn.init.zeros_(self.class_embedding.weight)

    def get_parameter_groups(self) -> ParameterGroups:
        return ParameterGroups(tables=[self.class_embedding.weight])

    def list_keyed_parameters(self, config: MakeASceneConfig) -> list[KeyedParameter]:
        return [KeyedParameter(self.class_embedding.weight, [None, *config.labels])]

    def forward(self, conditioning: Tensor) -> tuple[Tensor, Tensor]:
        """[B, h, w, flattened drawing cells and 1-based classes] to [B, h, w, width] and [B, 2h, 2w, fine_width]."""
        cells, classes = conditioning.tensor_split([-self.position_count], -1)
        samples = self.sampler(cells.unflatten(-1, (DEPTHS, -1)))
        coarse = self.projection(samples.flatten(-3)) + embed_class_cells(self.class_embedding, classes)
        # The axes are: batch, row, column, vertical half, y, horizontal half, x, channel.
        quadrants = samples.unflatten(4, (2, -1)).unflatten(3, (2, -1)).permute(0, 1, 3, 2, 5, 4, 6, 7)
        return coarse, self.fine_projection(quadrants.flatten(5).flatten(3, 4).flatten(1, 2))
