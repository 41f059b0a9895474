"""An encoder and a decoder for CPUs: matrix products on the token grid, and almost no work for each pixel.

Inside, tensors are [B, H, W, C], so that every block is a plain linear layer on contiguous memory.
"""

import torch.nn.functional as F
from torch import Tensor, nn

from scenewright.networks.config import ConvBackboneConfig, PatchMlpConfig, UpsamplerConfig

MLP_EXPANSION = 2


class _ChannelsLastConv(nn.Conv2d):
    """A convolution on [B, H, W, C]."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


class _MlpBlock(nn.Module):
    """A residual MLP, optionally preceded by a depthwise convolution."""

    def __init__(self, width: int, use_depthwise_conv: bool) -> None:
        super().__init__()
        self.mix = _ChannelsLastConv(width, width, 3, padding=1, groups=width) if use_depthwise_conv else None
        self.norm = nn.LayerNorm(width)
        self.up = nn.Linear(width, MLP_EXPANSION * width)
        self.down = nn.Linear(MLP_EXPANSION * width, width)

    def forward(self, x: Tensor) -> Tensor:
        mixed = x + self.mix(x) if self.mix else x
        return x + self.down(F.gelu(self.up(self.norm(mixed))))


def unfold_cells(x: Tensor, side: int) -> Tensor:
    """[B, H, W, side * side * C] to [B, H * side, W * side, C]."""
    batch, height, width, _ = x.shape
    return x.view(batch, height, width, side, side, -1).transpose(2, 3).reshape(batch, height * side, width * side, -1)


class PatchMlpEncoder(nn.Module):
    def __init__(self, config: PatchMlpConfig, channels: int, latent_width: int) -> None:
        super().__init__()
        patch, use_conv = config.patch_size, config.use_depthwise_conv
        self.stem = _ChannelsLastConv(channels, config.fine_width, patch, patch)
        self.fine = _MlpBlock(config.fine_width, use_conv)
        self.merge = _ChannelsLastConv(config.fine_width, config.width, 2, 2)
        self.blocks = nn.Sequential(*(_MlpBlock(config.width, use_conv) for _ in range(config.encoder_blocks)))
        self.norm = nn.LayerNorm(config.width)
        self.head = nn.Linear(config.width, latent_width)

    def forward(self, x: Tensor) -> Tensor:
        """[B, C, H, W] to [B, h, w, latent]."""
        x = self.blocks(self.merge(self.fine(self.stem(x.permute(0, 2, 3, 1)))))
        return self.head(self.norm(x))


class PatchMlpDecoder(nn.Module):
    def __init__(self, config: PatchMlpConfig, channels: int, latent_width: int) -> None:
        super().__init__()
        self.patch, width = config.stride // 2, config.decoder_width or config.width
        self.stem = _ChannelsLastConv(latent_width, width, 3, padding=1)
        self.blocks = nn.Sequential(*(_MlpBlock(width, True) for _ in range(config.decoder_blocks)))
        self.split = nn.Linear(width, 4 * config.fine_width)
        self.fine = nn.Sequential(*(_MlpBlock(config.fine_width, True) for _ in range(config.fine_blocks)))
        self.head = nn.Linear(config.fine_width, self.patch**2 * channels)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, latents: Tensor) -> Tensor:
        """[B, h, w, latent] to [B, C, H, W]."""
        return self.project_to_pixels(self.compute_features(latents))

    def project_to_pixels(self, features: Tensor) -> Tensor:
        return _unpatchify(self.head(features), self.patch)

    def compute_features(
        self, latents: Tensor, scene_features: Tensor | None = None, fine_features: Tensor | None = None
    ) -> Tensor:
        """Return [B, 2h, 2w, fine_width] features.

        The [B, h, w, width] `scene_features` are added after the stem, and `fine_features` before the fine blocks.
        """
        x = self.stem(latents)
        x = x if scene_features is None else x + scene_features.to(x.dtype)
        x = unfold_cells(self.split(self.blocks(x)), 2)
        return self.fine(x if fine_features is None else x + fine_features.to(x.dtype))


class Upsampler(nn.Module):
    """An additional image decoder stage, which adds a residual to the bilinearly upsampled output."""

    def __init__(self, backbone: PatchMlpConfig | ConvBackboneConfig, config: UpsamplerConfig) -> None:
        super().__init__()
        self.patch = backbone.patch_size
        self.split = nn.Linear(backbone.fine_width, 4 * config.width)
        self.blocks = nn.Sequential(*(_MlpBlock(config.width, True) for _ in range(config.blocks)))
        self.head = nn.Linear(config.width, self.patch**2 * 3)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, features: Tensor, images: Tensor) -> Tensor:
        """The decoder's features and its [B, 3, H, W] images, to [B, 3, 2H, 2W]."""
        detail = _unpatchify(self.head(self.blocks(unfold_cells(self.split(features), 2))), self.patch)
        return F.interpolate(images.detach(), scale_factor=2, mode="bilinear") + detail


def _unpatchify(patches: Tensor, side: int) -> Tensor:
    return unfold_cells(patches, side).permute(0, 3, 1, 2)
