"""Host-to-device copies that let the host run ahead of a GPU."""

import torch
from torch import Tensor


def copy_to_device(values: Tensor | tuple[int, ...], device: torch.device) -> Tensor:
    """A blocking copy would wait for all queued kernels. Only CUDA copies safely without blocking."""
    return torch.as_tensor(values).to(device, non_blocking=device.type == "cuda")
