"""The last image decoder stage, for print sizes."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scenewright.networks.config import UpsamplerConfig

STRIDE = 2  # input pixels per cell of the feature map
SCALE = 2
# Edges and artifacts have a small fraction of an image's amplitude. These gains bring both ends near unit variance.
HIGH_PASS_SIZE, HIGH_PASS_GAIN, COLOR_GAIN, RESIDUAL_GAIN = 5, 6.0, 0.3, 0.1


class Refiner(nn.Module):
    """Doubles the upsampler's output, and removes its patch boundaries and jagged edges.

    It reads only pixels, so it stays valid when the earlier stages are fine-tuned.
    """

    def __init__(self, config: UpsamplerConfig) -> None:
        super().__init__()
        width = config.width
        self.stem = nn.Conv2d(3, width, 3 * STRIDE, STRIDE, STRIDE, padding_mode="replicate")
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Conv2d(width, width, 3, padding=1), nn.ReLU(True), nn.Conv2d(width, width, 3, padding=1))
            for _ in range(config.blocks)
        )
        self.head = nn.Conv2d(width, 3 * (STRIDE * SCALE) ** 2, 1, bias=False)
        nn.init.zeros_(self.head.weight)

    def forward(self, images: Tensor) -> Tensor:
        """[B, 3, H, W] to [B, 3, 2H, 2W]."""
        images = images.contiguous(memory_format=torch.channels_last)
        mean = F.avg_pool2d(images, HIGH_PASS_SIZE, 1, HIGH_PASS_SIZE // 2, count_include_pad=False)
        x = self.stem(HIGH_PASS_GAIN * (images - mean) + COLOR_GAIN * images)
        for block in self.blocks:
            x = x + block(x)
        residual = F.pixel_shuffle(self.head(x), STRIDE * SCALE)
        return F.interpolate(images, scale_factor=SCALE, mode="bilinear").add(residual, alpha=RESIDUAL_GAIN)
