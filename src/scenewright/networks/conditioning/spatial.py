"""Per-position conditioning on the scene around the token to predict. In the paper, the scene is only a prefix."""

from collections.abc import Callable

import torch.nn.functional as F
from torch import Tensor, nn

from scenewright.networks.config import MakeASceneConfig, SpatialConditioningConfig
from scenewright.networks.parameter_groups import ParameterGroups
from scenewright.networks.preprocessing import one_hot_encode_scene

KNOWN_TOKEN_DIM = 32
PARTIAL_SCENE_RADIUS = 3  # in scene tokens: the horizon is sampled several rows before the instances below it

# Takes D, and returns a network from each token's instance cells to [D] features, or None.
InstanceEncoderFactory = Callable[[int], nn.Module | None]


class SegmentationMapEncoder(nn.Module):
    """Encodes each patch of an integer map as a [D] vector, with the context of the patches within `radius`."""

    def __init__(self, channels: int, patch: int, hidden_size: int, width: int, radius: int) -> None:
        super().__init__()
        self.stem = nn.Conv2d(channels, hidden_size, patch, patch)
        nn.init.normal_(self.stem.weight, std=1 / patch**2)
        self.mix = nn.Conv2d(hidden_size, hidden_size, 2 * radius + 1, padding=radius)
        self.out = nn.Linear(hidden_size, width)

    def forward(self, maps: Tensor) -> Tensor:
        x = self.stem(one_hot_encode_scene(maps, self.stem.in_channels))
        return self.out((x + F.gelu(self.mix(x))).flatten(2).mT)


class SpatialConditioning(nn.Module):
    def __init__(
        self,
        config: MakeASceneConfig,
        spatial: SpatialConditioningConfig,
        build_instance_encoder: InstanceEncoderFactory | None,
    ) -> None:
        super().__init__()
        architecture = config.architecture
        width, channels = architecture.transformer.hidden_size, config.scene_channels
        stride = architecture.scene_tokenizer.backbone.stride
        self.hint = SegmentationMapEncoder(len(config.labels), stride, spatial.width // 2, width, PARTIAL_SCENE_RADIUS)
        self.scene = SegmentationMapEncoder(channels, architecture.scene_pixels_per_token, spatial.width, width, 1)
        self.boxes = build_instance_encoder(width) if build_instance_encoder else None
        code_count = architecture.image_tokenizer.quantizer.size
        self.kept_embedding = nn.Embedding(1 + code_count, KNOWN_TOKEN_DIM, padding_idx=0)
        self.kept = nn.Conv2d(KNOWN_TOKEN_DIM, width, 3, padding=1, bias=False)
        self.word_embedding = nn.Embedding(config.text_vocab_size, width, padding_idx=0)
        for table in (self.kept_embedding, self.word_embedding):
            nn.init.zeros_(table.weight)

    def get_parameter_groups(self) -> ParameterGroups:
        return ParameterGroups(embeddings=[self.kept_embedding.weight, self.word_embedding.weight])

    def compute_scene_features(self, partial_scene: Tensor, text: Tensor) -> Tensor:
        """The user's partial [B, H, W, 4] scene map and the [B, T] text, to [B, scene tokens, D].

        A noun determines only the first token of its region, which is too weak a signal for attention to learn in a
        short run, so every position also receives the sum of the word embeddings.
        """
        return self.hint(partial_scene[..., :1]) + self.sum_word_embeddings(text)

    def sum_word_embeddings(self, text: Tensor) -> Tensor:
        """[B, T] to [B, 1, D]."""
        return self.word_embedding(text).sum(1, keepdim=True)

    def compute_image_features(self, maps: Tensor, boxes: Tensor, known_tokens: Tensor | None) -> Tensor:
        """[B, H, W, 4] maps, [B, h, w, ...] instance cells and [B, h, w] tokens (-1 if masked), to [B, h * w, D]."""
        features = self.scene(maps) + (self.boxes(boxes.flatten(1, 2)) if self.boxes else 0)
        if known_tokens is None:
            return features
        return features + self.kept(self.kept_embedding(known_tokens + 1).permute(0, 3, 1, 2)).flatten(2).mT
