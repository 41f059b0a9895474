"""A convolutional encoder and decoder for photos.

The patch MLP predicts 8 x 8 pixels with one linear layer, which leaves a grid on photos. This decoder convolves up to
half the image resolution. Normalization is over channels only, so an edit stays local and any size decodes.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scenewright.networks.config import ConvBackboneConfig
from scenewright.networks.vq.guided_upsampling import ClassGuide, GuidedUpsampleBlock

NORM_EPS = 1e-5
MLP_EXPANSION = 2
STEM_STRIDE = 4


class ChannelNorm(nn.RMSNorm):
    """RMS normalization of [B, C, H, W] over C."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, eps=NORM_EPS)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.movedim(1, -1).float()).movedim(-1, 1).to(x.dtype)


def _build_zero_conv(in_channels: int, out_channels: int, kernel_size: int) -> nn.Conv2d:
    """With zero weights, a residual block starts as the identity, and a sub-pixel head without a checkerboard."""
    conv = nn.Conv2d(in_channels, out_channels, kernel_size, padding=kernel_size // 2)
    for parameter in conv.parameters():
        nn.init.zeros_(parameter)
    return conv


class ResidualBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = ChannelNorm(channels)
        self.conv1 = nn.Conv2d(channels, channels, 3, padding=1)
        self.conv2 = _build_zero_conv(channels, channels, 3)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv2(F.silu(self.conv1(self.norm(x))))


class ConvNextBlock(nn.Module):
    """Used on the token grid, where a dense 3 x 3 convolution of this width would hold most of the parameters."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.depthwise = nn.Conv2d(channels, channels, 3, padding=1, groups=channels)
        self.norm = ChannelNorm(channels)
        self.expand = nn.Conv2d(channels, MLP_EXPANSION * channels, 1)
        self.project = _build_zero_conv(MLP_EXPANSION * channels, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.project(F.gelu(self.expand(self.norm(x + self.depthwise(x)))))


class UpsampleBlock(nn.Module):
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.project = nn.Conv2d(in_channels, out_channels, 1)
        self.conv = nn.Conv2d(out_channels, out_channels, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(F.interpolate(self.project(x), scale_factor=2))


class ConvEncoder(nn.Module):
    def __init__(self, config: ConvBackboneConfig, channels: int, latent_width: int) -> None:
        super().__init__()
        widths = config.encoder_widths
        self.stem = nn.Conv2d(channels, widths[0], STEM_STRIDE, STEM_STRIDE)
        self.blocks = nn.Sequential()
        for in_width, out_width in pairwise(widths):
            self.blocks.extend([ResidualBlock(in_width), nn.Conv2d(in_width, out_width, 3, 2, 1)])
        self.blocks.extend(ConvNextBlock(widths[-1]) for _ in range(config.encoder_blocks))
        self.norm = ChannelNorm(widths[-1])
        self.head = nn.Linear(widths[-1], latent_width)

    def forward(self, x: Tensor) -> Tensor:
        """[B, C, H, W] to [B, h, w, latent], in float32: the quantizer rounds these values."""
        features = self.norm(self.blocks(self.stem(x))).movedim(1, -1)
        with torch.autocast(x.device.type, enabled=False):
            return self.head(features.float())


class ConvDecoder(nn.Module):
    def __init__(self, config: ConvBackboneConfig, channels: int, latent_width: int) -> None:
        super().__init__()
        self.patch_size = config.patch_size
        self.stem = nn.Conv2d(latent_width, config.width, 3, padding=1)
        self.blocks = nn.Sequential(*(ConvNextBlock(config.width) for _ in range(config.decoder_blocks[0])))
        upsample_block = GuidedUpsampleBlock if config.guided_upsampling else UpsampleBlock
        for widths, block_count in zip(pairwise(config.decoder_widths), config.decoder_blocks[1:], strict=True):
            self.blocks.extend([upsample_block(*widths), *(ResidualBlock(widths[1]) for _ in range(block_count))])
        self.head = _build_zero_conv(config.fine_width, channels * self.patch_size**2, 3)

    def forward(self, latents: Tensor) -> Tensor:
        """[B, h, w, latent] to [B, C, H, W]."""
        return self.project_to_pixels(self.compute_features(latents))

    def compute_features(
        self, latents: Tensor, scene_features: Tensor | None = None, guides: Sequence[ClassGuide] = ()
    ) -> Tensor:
        """Return the input of `project_to_pixels`. `scene_features` is [B, h, w, width], added after the stem."""
        x = self.stem(latents.movedim(-1, 1))
        if scene_features is not None:
            x = x + scene_features.movedim(-1, 1).to(x.dtype)
        remaining_guides = iter(guides)
        for block in self.blocks:
            x = block(x, latents, next(remaining_guides, None)) if isinstance(block, GuidedUpsampleBlock) else block(x)
        return x.movedim(1, -1)

    def project_to_pixels(self, features: Tensor) -> Tensor:
        return F.pixel_shuffle(self.head(features.movedim(-1, 1)), self.patch_size)
