"""The residual autoencoder of Homemade DALL·E (section 3.2). The latent encodes what the prompt does not."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scenewright.autoencoder.config import AutoencoderArchitectureConfig, AutoencoderConfig, ConvDecoderConfig
from scenewright.networks.parameter_groups import ParameterGroups


class _FilmBlock(nn.Module):
    """Two convolutions and a skip connection. If `text_width` > 0, the text embedding modulates the first (FiLM)."""

    def __init__(self, width: int, text_width: int = 0) -> None:
        super().__init__()
        self.norm = nn.GroupNorm(1, width)
        self.first, self.second = (nn.Conv2d(width, width, 3, padding=1) for _ in range(2))
        self.told = nn.Linear(text_width, 2 * width) if text_width else None
        nn.init.zeros_(self.second.weight)

    def forward(self, x: Tensor, text: Tensor | None = None) -> Tensor:
        hidden = self.first(self.norm(x))
        if self.told:
            scale, shift = self.told(text)[..., None, None].chunk(2, 1)
            hidden = torch.addcmul(shift, hidden, 1 + scale)
        return x + self.second(F.gelu(hidden))


def build_residual_encoder(architecture: AutoencoderArchitectureConfig) -> nn.Sequential:
    """Build a network from [B, 3, size, size] to [B, widths[-1], grid_side, grid_side]."""
    layers, in_channels, stride = nn.Sequential(), 3, architecture.patch
    for width, block_count in zip(architecture.widths, architecture.blocks, strict=True):
        layers.extend([nn.Conv2d(in_channels, width, stride, stride), *(_FilmBlock(width) for _ in range(block_count))])
        in_channels, stride = width, 2
    return layers


class TextEmbedding(nn.Linear):
    """Projects [B, text_features] to [B, text_width]. A unit-norm input has unit variance at initialization."""

    def __init__(self, config: AutoencoderConfig) -> None:
        super().__init__(config.text_features, config.architecture.text_width, bias=False)
        nn.init.normal_(self.weight)

    def get_parameter_groups(self) -> ParameterGroups:
        return ParameterGroups(embeddings=[*self.parameters()])


class ConvAutoencoder(nn.Module):
    """Images are in [-1, 1], and latents in [0, 1] (section 3.3)."""

    def __init__(self, config: AutoencoderConfig, decoder: ConvDecoderConfig) -> None:
        super().__init__()
        self.architecture = architecture = config.architecture
        widths, film_width = architecture.widths, architecture.text_width * decoder.text_in_every_block
        self.embedding = TextEmbedding(config)
        self.encoder = build_residual_encoder(architecture)
        self.encoder.extend([nn.GroupNorm(1, widths[-1]), nn.Conv2d(widths[-1], decoder.channels, 1)])
        self.stem = nn.Conv2d(decoder.channels + architecture.text_width, widths[-1], 3, padding=1)
        self.levels, self.enlargers = nn.ModuleList(), nn.ModuleList()
        for level, width in reversed(list(enumerate(widths))):
            out_channels, stride = (widths[level - 1], 2) if level else (3, architecture.patch)
            self.levels.append(nn.ModuleList(_FilmBlock(width, film_width) for _ in range(architecture.blocks[level])))
            upsampler = nn.Conv2d(width, out_channels * stride**2, 1 if level else 3, padding="same")
            self.enlargers.append(nn.Sequential(upsampler, nn.PixelShuffle(stride)))
        nn.init.zeros_(upsampler.weight)

    def noise_to_latent(self, noise: Tensor) -> Tensor:
        """Map standard normal noise to a uniform latent."""
        return torch.special.ndtr(noise)

    def encode(self, images: Tensor, text: Tensor | None = None) -> Tensor:
        """[B, 3, size, size] to [B, latent_size]. `text` is unused."""
        return self.encoder(images).flatten(1).float().sigmoid()

    def decode(self, latent: Tensor, text: Tensor) -> Tensor:
        """[B, latent_size] and [B, text_width] to [B, 3, size, size]."""
        grid = (self.architecture.grid_side,) * 2
        x = torch.cat([(4 * latent - 2).unflatten(1, (-1, *grid)), text[..., None, None].expand(-1, -1, *grid)], 1)
        x = self.stem(x.contiguous(memory_format=torch.channels_last))
        for blocks, upsampler in zip(self.levels, self.enlargers, strict=True):
            for block in blocks.children():
                x = block(x, text)
            x = upsampler(x)
        return x
