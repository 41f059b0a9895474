"""Training speed: samples per second, and model FLOPs utilization (MFU; Chowdhery et al., 2022, appendix B)."""

import time
from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor

from scenewright.networks.scene_transformer import AutoregressiveModel

# NVIDIA's dense bfloat16 peaks, in TFLOP/s. The first key that occurs in the device's name applies.
PEAK_TFLOPS = {"H100 NVL": 835, "H200 NVL": 835, "H100 PCIe": 756, "H100": 989, "H200": 989, "NVIDIA B200": 2250}
PEAK_TFLOPS |= {"A100-": 312, "A100 ": 312, "L40S": 362}
CPU_MATRIX_SIDE, GPU_MATRIX_SIDE = 512, 4096
TRIAL_COUNT = 10


def count_training_flops(network: AutoregressiveModel, logits: Sequence[Tensor]) -> int:
    """Return the FLOPs of the forward and backward passes that gave each segment's [B, T, V] `logits`.

    They are those of the blocks and the output heads. Conditioning and recomputed activations are not counted.
    """
    config, length = network.body.config, sum(segment.shape[1] for segment in logits)
    weight_count = sum(weight.numel() for weight in network.body.parameters() if weight.ndim > 1)
    attention = 12 * config.num_layers * config.num_heads * config.head_dim * length
    heads = 6 * config.hidden_size * sum(segment.numel() for segment in logits)
    return len(logits[0]) * length * (6 * weight_count + attention) + heads


@cache
def get_peak_flops(device: torch.device) -> float:
    """Return the published peak of a known GPU, or else the measured rate of a matrix product, in FLOP/s.

    Call it under the autocast of training, which selects the product's precision.
    """
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else ""
    if tflops := next((tflops for key, tflops in PEAK_TFLOPS.items() if key in name), None):
        return tflops * 1e12
    side = CPU_MATRIX_SIDE if device.type == "cpu" else GPU_MATRIX_SIDE
    matrix = torch.ones(side, side, device=device)
    matrix = matrix @ matrix  # now in the autocast precision

    def time_product() -> float:
        start_time = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        return time.perf_counter() - start_time

    return 2 * side**3 / min(time_product() for _ in range(TRIAL_COUNT))
