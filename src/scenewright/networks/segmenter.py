"""Panoptic segmentation networks. The paper uses external segmenters instead."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from torch import Tensor, nn

from scenewright.networks.config import MakeASceneConfig, PatchMlpConfig
from scenewright.networks.parameter_groups import ParameterGroups
from scenewright.networks.vq.patch_mlp import PatchMlpDecoder, PatchMlpEncoder

OUTPUT_CELL_SIZE = 4  # output pixels per feature cell, along one side
BOX_SIDE_COUNT = 4
BOX_OFFSET_SCALE = 10  # in output pixels

AttributeVocabulary = Mapping[str, Sequence[str]]


class SegmenterOutput(NamedTuple):
    labels: Tensor  # [B, labels, 4h, 4w]
    box_offsets: Tensor  # [B, 4, 4h, 4w]: from an instance's pixel to the top, left, bottom and right of its box
    attributes: list[Tensor]  # for each attribute, [B, 1 + values, 2h, 2w]; index 0 means not applicable


class PanopticHead(nn.Module):
    """[B, h, w, `backbone.fine_width`] features of any network to a scene's logits."""

    def __init__(self, backbone: PatchMlpConfig, label_count: int, vocabulary: AttributeVocabulary) -> None:
        super().__init__()
        config = backbone.model_copy(update={"stride": OUTPUT_CELL_SIZE})
        self.decoder = PatchMlpDecoder(config, BOX_SIDE_COUNT + label_count, backbone.fine_width)
        self.counts = [1 + len(values) for values in vocabulary.values()]
        self.trait_logits = nn.Linear(backbone.fine_width, 1 + sum(self.counts))  # an unused output avoids size 0

    def get_parameter_groups(self) -> ParameterGroups:
        return ParameterGroups(tables=[self.trait_logits.weight])

    def forward(self, features: Tensor) -> SegmenterOutput:
        features = self.decoder.compute_features(features)
        maps, attributes = self.decoder.project_to_pixels(features), self.trait_logits(features).permute(0, 3, 1, 2)
        offsets = BOX_OFFSET_SCALE * maps[:, :BOX_SIDE_COUNT].float().exp()
        return SegmenterOutput(maps[:, BOX_SIDE_COUNT:], offsets, list(attributes.split([1, *self.counts], 1)[1:]))


class Segmenter(nn.Module):
    def __init__(self, config: MakeASceneConfig, backbone: PatchMlpConfig) -> None:
        super().__init__()
        self.encoder = PatchMlpEncoder(backbone, 3, backbone.fine_width)
        self.head = PanopticHead(backbone, len(config.labels), config.attribute_vocabulary)

    def forward(self, images: Tensor) -> SegmenterOutput:
        return self.head(self.encoder(images))
