"""Bounded prefetching on threads or processes."""

import os
import sys
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset

from scenewright.errors import ScenewrightError

MAX_PROCESS_COUNT = 12


def prefetch_map[In, Out](function: Callable[[In], Out], jobs: Iterable[In], device: torch.device) -> Generator[Out]:
    """Yield `function(job)` in order. `function` may run in a fork: it must use no model and have no side effect.

    One thread keeps up with a CPU. A GPU needs processes, and only Linux can fork them safely.
    """
    if device.type == "cpu" or sys.platform != "linux":
        return map_in_threads(function, jobs)
    return _map_in_processes(function, jobs, min(MAX_PROCESS_COUNT, len(os.sched_getaffinity(0))))


def map_in_threads[In, Out](function: Callable[[In], Out], jobs: Iterable[In], count: int = 1) -> Generator[Out]:
    """`map` on `count` threads, at most `count` results ahead of the consumer, so memory use is bounded."""
    with ThreadPoolExecutor(count) as pool:
        yield from pool.map(function, jobs, buffersize=count)


class _JobDataset(Dataset[Any]):
    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function

    def __getitem__(self, job: Any) -> Any:
        try:
            return self._function(job)
        except ScenewrightError as error:  # torch would put a traceback into its message
            return error


def _map_in_processes(function: Callable[[Any], Any], jobs: Iterable[Any], count: int) -> Generator[Any]:
    """Tensors return through shared memory; other values use a pipe, which is far slower."""
    options: dict[str, Any] = {"num_workers": count, "multiprocessing_context": "fork", "generator": torch.Generator()}
    results = iter(DataLoader(_JobDataset(function), batch_size=None, sampler=jobs, collate_fn=lambda x: x, **options))
    try:
        for result in results:
            if isinstance(result, ScenewrightError):
                raise result
            yield result
    finally:
        del results  # terminates the workers, even if this frame is still referenced
