"""Discriminators for VQ-IMG's adversarial losses."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scenewright.networks.parameter_groups import ParameterGroups

LEAKY_RELU_SLOPE = 0.2
CLASS_DIRECTION_GAIN = 10.0  # speeds up the class directions, whose gradients are sparse


def build_patch_discriminator(width: int) -> nn.Sequential:
    """VQGAN's PatchGAN: [B, 3, H, W] to [B, 1, H / 8, W / 8] logits. Group norms keep the samples independent."""
    layers: list[nn.Module] = [nn.Conv2d(3, width, 4, 2, 1), nn.LeakyReLU(LEAKY_RELU_SLOPE)]
    for kernel_size, stride in ((4, 2), (4, 2), (3, 1)):
        conv = nn.Conv2d(width, 2 * width, kernel_size, stride, 1)
        layers += [conv, nn.GroupNorm(1, 2 * width), nn.LeakyReLU(LEAKY_RELU_SLOPE)]
        width *= 2
    return nn.Sequential(*layers, nn.Conv2d(width, 1, 3, padding=1))


class _FeatureHead(nn.Module):
    """[B, D, h, w] features to [B, h, w] logits. Normalization bounds the logits, so gradients stay finite."""

    def __init__(self, feature_size: int, width: int, class_count: int) -> None:
        super().__init__()
        self.projection = nn.Linear(feature_size, width)
        self.conv = nn.Conv2d(width, width, 3, padding=1)
        self.direction = nn.Parameter(torch.randn(width))
        self.class_directions = nn.Parameter(torch.zeros(class_count, width))
        self.bias = nn.Parameter(torch.zeros(1))

    def get_parameter_groups(self) -> ParameterGroups:
        return ParameterGroups(tables=[self.class_directions])

    def forward(self, features: Tensor, class_fractions: Tensor) -> Tensor:
        x = self._apply_activation(self.projection(F.layer_norm(features.movedim(1, -1), features.shape[1:2])))
        x = x + self._apply_activation(self.conv(x.movedim(-1, 1)).movedim(1, -1))
        classes = F.adaptive_avg_pool2d(class_fractions, (x.shape[1], x.shape[2])).movedim(1, -1)
        directions = self.direction + CLASS_DIRECTION_GAIN * classes @ self.class_directions
        return (x.float() * F.normalize(directions, dim=-1)).sum(-1) + self.bias

    @staticmethod
    def _apply_activation(x: Tensor) -> Tensor:
        return F.leaky_relu(F.layer_norm(x, x.shape[-1:]), LEAKY_RELU_SLOPE)


class FeatureDiscriminator(nn.Module):
    """One head for each depth of a frozen network, as in Projected GAN and StyleGAN-T (Sauer et al., 2021 and 2023).

    Pretrained features make a discriminator learn from thousands of images where a PatchGAN needs far more. Each
    position is judged as its class, by projection (Miyato and Koyama, 2018).
    """

    def __init__(self, feature_sizes: Sequence[int], max_width: int, class_count: int) -> None:
        super().__init__()
        self.heads = nn.ModuleList(
            _FeatureHead(size, min(size * 3 // 4, max_width), class_count) for size in feature_sizes
        )

    def forward(self, features: Sequence[Tensor], class_fractions: Tensor) -> list[Tensor]:
        """Each depth's [B, D, h, w] features and the [B, K, H, W] class fractions, to each depth's [B, h, w] logits."""
        return [head(x, class_fractions) for head, x in zip(self.heads, features, strict=True)]


class FeatureClassifier(nn.Module):
    """A linear probe that predicts the class of each position from a frozen network's features."""

    def __init__(self, feature_size: int, label_count: int) -> None:
        super().__init__()
        self.linear = nn.Linear(feature_size, label_count)
        nn.init.zeros_(self.linear.weight)  # until it has learned from real images, it sends the decoder no gradient

    def get_parameter_groups(self) -> ParameterGroups:
        return ParameterGroups(tables=[self.linear.weight])

    def forward(self, features: Tensor) -> Tensor:
        """[B, D, h, w] features to [B, labels, h, w] logits."""
        return self.linear(F.layer_norm(features.movedim(1, -1), features.shape[1:2])).movedim(-1, 1)
