"""Box features: an embedding of the instance that covers each image token, and of the token's position in its box."""

import torch
from torch import Tensor, nn

from scenewright.models.storybook.boxes.grid_boxes import count_box_cells
from scenewright.networks.config import MakeASceneConfig
from scenewright.networks.parameter_groups import KeyedParameter, ParameterGroups
from scenewright.networks.transfer import copy_to_device
from scenewright.scene.attributes import MIRRORED_ATTRIBUTE


class BoxEncoder(nn.Module):
    """Encodes each box cell as a [D] vector. Each attribute ID has an embedding for each position in a box."""

    def __init__(self, config: MakeASceneConfig, box_width: int, width: int) -> None:
        super().__init__()
        id_count = 1 + len(config.attribute_ids)
        self.position_count = 1 + count_box_cells(config.architecture.box_sizes)
        self.cell_embedding = nn.EmbeddingBag(id_count * self.position_count, box_width, mode="sum", padding_idx=0)
        self.sign_embedding = nn.EmbeddingBag(id_count, width, mode="sum", padding_idx=0)
        self.place_embedding = nn.Embedding(self.position_count, width)
        self.spread = nn.Linear(box_width, width, bias=False)
        self.clearness = nn.Linear(width, 1)  # the occlusion gate
        for table, std in ((self.cell_embedding, 0.05), (self.sign_embedding, 0.15), (self.place_embedding, 0.1)):
            nn.init.normal_(table.weight, std=std)

    def get_parameter_groups(self) -> ParameterGroups:
        return ParameterGroups([self.cell_embedding.weight, self.sign_embedding.weight, self.place_embedding.weight])

    def list_keyed_parameters(self, config: MakeASceneConfig) -> list[KeyedParameter]:
        tables = self.cell_embedding, self.sign_embedding
        return [KeyedParameter(table.weight, [None, *config.attribute_ids]) for table in tables]

    def forward(self, boxes: Tensor) -> Tensor:
        """[..., depth, 1 + ID count] to [..., D]. With `boxes` on the host, the call never waits for the device."""
        covered, device = (boxes[..., 0] > 0).nonzero(as_tuple=True), self.spread.weight.device
        position, ids = copy_to_device(boxes[covered], device).long().tensor_split([1], -1)
        features = self._project_cells(self.cell_embedding((ids * self.position_count + position) * (ids > 0)), ids)
        features = features + self.sign_embedding(ids) + self.place_embedding(position[:, 0])
        indices = [copy_to_device(index, device) for index in covered]
        front, back = features.new_zeros(*boxes.shape[:-1], features.shape[-1]).index_put(indices, features).unbind(-2)
        return front + torch.sigmoid(self.clearness(front)) * back

    def _project_cells(self, cells: Tensor, ids: Tensor) -> Tensor:
        return self.spread(cells)


class DecoderBoxEncoder(BoxEncoder):
    """Box features for the image decoder, since the tokens of a flat-colored sprite barely identify it.

    They are initialized near zero, because the decoder is already trained on tokens alone.
    """

    def __init__(self, config: MakeASceneConfig, box_width: int, width: int) -> None:
        super().__init__(config, box_width, width)
        self.mirrored_id = config.attribute_ids.get(MIRRORED_ATTRIBUTE, -1)
        self.mirrored_spread = nn.Linear(box_width, width, bias=False)
        nn.init.normal_(self.cell_embedding.weight, std=0.3)
        for layer, table in ((self.spread, self.sign_embedding), (self.mirrored_spread, self.place_embedding)):
            nn.init.normal_(layer.weight, std=0.01)
            nn.init.zeros_(table.weight)

    def _project_cells(self, cells: Tensor, ids: Tensor) -> Tensor:
        """A cell and its mirror image share an embedding, so each has its own projection."""
        mirrored = (ids == self.mirrored_id).any(-1, keepdim=True)
        return torch.where(mirrored, self.mirrored_spread(cells), self.spread(cells))
