import errno
import json
from pathlib import Path

import pytest
import torch
from PIL import Image
from rich.progress import Progress
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from scenewright import ScenewrightError
from scenewright.training import trainer
from scenewright.training.recipe import OptimizerConfig, StageConfig
from scenewright.training.trainer import LossOutput, Trainer, TrainingBudget

STAGE = StageConfig(steps=1, time_budget_weight=1, micro_batch_size=1, optimizer=OptimizerConfig(learning_rate=0.01))


class ScalarRegressionTask:
    """One weight, which Adam moves from 0 towards the data by 0.01 a step."""

    def __init__(self, data=100.0):
        self.model, self.data = torch.nn.ParameterList([torch.zeros(())]), data

    def load_batch(self, data, rng):
        return data

    def compute_loss(self, batch, rng, progress):
        return LossOutput((self.model[0] - batch).abs(), {})

    def render_preview(self):
        return Image.new("L", (1, 1))


def train_weight(directory, task, steps, validation_data=None):
    Trainer(directory, 0, Progress(disable=True)).run_stage(
        "climb", task, STAGE, TrainingBudget(steps), validation_data
    )
    return task.model[0].item()


def test_best_validation_weights_are_restored_also_after_a_restart(tmp_path):
    assert train_weight(tmp_path, ScalarRegressionTask(), 200, validation_data=1.1) == pytest.approx(1, abs=1e-3)
    assert train_weight(tmp_path, ScalarRegressionTask(), 200, validation_data=1.1) == pytest.approx(1, abs=1e-3)
    events = EventAccumulator(str(tmp_path / "tensorboard/climb")).Reload()
    assert events.Tags()["scalars"] == ["climb/loss", "climb/waiting", "climb/samples_per_second", "climb/held_out"]
    assert [point.value for point in events.Scalars("climb/held_out")] == pytest.approx([0.6, 0.1, 0.4, 0.9], abs=1e-3)


def test_a_full_disk_leaves_the_last_checkpoint_and_no_line_is_logged_twice(tmp_path, monkeypatch):
    write, writes = Path.write_bytes, []

    def write_until_full(path, content):
        writes.append(path)
        if len(writes) == 50:
            write(path, content[:100])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(Path, "write_bytes", write_until_full)
    with pytest.raises(ScenewrightError, match=r"climb\.pt: no space left"):
        train_weight(tmp_path, ScalarRegressionTask(), 60)
    assert torch.load(tmp_path / "checkpoints/climb.pt")["step"] == 49
    assert train_weight(tmp_path, ScalarRegressionTask(), 60) == pytest.approx(0.6, abs=1e-3)
    assert [json.loads(line)["step"] for line in (tmp_path / "log.jsonl").read_text().splitlines()] == [50, 60]


def test_nan_loss_keeps_the_last_finite_checkpoint(tmp_path):
    class NanLossTask(ScalarRegressionTask):
        def compute_loss(self, batch, rng, progress):
            return LossOutput(self.model[0] * float("nan"), {})

    train_weight(tmp_path, ScalarRegressionTask(), 5)
    with pytest.raises(ScenewrightError, match="diverged at step 5"):
        train_weight(tmp_path, NanLossTask(), 10)
    assert train_weight(tmp_path, ScalarRegressionTask(), 10) == pytest.approx(0.1, abs=1e-3)
