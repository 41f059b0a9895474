"""Runs a backbone's ONNX graph in ONNX Runtime, with a KV cache that is updated in place."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnxruntime as ort
from torch import Tensor

from scenewright.networks.transformer import Transformer
from scenewright.sampling.engines.onnx_graph import (
    FLOAT_KERNELS,
    DecodeInputs,
    Kernels,
    OnnxGraph,
    build_graph,
    list_kv_cache_names,
)
from scenewright.scene.layers import Array

# Attention costs as much as the cache's allocated length, so the cache grows in steps. They are a multiple of any
# vector width, so that masked positions only add zeros to each sum.
CACHE_STEP = 32


class OnnxDecoder:
    """A copy of `body` and its [V, D] `heads`. It is thread-safe."""

    def __init__(
        self, body: Transformer, heads: Mapping[str, Tensor], kernels: Kernels = FLOAT_KERNELS, threads: int = 1
    ) -> None:
        self.config = body.config
        self.vocab_sizes = {name: len(head) for name, head in heads.items()}
        self._graph = build_graph(body, heads, kernels)
        self.session = _create_session(self._graph, threads)


class OnnxBatch:
    """The KV cache of `row_count` rows, whose logits come from `head`."""

    def __init__(self, decoder: OnnxDecoder, head: str, row_count: int) -> None:
        self._decoder, self._head, self._length = decoder, head, 0
        self._is_head = np.array([name == head for name in decoder.vocab_sizes], np.int64)
        shape = (row_count, decoder.config.num_kv_heads, 0, decoder.config.head_dim)
        self._caches = {name: np.zeros(shape, np.float32) for name in list_kv_cache_names(decoder.config)}
        self._binding: Any = None

    def decode(self, inputs: DecodeInputs) -> Array:
        """Return [n, V] guided logits."""
        if (end := int(inputs.starts.max()) + inputs.x.shape[1]) > self._length:
            self._grow_caches(end + -end % CACHE_STEP)
        if self._binding is None:
            self._bind_caches()
        config, count = self._decoder.config, len(inputs.guidance)
        offsets = np.arange(inputs.x.shape[1] * config.num_heads // config.num_kv_heads) % inputs.x.shape[1]
        is_future = np.arange(self._length) > inputs.starts[:, None, None, None] + offsets[:, None]
        extra_inputs = {"mask": is_future * np.finfo(np.float32).min, "head_counts": self._is_head * count}
        for name, array in (inputs._asdict() | extra_inputs).items():
            self._binding.bind_cpu_input(name, array)
        logits = np.empty((count, self._decoder.vocab_sizes[self._head]), np.float32)
        self._binding.bind_ortvalue_output(f"logits_{self._head}", ort.OrtValue.ortvalue_from_numpy(logits))
        self._decoder.session.run_with_iobinding(self._binding)
        return logits

    def select_rows(self, rows: Sequence[int]) -> None:
        """Drop all other rows."""
        self._caches, self._binding = {name: cache[rows] for name, cache in self._caches.items()}, None

    def _grow_caches(self, length: int) -> None:
        self._binding = None
        for name, old in self._caches.items():
            self._caches[name] = np.zeros((*old.shape[:2], length, old.shape[3]), np.float32)
            self._caches[name][:, :, : self._length] = old
        self._length = length

    def _bind_caches(self) -> None:
        self._binding = self._decoder.session.io_binding()
        for name, array in self._caches.items():
            self._binding.bind_ortvalue_input(name, value := ort.OrtValue.ortvalue_from_numpy(array))
            self._binding.bind_ortvalue_output(f"new_{name}", value)


def _create_session(graph: OnnxGraph, threads: int) -> ort.InferenceSession:
    """The session may use the memory of `graph.weights`, so `graph` must outlive it."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    options.enable_mem_pattern = False  # it would store a plan for each combination of input shapes
    options.add_external_initializers(
        [*graph.weights], [*map(ort.OrtValue.ortvalue_from_numpy, graph.weights.values())]
    )
    return ort.InferenceSession(graph.model, options, providers=["CPUExecutionProvider"])
