"""A linear layer's ONNX nodes in each precision. In all, a row's result is independent of the other rows."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from scenewright.sampling.engines.onnx_tracing import RUNTIME_DOMAIN, SymbolicTensor

BLOCK_SIZE = 256  # consecutive values that share a scale
MAX_INT8, ZERO_POINT = 127, 128
MAX_INT7 = 63  # AVX2 adds two products in 16 bits, where larger weights would saturate
MIN_SCALE = 1e-12


def add_float_linear(x: SymbolicTensor, weight: Tensor) -> SymbolicTensor:
    return x.apply_op("MatMul", weight.T)


def add_row_quantized_linear(x: SymbolicTensor, weight: Tensor) -> SymbolicTensor:
    """Use int8 with one scale for each row of `x` and of `weight`. It is the fastest while the weights are cached.

    ONNX Runtime's dynamic quantization has one scale for all of `x`, which would couple the rows.
    """
    weight_scales = weight.abs().amax(1).clamp(min=MIN_SCALE) / MAX_INT7
    integers = (weight.T / weight_scales).round_().to(torch.int8)
    step, zero_point = np.array(1 / MAX_INT8, np.float32), np.array(ZERO_POINT, np.uint8)
    row_scales = x.apply_op("Abs").apply_op("ReduceMax", [-1])  # a row of zeros gets any integers, times 0
    quantized = x.apply_op("Div", row_scales).apply_op("QuantizeLinear", step, zero_point)
    product = quantized.apply_op(
        "MatMulIntegerToFloat", integers, step, weight_scales, zero_point, domain=RUNTIME_DOMAIN
    )
    return product * row_scales


def add_block_quantized_linear(x: SymbolicTensor, weight: Tensor) -> SymbolicTensor:
    """Use int8 with a scale for each block of a row, which tolerates a large model's outliers."""
    # At accuracy level 4 the input is quantized too.
    options = {"N": weight.shape[0], "K": weight.shape[1], "bits": 8, "block_size": BLOCK_SIZE, "accuracy_level": 4}
    return x.apply_op("MatMulNBits", *quantize_blocks(weight), domain=RUNTIME_DOMAIN, **options)


def quantize_blocks(weight: Tensor) -> tuple[Tensor, Tensor]:
    """[N, K] to [N, blocks, BLOCK_SIZE] uint8, and the [N, blocks] scales."""
    blocks = F.pad(weight, (0, -weight.shape[1] % BLOCK_SIZE)).unflatten(1, (-1, BLOCK_SIZE))
    scales = blocks.abs().amax(-1).clamp(min=MIN_SCALE) / MAX_INT8
    return blocks.div_(scales[..., None]).round_().add_(ZERO_POINT).to(torch.uint8), scales
