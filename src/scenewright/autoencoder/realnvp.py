"""A normalizing flow from the autoencoder's codes to a standard normal distribution (RealNVP; Dinh et al., 2017)."""

import torch
from torch import Tensor, nn

COUPLING_COUNT = 8
WIDTH = 64


class _AffineCoupling(nn.Module):
    """The first half of the input conditions an affine transform of the second."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.split_sizes = [size // 2, size - size // 2]
        head = nn.Linear(WIDTH, 2 * self.split_sizes[1])
        nn.init.zeros_(head.weight)
        nn.init.zeros_(head.bias)
        self.network = nn.Sequential(nn.Linear(size // 2, WIDTH), nn.GELU(), nn.Linear(WIDTH, WIDTH), nn.GELU(), head)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return the two halves, and the second half's shift and log scale."""
        first, second = x.split(self.split_sizes, 1)
        shift, log_scale = self.network(first).chunk(2, 1)
        return first, second, shift, log_scale.tanh()


class RealNvp(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.shift, self.scale = nn.Parameter(torch.zeros(size)), nn.Parameter(torch.zeros(size))
        self.couplings = nn.ModuleList(_AffineCoupling(size) for _ in range(COUPLING_COUNT))

    def forward(self, codes: Tensor) -> tuple[Tensor, Tensor]:
        """Return the [B, size] transformed codes and their [B] negative log likelihoods, up to a constant."""
        x, log_det = (codes - self.shift) * self.scale.exp(), self.scale.sum()
        for coupling in self.couplings:
            first, second, shift, log_scale = coupling(x)
            x, log_det = torch.cat([second * log_scale.exp() + shift, first], 1), log_det + log_scale.sum(1)
        return x, x.square().sum(1) / 2 - log_det

    def inverse(self, x: Tensor) -> Tensor:
        for coupling in reversed(self.couplings):
            first, second, shift, log_scale = coupling(x.roll(x.shape[1] // 2, 1))
            x = torch.cat([first, (second - shift) * (-log_scale).exp()], 1)
        return x * (-self.scale).exp() + self.shift
