"""Averages weights over the end of a stage. In adversarial training they oscillate, also at a low learning rate."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn


class WeightAverage(nn.Module):
    """The mean of `weights` over the steps from `start_progress` on. It is a buffer, so checkpoints include it."""

    mean: Tensor
    step_count: Tensor

    def __init__(self, weights: Iterable[Tensor], start_progress: float) -> None:
        super().__init__()
        self.weights, self.start_progress = list(weights), start_progress
        self.register_buffer("mean", torch.zeros(sum(weight.numel() for weight in self.weights)))
        self.register_buffer("step_count", torch.zeros(()))

    @torch.no_grad()
    def update_mean(self, progress: float) -> None:
        if progress >= self.start_progress:
            self.mean.lerp_(torch.cat([weight.flatten() for weight in self.weights]), 1 / self.step_count.add_(1))

    @torch.no_grad()
    def apply_mean(self) -> None:
        """Overwrite the weights, unless no step was averaged."""
        if self.step_count:
            sizes = [weight.numel() for weight in self.weights]
            for weight, values in zip(self.weights, self.mean.split(sizes), strict=True):
                weight.copy_(values.view(weight.shape))
