"""The worker processes used with a GPU also run without thread_model."""

import multiprocessing
import os
import sys
from itertools import count

import pytest
import torch

from scenewright import ScenewrightError
from scenewright.data import prefetch
from scenewright.data.folder import Folder
from scenewright.data.prefetch import prefetch_map
from scenewright.training.pipeline import train

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks workers")
GPU = torch.device("cuda")


@pytest.mark.parametrize(("device", "uses_processes"), [("cpu", False), ("cuda", True)])
@pytest.mark.parametrize("jobs", [0, 1, 30])
def test_results_are_ordered_and_use_processes_only_for_a_gpu(device, uses_processes, jobs):
    results = [*prefetch_map(lambda job: (job * job, os.getpid()), range(jobs), torch.device(device))]
    assert [(square, pid != os.getpid()) for square, pid in results] == [(n**2, uses_processes) for n in range(jobs)]


def test_close_terminates_workers():
    before = set(multiprocessing.active_children())
    results = prefetch_map(abs, count(-5), GPU)
    assert next(results) == 5
    assert set(multiprocessing.active_children()) > before
    results.close()
    assert set(multiprocessing.active_children()) == before


def test_worker_error_has_no_traceback_in_its_message():
    def raise_error(job):
        raise ScenewrightError(f"cannot read {job}")

    with pytest.raises(ScenewrightError, match=r"\Acannot read a\.png\Z"):
        next(prefetch_map(raise_error, ["a.png"], GPU))


@pytest.mark.skipif(torch.accelerator.is_available(), reason="GPU reductions are nondeterministic")
def test_processes_train_the_same_weights_as_a_thread(tiny_model_directory, tmp_path, monkeypatch):
    data = Folder(tiny_model_directory.with_name("data"))
    thread_model = train(data, tmp_path / "thread", preset="tiny", steps=2)
    monkeypatch.setattr(
        prefetch, "map_in_threads", lambda function, jobs: prefetch._map_in_processes(function, jobs, 2)
    )
    process_model = train(data, tmp_path / "processes", preset="tiny", steps=2)
    weights = [
        {file.name: file.read_bytes() for file in model.glob("*.safetensors")}
        for model in (thread_model, process_model)
    ]
    assert weights[0] and weights[0] == weights[1]
