"""The ONNX graph of one forward pass: the backbone with a KV cache, classifier-free guidance and the output heads."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

from scenewright.networks.config import TransformerConfig
from scenewright.networks.transformer import Transformer
from scenewright.sampling.engines.engine import apply_cfg
from scenewright.sampling.engines.onnx_linear import (
    add_block_quantized_linear,
    add_float_linear,
    add_row_quantized_linear,
)
from scenewright.sampling.engines.onnx_tracing import RUNTIME_DOMAIN, GraphBuilder, LinearFn, SymbolicTensor
from scenewright.scene.layers import Array

OPSET, IR_VERSION = 24, 11  # the first opset that has TensorScatter
MAX_INLINE_BYTES = 256  # shape inference must read the small constants; the weights stay outside the graph

# Takes [R, kv_heads, Q, head_dim] queries, the two caches and the scale of the scores.
AttentionKernel = Callable[[SymbolicTensor, SymbolicTensor, SymbolicTensor, float], SymbolicTensor]


class DecodeInputs(NamedTuple):
    """T consecutive positions of each of R rows, and the n among them that need logits. A row is one CFG branch."""

    x: Array  # [R, T, input_size]
    cos: Array  # [R, T, head_dim / 2]
    sin: Array
    starts: Array  # [R] int64: the first position; the cache is overwritten from there
    cond_indices: Array  # [n] int64, into the flattened R * T
    uncond_indices: Array  # [n] int64
    guidance: Array  # [n, 1]


class OnnxGraph(NamedTuple):
    """Maps `DecodeInputs`, `mask`, `head_counts` and the caches to each `logits_{head}`, and the updated caches.

    `mask` is added to the [R, 1, heads / kv_heads * T, cache length] attention scores. `head_counts` is how many of the
    n positions go to each head, so a head with 0 costs nothing.
    """

    model: bytes
    weights: dict[str, Array]


def _add_fused_attention(
    query: SymbolicTensor, keys: SymbolicTensor, values: SymbolicTensor, scale: float
) -> SymbolicTensor:
    return query.apply_op("Attention", keys, values, "mask", scale=scale)


def _add_per_query_attention(
    query: SymbolicTensor, keys: SymbolicTensor, values: SymbolicTensor, scale: float
) -> SymbolicTensor:
    """Make each query a matrix of one row.

    That kernel reads the cache in place, without packing it, and its rounding does not depend on the other queries.
    """
    # With a single cache matrix, ONNX Runtime would merge the queries again, unless the cache has more dimensions.
    keys, values = keys.apply_op("Unsqueeze", [0, 3]), values.apply_op("Unsqueeze", [0, 1, 4])
    # ONNX Runtime would fuse a scale that directly precedes the product, and then choose another kernel.
    query, mask = query * np.array(scale, np.float32), SymbolicTensor(query.graph, "mask")
    scores = query.apply_op("Unsqueeze", [3]).apply_op("FusedMatMul", keys, transB=1, domain=RUNTIME_DOMAIN)
    scores = scores + mask.apply_op("Unsqueeze", [3])
    return scores.apply_op("Softmax").apply_op("MatMul", values).apply_op("Squeeze", [0, 1])


class Kernels(NamedTuple):
    add_linear: LinearFn
    add_head: LinearFn
    add_attention: AttentionKernel


# With these two, a position's logits are bitwise independent of the shape of the pass.
FLOAT_KERNELS = Kernels(add_float_linear, add_float_linear, _add_per_query_attention)
SMALL_MODEL_KERNELS = Kernels(add_row_quantized_linear, add_row_quantized_linear, _add_per_query_attention)
LARGE_MODEL_KERNELS = Kernels(add_block_quantized_linear, add_float_linear, _add_fused_attention)


class _SymbolicRotary(NamedTuple):
    """`RotaryTables` as one fused node."""

    config: TransformerConfig

    def rotate_heads(self, x: SymbolicTensor) -> SymbolicTensor:
        head_count = self.config.num_heads + self.config.num_kv_heads
        rotated = x.reshape(0, 0, -1).apply_op("RotaryEmbedding", "cos", "sin", num_heads=head_count)
        return rotated.reshape(0, 0, head_count, -1)


def list_kv_cache_names(config: TransformerConfig) -> list[str]:
    return [f"{kind}_{layer}" for layer in range(config.num_layers) for kind in ("keys", "values")]


def build_graph(body: Transformer, heads: Mapping[str, Tensor], kernels: Kernels) -> OnnxGraph:
    """`heads` are [V, D] output weights."""
    graph, config = GraphBuilder(kernels.add_linear), body.config
    x, guidance = (SymbolicTensor(graph, name) for name in ("x", "guidance"))
    attention_fns = [
        partial(_compute_attention, config, layer, kernels.add_attention) for layer in range(config.num_layers)
    ]
    hidden = body(x, _SymbolicRotary(config), attention_fns).reshape(-1, config.hidden_size)
    cond, uncond = (hidden.apply_op("Gather", f"{branch}_indices") for branch in ("cond", "uncond"))
    guided: Any = apply_cfg(cond, uncond, guidance)  # type: ignore[arg-type]
    for name, states in zip(heads, guided.apply_op("Split", "head_counts", outputs=len(heads)), strict=True):
        kernels.add_head(states, heads[name].detach()).apply_op("Identity", outputs=[f"logits_{name}"])
    return _serialize_graph(graph, config, [f"logits_{name}" for name in heads])


def _compute_attention(
    config: TransformerConfig, layer: int, add_attention: AttentionKernel, *projections: SymbolicTensor
) -> SymbolicTensor:
    """The query heads that share a KV head are folded into the query length, so that its cache is read once."""
    query, key, value = (x.apply_op("Transpose", perm=[0, 2, 1, 3]) for x in projections)
    caches = [
        query.graph.add_node("TensorScatter", name, entries, "starts", outputs=[f"new_{name}"])
        for name, entries in ((f"keys_{layer}", key), (f"values_{layer}", value))
    ]
    output = add_attention(query.reshape(0, config.num_kv_heads, -1, 0), caches[0], caches[1], config.head_dim**-0.5)
    return (
        output.reshape(0, config.num_heads, -1, config.head_dim)
        .apply_op("Transpose", perm=[0, 2, 1, 3])
        .reshape(0, 0, -1)
    )


def _serialize_graph(graph: GraphBuilder, config: TransformerConfig, logit_names: list[str]) -> OnnxGraph:
    cache_names, cache_shape = list_kv_cache_names(config), ["R", config.num_kv_heads, "L", config.head_dim]
    float_shapes: dict[str, Any] = {
        "x": ["R", "T", config.input_size],
        "guidance": ["n", 1],
        "mask": ["R", 1, "Q", "L"],
    }
    float_shapes |= dict.fromkeys(("cos", "sin"), ("R", "T", config.head_dim // 2))
    float_shapes |= dict.fromkeys(cache_names, cache_shape)
    integer_shapes = {"starts": ["R"], "cond_indices": ["n"], "uncond_indices": ["n"], "head_counts": ["heads"]}
    inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in float_shapes.items()]
    inputs += [helper.make_tensor_value_info(name, TensorProto.INT64, shape) for name, shape in integer_shapes.items()]
    output_names = [*logit_names, *(f"new_{name}" for name in cache_names)]
    outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in output_names]
    weights = {name: array for name, array in graph.constants.items() if array.nbytes > MAX_INLINE_BYTES}
    initializers = [
        _declare_external_tensor(name, array) if name in weights else numpy_helper.from_array(array, name)
        for name, array in graph.constants.items()
    ]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "decode", inputs, outputs, initializers),
        opset_imports=[helper.make_opsetid("", OPSET), helper.make_opsetid(RUNTIME_DOMAIN, 1)],
        ir_version=IR_VERSION,
    )
    return OnnxGraph(model.SerializeToString(), weights)


def _declare_external_tensor(name: str, array: Array) -> TensorProto:
    data_type = helper.np_dtype_to_tensor_dtype(array.dtype)
    tensor = TensorProto(name=name, data_type=data_type, dims=array.shape, data_location=TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value="memory")  # required, but the session is given the array
    return tensor
