"""Upsampling that follows the class map, and adds the noise from which the decoder synthesizes texture.

A token covers 16 x 16 pixels with 12 bits, so it cannot locate an edge. Interpolating only between cells of the same
class makes the decoder's edges as sharp as the scene's from the first training step.
"""

from functools import cache
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scenewright.networks.vq.patch_mlp import unfold_cells

NOISE_CHANNELS = 2
NOISE_PATCH_COUNT = 1021  # a prime, so that the hash reaches every patch
HASH_MULTIPLIER = 37
LATENT_RESOLUTION = 64  # latents are hashed in steps of 1 / LATENT_RESOLUTION
# The weights of three coarse cells in each half of the middle one. Unlike bilinear weights, none is 0.
INTERPOLATION_WEIGHTS = ((0.27, 0.7, 0.03), (0.03, 0.7, 0.27))
MIN_AFFINITY = 0.002  # where no neighbor has a cell's class, interpolation is unguided


class ClassGuide(NamedTuple):
    """The class map, as one `GuidedUpsampleBlock` uses it."""

    affinities: Tensor  # [B, h, w, 4, 9], from `compute_affinities`
    embeddings: Tensor  # [B, 2h, 2w, C]


def _gather_neighbors(x: Tensor) -> Tensor:
    """[B, h, w, C] to the [B, h, w, 9, C] values of each cell's 3 x 3 neighborhood."""
    padded = F.pad(x.movedim(-1, 1), (1, 1, 1, 1), "replicate").movedim(1, -1)
    height, width = x.shape[1:3]
    return torch.stack([padded[:, top : top + height, left : left + width] for top in range(3) for left in range(3)], 3)


def compute_affinities(coarse: Tensor, fine: Tensor) -> Tensor:
    """Return how much each of a coarse cell's 4 quadrants shares its classes with each of the cell's 9 neighbors.

    `coarse` and `fine` are [B, h, w, K] and [B, 2h, 2w, K] class fractions. The cube favors unmixed cells.
    """
    quadrants = fine.unflatten(2, (-1, 2)).unflatten(1, (-1, 2)).transpose(2, 3).flatten(3, 4)
    return quadrants @ _gather_neighbors(coarse**3).mT + MIN_AFFINITY


def upsample_features(x: Tensor, affinities: Tensor | None) -> Tensor:
    """[B, h, w, C] to [B, 2h, 2w, C]: each output is a weighted mean of the 9 nearest inputs."""
    weights = _get_interpolation_kernel(x.device) * (1 if affinities is None else affinities)
    quadrants = (weights / weights.sum(-1, keepdim=True)).to(x.dtype) @ _gather_neighbors(x)
    return unfold_cells(quadrants.flatten(3), 2)


@cache
@torch.inference_mode(False)
def _get_interpolation_kernel(device: torch.device) -> Tensor:
    weights = torch.tensor(INTERPOLATION_WEIGHTS)
    return torch.kron(weights, weights).to(device)


@cache
@torch.inference_mode(False)
def _get_noise_patches(side: int, device: torch.device) -> Tensor:
    generator = torch.Generator().manual_seed(side)
    return torch.randn(NOISE_PATCH_COUNT, side, side, NOISE_CHANNELS, generator=generator).to(device)


def lookup_noise(latents: Tensor, side: int) -> Tensor:
    """Return [B, h * side, w * side, NOISE_CHANNELS] Gaussian noise for [B, h, w, C] `latents`.

    A token's patch depends only on its value and position, so decoding is deterministic and an edit stays local.
    """
    _, height, width, _ = latents.shape
    hashes = torch.arange(height * width, device=latents.device).view(height, width)
    for digits in (latents.detach() * LATENT_RESOLUTION).round().long().unbind(-1):
        hashes = (hashes * HASH_MULTIPLIER + digits) % NOISE_PATCH_COUNT
    return unfold_cells(_get_noise_patches(side, latents.device)[hashes].flatten(3), side)


class GuidedUpsampleBlock(nn.Module):
    """Doubles the resolution, then modulates the features with each cell's class and with noise."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.project = nn.Linear(in_channels, out_channels)
        self.conv = nn.Conv2d(out_channels, out_channels, 3, padding=1)
        self.noise_projection = nn.Linear(NOISE_CHANNELS, out_channels)
        self.gate = nn.Linear(out_channels, out_channels)
        self.out = nn.Linear(out_channels, out_channels)
        for parameter in (*self.conv.parameters(), *self.out.parameters()):
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor, latents: Tensor, guide: ClassGuide | None) -> Tensor:
        """[B, C, h, w] to [B, C', 2h, 2w]."""
        x = upsample_features(self.project(x.movedim(1, -1)), guide.affinities if guide else None)
        x = x + self.conv(x.movedim(-1, 1)).movedim(1, -1)
        modulation = self.noise_projection(lookup_noise(latents, x.shape[1] // latents.shape[1]))
        if guide:
            modulation = modulation + guide.embeddings
        return (x + self.out(self.gate(F.rms_norm(x.float(), x.shape[-1:], eps=1e-5)) * modulation)).movedim(-1, 1)
