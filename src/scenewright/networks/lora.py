"""Low-rank adapters for a frozen network's linear layers (Hu et al., 2021)."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class _LoraAdapter(nn.Module):
    def __init__(self, layer: nn.Linear, rank: int) -> None:
        super().__init__()
        self.down = nn.Parameter(torch.randn(rank, layer.in_features) / layer.in_features**0.5)
        self.up = nn.Parameter(torch.zeros(layer.out_features, rank))
        layer.register_forward_hook(lambda _, inputs, out: out + F.linear(F.linear(inputs[0], self.down), self.up))


def attach_adapters(network: nn.Module, rank: int) -> nn.ModuleDict:
    """Freeze `network`, and return the adapters that are hooked into its linear layers."""
    layers = network.requires_grad_(False).named_modules()
    return nn.ModuleDict({n.replace(".", "/"): _LoraAdapter(m, rank) for n, m in layers if isinstance(m, nn.Linear)})


def concatenate_adapters(first: Mapping[str, Tensor], second: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the weights of one adapter that equals the sum of both. `first` may be empty."""
    return {k: torch.cat([first[k], w], int(k.endswith(".up"))) if first else w for k, w in second.items()}


def merge_adapters(network: nn.Module, weights: Mapping[str, Tensor]) -> None:
    """Add saved adapters to the network's weights, so that every engine runs it without overhead."""
    for name in sorted({key.rpartition(".")[0] for key in weights}):
        weight = network.get_parameter(f"{name.replace('/', '.')}.weight")
        weight.data = torch.addmm(weight.data, weights[f"{name}.up"].float(), weights[f"{name}.down"].float())
