"""The encoder and decoder of VQGAN (Esser et al., 2021), which the paper uses for scenes and images (A.1, A.2)."""

import torch.nn.functional as F
from torch import Tensor, nn

from scenewright.networks.config import VqganConfig


def _create_norm(width: int) -> nn.GroupNorm:
    """VQGAN's 32 groups, or fewer in a narrow network: a group of one channel would remove an image's mean color."""
    return nn.GroupNorm(min(32, width // 4), width, eps=1e-6)


def _create_conv(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1)


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(_create_norm(inputs), nn.SiLU(), _create_conv(inputs, outputs))
        self.branch.extend([_create_norm(outputs), nn.SiLU(), _create_conv(outputs, outputs)])
        self.skip = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.skip(x) + self.branch(x)


class _Attention(nn.Module):
    """One head over all positions."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = _create_norm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.qkv(self.norm(x).flatten(2).mT[:, None]).chunk(3, -1)
        return x + self.out(F.scaled_dot_product_attention(query, key, value)[:, 0]).mT.reshape(x.shape)


def _build_level(inputs: int, outputs: int, block_count: int, use_attention: bool) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for block in range(block_count):
        layers.append(_Residual(outputs if block else inputs, outputs))
        layers += [_Attention(outputs)] if use_attention else []
    return layers


def _build_bottleneck(width: int) -> list[nn.Module]:
    return [_Residual(width, width), _Attention(width), _Residual(width, width)]


class VqganEncoder(nn.Module):
    def __init__(self, config: VqganConfig, channels: int, latent_width: int) -> None:
        super().__init__()
        self.stem = _create_conv(channels, config.width)
        layers: list[nn.Module] = []
        width = config.width
        for level, multiplier in enumerate(config.multipliers, start=1):
            coarsest = level == len(config.multipliers)
            layers += _build_level(width, config.width * multiplier, config.blocks, use_attention=coarsest)
            width = config.width * multiplier
            layers += [] if coarsest else [nn.ZeroPad2d((0, 1, 0, 1)), nn.Conv2d(width, width, 3, stride=2)]
        layers += [*_build_bottleneck(width), _create_norm(width), nn.SiLU(), _create_conv(width, config.latent_width)]
        self.body = nn.Sequential(*layers)
        self.head = nn.Conv2d(config.latent_width, latent_width, 1)

    def forward(self, x: Tensor) -> Tensor:
        """[B, C, H, W] to [B, h, w, latent]."""
        return self.head(self.body(self.stem(x.contiguous()))).permute(0, 2, 3, 1)


class VqganDecoder(nn.Module):
    def __init__(self, config: VqganConfig, channels: int, latent_width: int) -> None:
        super().__init__()
        width = config.width * config.multipliers[-1]
        self.stem = nn.Conv2d(latent_width, config.latent_width, 1)
        layers = [_create_conv(config.latent_width, width), *_build_bottleneck(width)]
        for level, multiplier in enumerate(reversed(config.multipliers)):
            layers += [nn.Upsample(scale_factor=2), _create_conv(width, width)] if level else []
            layers += _build_level(width, config.width * multiplier, config.blocks + 1, use_attention=level == 0)
            width = config.width * multiplier
        self.body = nn.Sequential(*layers, _create_norm(width), nn.SiLU())
        self.head = _create_conv(width, channels)

    def forward(self, latents: Tensor) -> Tensor:
        """[B, h, w, latent] to [B, C, H, W]."""
        return self.head(self.body(self.stem(latents.permute(0, 3, 1, 2).contiguous())))
