"""An autoencoder for images of one flat shape, in which any standard normal latent decodes to a valid image.

A residual MLP maps pixel coordinates and the text embedding to an occupancy logit. The latent only translates, scales
and rotates the coordinates and sets the foreground and background colors, so it cannot encode the shape's class.
The outlines and the meaning of each latent dimension are learned from pixels.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scenewright.autoencoder.config import AutoencoderConfig, NeuralFieldDecoderConfig
from scenewright.autoencoder.conv import TextEmbedding, build_residual_encoder
from scenewright.autoencoder.realnvp import RealNvp

HEAD_WIDTH = 192
FREQUENCY_STD = 7.0  # of the Fourier features at initialization
INITIAL_SHARPNESS = 8.0  # logits per unit of the field
CODE_SCALE = 0.1  # keeps the optimizer's steps well under a pixel
COARSE_ANGLE_COUNT = 11  # a prime, so that no rotational symmetry makes two candidates equivalent
FINE_ANGLE_STEPS = (0.06, 0.02)  # radians, searched on both sides of the best angle
SEARCH_PIXEL_COUNT = 64  # on which the angles are compared
CHUNK_SIZE = 2**13  # pixels decoded at once
MAX_RESOLUTION = 512  # the field is smooth, so larger images interpolate it


def build_pixel_grid(side: int, device: torch.device) -> Tensor:
    """Return the [side * side, 2] x and y coordinates of the pixel centers, in [-1, 1]."""
    steps = (torch.arange(side, device=device) * 2 + 1) / side - 1
    return torch.cartesian_prod(steps, steps).flip(1)


def compute_edge_strength(images: Tensor) -> Tensor:
    """[B, 3, S, S] to [B, S * S]: the sum of absolute color differences to the four neighbors."""
    dx, dy = (F.pad(images.diff(dim=dim).abs().sum(1), pad) for dim, pad in ((3, (1, 1)), (2, (0, 0, 1, 1))))
    return (dx[..., 1:] + dx[..., :-1] + dy[:, 1:] + dy[:, :-1]).flatten(1)


def sample_pixels(images: Tensor, weights: Tensor, count: int, offset: float) -> tuple[Tensor, Tensor]:
    """Return [B, count, 2] coordinates and [B, count, 3] colors, by systematic sampling with [B, S * S] `weights`."""
    cumulative = (weights + 1e-6).cumsum(1)
    quantiles = (torch.arange(count, device=cumulative.device) + offset) / count * cumulative[:, -1:]
    indices = torch.searchsorted(cumulative, quantiles).clamp(max=cumulative.shape[1] - 1)
    colors = images.flatten(2).gather(2, indices[:, None].expand(-1, 3, -1))
    return build_pixel_grid(images.shape[2], images.device)[indices], colors.mT


class _MlpBlock(nn.Module):
    def __init__(self, width: int, text_width: int) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(width, width, bias=False), nn.Linear(width, width, bias=False)
        self.told = nn.Linear(text_width, width)

    def forward(self, x: Tensor, text: Tensor) -> Tensor:
        return x + self.second(self.first(x).add_(self.told(text)[:, None]).relu_())


class NeuralFieldAutoencoder(nn.Module):
    """The encoder outputs a code. A latent is that code mapped to a standard normal, plus one value for the angle."""

    def __init__(self, config: AutoencoderConfig, decoder: NeuralFieldDecoderConfig) -> None:
        super().__init__()
        self.architecture = architecture = config.architecture
        self.embedding = TextEmbedding(config)
        self.encoder = build_residual_encoder(architecture)
        self.encoder.extend([nn.Flatten(), nn.Linear(architecture.widths[-1] * architecture.grid_side**2, HEAD_WIDTH)])
        self.head = nn.Sequential(nn.Linear(HEAD_WIDTH, HEAD_WIDTH), nn.GELU(), nn.Linear(HEAD_WIDTH, HEAD_WIDTH))
        self.code = nn.Linear(HEAD_WIDTH, decoder.code)
        self.flow = RealNvp(decoder.code)
        self.setting = nn.Linear(decoder.code, 2 + 1 + 2 * 3)
        self.waves = nn.Linear(2, decoder.width)
        self.blocks = nn.ModuleList(_MlpBlock(decoder.width, architecture.text_width) for _ in range(decoder.blocks))
        self.inside = nn.Linear(decoder.width, 1)
        self.sharpness = nn.Parameter(torch.tensor(math.log(INITIAL_SHARPNESS)))
        nn.init.normal_(self.waves.weight, std=FREQUENCY_STD)
        nn.init.uniform_(self.waves.bias, -math.pi, math.pi)
        nn.init.orthogonal_(self.setting.weight)
        for weight in (self.code.weight, self.inside.weight):
            nn.init.normal_(weight, std=0.01)

    def noise_to_latent(self, noise: Tensor) -> Tensor:
        return noise

    def encode(self, images: Tensor, text: Tensor, codes: Tensor | None = None) -> Tensor:
        """[B, 3, size, size] to [B, latent_size], with the angle at which the prompt's shape best fits the image."""
        codes = self.encode_codes(images) if codes is None else codes
        angle_fraction = (self.search_angles(codes, text, images) / math.tau % 1).clamp(1e-6, 1 - 1e-6)
        return torch.cat([self.flow(codes)[0], torch.special.ndtri(angle_fraction)[:, None]], 1)

    def decode(self, latent: Tensor, text: Tensor, side: int | None = None) -> Tensor:
        """[B, latent_size] and [B, text_width] to [B, 3, side, side]. Edges are equally sharp at every `side`."""
        side = side or self.architecture.size
        codes, angles = self.flow.inverse(latent[:, :-1]), math.tau * torch.special.ndtr(latent[:, -1:])
        resolution = min(side, MAX_RESOLUTION)
        chunks = build_pixel_grid(resolution, latent.device)[None].split(max(1, CHUNK_SIZE // len(latent)), 1)
        logits = torch.cat([self._compute_occupancy(codes, angles, text, points) for points in chunks], 2)
        logits = F.interpolate(logits.view(-1, 1, resolution, resolution), side, mode="bilinear")
        background, foreground = (color[..., None, None] for color in self._decode_pose_and_colors(codes)[2:])
        return torch.lerp(background, foreground, (logits * (side / self.architecture.size)).sigmoid())

    def encode_codes(self, images: Tensor) -> Tensor:
        """[B, 3, size, size] to [B, code]."""
        features = self.encoder(images).float()
        with torch.autocast(features.device.type, enabled=False):  # 16-bit floats would move a shape by half a pixel
            return self.code(features + self.head(features)) * CODE_SCALE

    def predict_colors(self, codes: Tensor, angles: Tensor, text: Tensor, points: Tensor, gain: float = 1) -> Tensor:
        """[B, code], [B, K] angles, [B, text_width] and [B, P, 2] points to [B, K, P, 3]."""
        background, foreground = (color[:, None, None] for color in self._decode_pose_and_colors(codes)[2:])
        return background.lerp(foreground, (self._compute_occupancy(codes, angles, text, points) * gain).sigmoid())

    def _decode_pose_and_colors(self, codes: Tensor) -> tuple[Tensor, ...]:
        """Return the center, log scale, background color and foreground color."""
        with torch.autocast(codes.device.type, enabled=False):
            return tuple(self.setting(codes).split([2, 1, 3, 3], -1))

    def _compute_occupancy(self, codes: Tensor, angles: Tensor, text: Tensor, points: Tensor) -> Tensor:
        """Return [B, K, P, 1] occupancy logits."""
        center, scale = (x[:, None, None] for x in self._decode_pose_and_colors(codes)[:2])
        with torch.autocast(codes.device.type, enabled=False):
            scale = scale.clamp(-3, 3).exp()
            local = (points[:, None] - center) / scale
            x, y = (local * (1 + local.square().sum(-1, keepdim=True)).rsqrt()).unbind(-1)  # bounds far points
            cos, sin = angles[..., None].cos(), angles[..., None].sin()
            features = self.waves(torch.stack([x * cos + y * sin, y * cos - x * sin], -1).flatten(1, 2)).sin()
            for block in self.blocks:
                features = block(features, text.float())
            field: Tensor = self.inside(features).unflatten(1, (angles.shape[1], -1))
            return field * (scale * self.sharpness.exp())

    @torch.no_grad()
    def search_angles(self, codes: Tensor, text: Tensor, images: Tensor, offset: float = 0.5) -> Tensor:
        """Return [B] angles by grid search: a symmetric shape has several, and regression would give their mean."""
        points, colors = sample_pixels(images, compute_edge_strength(images), SEARCH_PIXEL_COUNT, offset)
        best = codes.new_zeros(len(codes), 1)
        coarse_steps = [(step + offset) * math.tau / COARSE_ANGLE_COUNT for step in range(COARSE_ANGLE_COUNT)]
        for steps in (coarse_steps, *([0, -step, step] for step in FINE_ANGLE_STEPS)):
            candidates = best + best.new_tensor(steps)
            errors = (self.predict_colors(codes, candidates, text, points) - colors[:, None]).square().sum((2, 3))
            best = candidates.gather(1, errors.argmin(1, keepdim=True))
        return best[:, 0]
