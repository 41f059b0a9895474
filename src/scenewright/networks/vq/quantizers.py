"""Quantizers, from continuous latents to codes. Both compute in float32 on [..., width], also under autocast."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scenewright.networks.config import CodebookConfig, FsqConfig
from scenewright.networks.parameter_groups import ParameterGroups
from scenewright.networks.transfer import copy_to_device

COMMITMENT_WEIGHT = 0.25  # beta of VQ-VAE, as in VQGAN
USAGE_DECAY = 0.99
DEAD_CODE_THRESHOLD = 0.01  # relative to uniform usage
RESTART_CANDIDATE_COUNT = 1024  # latents per batch from which dead codes are reinitialized


class QuantizerOutput(NamedTuple):
    vectors: Tensor  # [..., width], with the gradient passed straight through to the latents
    codes: Tensor  # [...] int64
    loss: Tensor

    @property
    def unique_code_count(self) -> Tensor:
        return self.codes.flatten().sort().values.diff().count_nonzero() + 1  # `unique` would wait for the device


def compute_digits(codes: Tensor, levels: tuple[int, ...]) -> Tensor:
    """[..., len(levels)]: the digits of scalar codes, least significant first."""
    bases = copy_to_device(levels, codes.device)
    return codes[..., None] // (bases.cumprod(0) // bases) % bases


class FiniteScalarQuantizer(nn.Module):
    """Finite scalar quantization (Mentzer et al., 2023): rounds each channel, so no codebook can collapse."""

    def __init__(self, config: FsqConfig) -> None:
        super().__init__()
        self.levels = config.levels

    def forward(self, latents: Tensor) -> QuantizerOutput:
        levels = copy_to_device(self.levels, latents.device)
        scaled = latents.float().sigmoid() * levels - 0.5
        rounded = scaled.detach().round().clamp(torch.zeros_like(levels), levels - 1)
        codes = (rounded.long() * (levels.cumprod(0) // levels)).sum(-1)
        return QuantizerOutput(self._rescale_levels(scaled + (rounded - scaled).detach()), codes, scaled.new_zeros(()))

    def lookup(self, codes: Tensor) -> Tensor:
        return self._rescale_levels(compute_digits(codes, self.levels).float())

    def _rescale_levels(self, values: Tensor) -> Tensor:
        return values * 2 / (copy_to_device(self.levels, values.device) - 1) - 1


class VectorQuantizer(nn.Module):
    """Selects the nearest entry of a learned codebook. Training reinitializes unused entries from recent latents."""

    usage: Tensor

    def __init__(self, config: CodebookConfig) -> None:
        super().__init__()
        self.codebook = nn.Embedding(config.size, config.width)
        self._normalize = partial(F.normalize, dim=-1) if config.l2_normalize else nn.Identity()
        self.register_buffer("usage", torch.zeros(config.size))
        self._batch_statistics: list[tuple[Tensor, Tensor]] = []  # each micro-batch's code usage and candidates

    def get_parameter_groups(self) -> ParameterGroups:
        return ParameterGroups(tables=[self.codebook.weight])

    def forward(self, latents: Tensor) -> QuantizerOutput:
        latents = self._normalize(latents.float())
        with torch.no_grad(), torch.autocast(latents.device.type, enabled=False):
            flat = latents.flatten(0, -2)
            codes = torch.cdist(flat, self._normalize(self.codebook.weight)).argmin(-1)
            if self.training:
                usage = codes.bincount(minlength=len(self.usage)) * len(self.usage) / len(codes)
                candidates = flat[torch.randperm(len(flat), device=flat.device)[:RESTART_CANDIDATE_COUNT]]
                self._batch_statistics.append((usage[None], candidates[None]))
        codes = codes.view(latents.shape[:-1])
        vectors = self.lookup(codes)
        # The codebook loss has weight 1; beta weights the commitment loss, whose gradient reaches the encoder.
        loss = F.mse_loss(vectors, latents.detach()) + COMMITMENT_WEIGHT * F.mse_loss(latents, vectors.detach())
        return QuantizerOutput(latents + (vectors - latents).detach(), codes, loss)

    def lookup(self, codes: Tensor) -> Tensor:
        return self._normalize(F.embedding(codes, self.codebook.weight))

    @torch.no_grad()
    def reinitialize_dead_codes(self, gather: Callable[[Tensor], Tensor] = lambda tensor: tensor) -> None:
        """Call it after each step. `gather` concatenates over ranks, which keeps their codebooks identical."""
        usage, candidates = (gather(torch.cat(tensors)) for tensors in zip(*self._batch_statistics, strict=True))
        candidates = candidates.transpose(0, 1).flatten(0, 1)
        self._batch_statistics.clear()
        is_dead = self.usage.lerp_(usage.mean(0), 1 - USAGE_DECAY) < DEAD_CODE_THRESHOLD
        dead = is_dead.nonzero()[: len(candidates), 0]
        self.codebook.weight[dead], self.usage[dead] = candidates[: len(dead)], 2 * DEAD_CODE_THRESHOLD
