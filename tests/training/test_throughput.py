"""The log's samples per second and MFU, and the work that training avoids for each sample and micro-batch."""

import json
from itertools import count
from types import SimpleNamespace

import pytest
import torch
from rich.progress import Progress
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils.flop_counter import FlopCounterMode

from scenewright.networks.config import MakeASceneConfig
from scenewright.networks.scene_transformer import PositionConditioning, SceneTransformer
from scenewright.training import pipeline, throughput, token_cache, trainer
from scenewright.training.presets import PRESETS
from scenewright.training.recipe import OptimizerConfig, StageConfig
from scenewright.training.trainer import LossOutput, Trainer, TrainingBudget


class ConstantCostTask:
    def __init__(self):
        self.model, self.data = torch.nn.ParameterList([torch.ones(())]), None

    def load_batch(self, data, rng):
        return data

    def compute_loss(self, batch, rng, progress):
        return LossOutput(self.model[0].square(), {"flops": torch.tensor(1000)})

    def render_preview(self):
        return None


def run_steps(directory, accumulate):
    optimizer = OptimizerConfig(learning_rate=0.01)
    stage = StageConfig(steps=1, time_budget_weight=1, batch=5, accumulate=accumulate, optimizer=optimizer)
    Trainer(directory, 0, Progress(disable=True)).run_stage("stage", ConstantCostTask(), stage, TrainingBudget(3))
    return json.loads((directory / "log.jsonl").read_text())


def test_log_has_samples_per_second_and_mfu(tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "time", SimpleNamespace(monotonic=count().__next__))  # each reading takes a second
    monkeypatch.setattr(trainer, "get_peak_flops", lambda device: 4000)
    record = run_steps(tmp_path, accumulate=2)
    assert record["samples_per_second"] == pytest.approx(3 * 2 * 5 / record["seconds"])
    assert record["mfu"] == pytest.approx(3 * 2 * 1000 / record["seconds"] / 4000)


def test_device_reads_do_not_grow_with_the_micro_batch_count(tmp_path):
    class ReadCounter(TorchFunctionMode):
        read_count = 0

        def __torch_function__(self, function, types, args=(), kwargs=None):
            self.read_count += function.__name__ in ("item", "tolist", "cpu", "numpy", "__bool__", "__float__")
            return function(*args, **(kwargs or {}))

    read_counts = []
    for accumulate in (1, 6):
        with ReadCounter() as counter:
            run_steps(tmp_path / str(accumulate), accumulate)
        read_counts.append(counter.read_count)
    assert read_counts[0] >= read_counts[1] >= 3


def test_flop_count_matches_torchs_counter():
    architecture = PRESETS["landscape"].architecture
    config = MakeASceneConfig(architecture=architecture, text_vocab_size=100, labels=(0,), thing_labels=())
    with torch.device("meta"), sdpa_kernel(SDPBackend.MATH):
        network, lengths = SceneTransformer(config, None), (24, 64, 256)
        features = [torch.zeros(64, length, architecture.transformer.hidden_size) for length in lengths]
        conditioning = [PositionConditioning(segment, segment[..., :2]) for segment in features]
        with FlopCounterMode(display=False) as counter:
            logits = network([torch.zeros(64, length, dtype=torch.long) for length in lengths], conditioning)
            sum(segment.sum() for segment in logits).backward()
    assert throughput.count_training_flops(network, logits) == pytest.approx(counter.get_total_flops(), rel=0.005)


@pytest.mark.parametrize(
    ("name", "tflops"), [("NVIDIA H100 80GB HBM3", 989), ("NVIDIA H100 PCIe", 756), ("NVIDIA A100-SXM4-40GB", 312)]
)
def test_known_gpu_has_its_published_peak(name, tflops, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: name)
    assert throughput.get_peak_flops.__wrapped__(torch.device("cuda")) == tflops * 1e12


@pytest.mark.filterwarnings("ignore::scenewright.ScenewrightWarning")
def test_each_token_shard_is_opened_once_and_their_count_is_limited(storybook_dataset, tmp_path, monkeypatch):
    safe_open, names = token_cache.safe_open, []

    def record_and_open(path, framework):
        names.append(path.parent.name)
        return safe_open(path, framework)

    monkeypatch.setattr(token_cache, "safe_open", record_and_open)
    monkeypatch.setattr(token_cache, "SHARD_SIZE", 2)
    monkeypatch.setattr(token_cache, "MAX_SHARD_COUNT", 3)
    monkeypatch.setattr(trainer._StageTrainer, "save_preview", lambda *_: None)
    pipeline.train(storybook_dataset, tmp_path, preset="tiny", steps=2, held_out=2, stages=["transformer", "guidance"])
    assert names == ["tokens"] * 3 + ["held-out"]
    assert len(token_cache.TokenDataset(sorted(tmp_path.glob("training/tokens/*")))) == 22
    assert all(json.loads(line)["mfu"] > 0 for line in (tmp_path / "training/log.jsonl").read_text().splitlines())
