"""Replays a function as a CUDA graph, which launches all of its kernels at once."""

from collections.abc import Callable

import torch
from torch import Tensor

WARMUP_RUN_COUNT = 3


class CudaGraph:
    """Captures `function` once, and replays it on new inputs of the same shapes. `function` must be idempotent."""

    def __init__(self, function: Callable[[list[Tensor]], Tensor], inputs: list[Tensor]) -> None:
        self._inputs = [tensor.clone() for tensor in inputs]
        self._graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(WARMUP_RUN_COUNT):
                function(self._inputs)
        torch.cuda.current_stream().wait_stream(stream)
        with torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local"):
            self._output = function(self._inputs)

    def __call__(self, inputs: list[Tensor]) -> Tensor:
        for buffer, value in zip(self._inputs, inputs, strict=True):
            buffer.copy_(value)
        self._graph.replay()
        return self._output
