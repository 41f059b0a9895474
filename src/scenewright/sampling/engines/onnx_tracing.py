"""Translates the torch backbone to ONNX nodes, by running it on symbolic tensors.

It covers only the operations of `networks/transformer.py`, and takes milliseconds where `torch.onnx` takes seconds.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from onnx import NodeProto, helper
from torch import Tensor

from scenewright.scene.layers import Array

RUNTIME_DOMAIN = "com.microsoft"

# Adds the nodes that multiply a [..., K] value by a [N, K] weight.
LinearFn = Callable[["SymbolicTensor", Tensor], "SymbolicTensor"]


class GraphBuilder:
    """Collects nodes and their constants."""

    def __init__(self, add_linear: LinearFn) -> None:
        self.add_linear = add_linear
        self.nodes: list[NodeProto] = []
        self.constants: dict[str, Array] = {}

    def add_node(self, op_type: str, *inputs: Any, outputs: Sequence[str] | int = 1, **attributes: Any) -> Any:
        """Each input is a `SymbolicTensor`, a value's name, None or a constant. Return the output, or a list."""
        names = [f"node_{len(self.nodes)}_{i}" for i in range(outputs)] if isinstance(outputs, int) else outputs
        self.nodes.append(helper.make_node(op_type, [*map(self._get_name, inputs)], names, **attributes))
        values = [SymbolicTensor(self, name) for name in names]
        return values if op_type == "Split" else values[0]

    def _get_name(self, value: Any) -> str:
        if isinstance(value, SymbolicTensor):
            return value.name
        if value is None or isinstance(value, str):
            return value or ""
        array = value.detach().cpu().numpy() if isinstance(value, Tensor) else value
        self.constants[name := f"constant_{len(self.constants)}"] = np.ascontiguousarray(array)
        return name


@dataclass(frozen=True)
class SymbolicTensor:
    """A value of the graph, with the few methods of a tensor that the backbone calls."""

    graph: GraphBuilder
    name: str

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> SymbolicTensor:
        return _TRANSLATIONS[function](*args, **(kwargs or {}))

    def apply_op(self, op_type: str, *inputs: Any, **attributes: Any) -> Any:
        return self.graph.add_node(op_type, self, *inputs, **attributes)

    def __add__(self, other: Any) -> SymbolicTensor:
        return self.apply_op("Add", other)

    def __sub__(self, other: Any) -> SymbolicTensor:
        return self.apply_op("Sub", other)

    def __mul__(self, other: Any) -> SymbolicTensor:
        return self.apply_op("Mul", other)

    def reshape(self, *shape: int) -> SymbolicTensor:
        """A size of 0 keeps that dimension."""
        return self.apply_op("Reshape", shape)

    def unflatten(self, dim: int, sizes: Sequence[int]) -> SymbolicTensor:
        """Only for the last of three dimensions."""
        assert dim == -1
        return self.reshape(0, 0, *sizes)

    def split(self, sizes: Sequence[int], dim: int) -> list[SymbolicTensor]:
        return self.apply_op("Split", sizes, axis=dim, outputs=len(sizes))

    def chunk(self, count: int, dim: int) -> list[SymbolicTensor]:
        return self.apply_op("Split", axis=dim, num_outputs=count, outputs=count)


def _translate_linear(x: SymbolicTensor, weight: Tensor, bias: Tensor | None = None) -> SymbolicTensor:
    x = x.graph.add_linear(x, weight.detach())
    return x if bias is None else x + bias


def _translate_rms_norm(
    x: SymbolicTensor, normalized_shape: Sequence[int], weight: Tensor | None, eps: float
) -> SymbolicTensor:
    return x.apply_op("RMSNormalization", torch.ones(*normalized_shape) if weight is None else weight, epsilon=eps)


_TRANSLATIONS: dict[Any, Callable[..., SymbolicTensor]] = {
    F.linear: _translate_linear,
    F.rms_norm: _translate_rms_norm,
    F.layer_norm: lambda x, _, weight, bias, eps: x.apply_op("LayerNormalization", weight, bias, epsilon=eps),
    F.silu: lambda x, inplace: x.apply_op("QuickGelu", alpha=1.0, domain=RUNTIME_DOMAIN),  # x * sigmoid(alpha * x)
    F.gelu: lambda x: x.apply_op("Gelu"),
}
