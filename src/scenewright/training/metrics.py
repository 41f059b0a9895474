"""Logs a stage's metrics to `log.jsonl` and TensorBoard."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from torch.utils.tensorboard import SummaryWriter

from scenewright.io.file_io import wrap_write_errors, write_bytes

LOG_FILE = "log.jsonl"


class MetricsLogger:
    def __init__(self, directory: Path, stage: str, writer: SummaryWriter) -> None:
        self._path, self._stage, self._writer = directory / LOG_FILE, stage, writer

    def log_metrics(self, step: int, seconds: float, metrics: Mapping[str, float]) -> None:
        record = {"stage": self._stage, "step": step, "seconds": round(seconds)}
        with wrap_write_errors(self._path), self._path.open("a", encoding="utf-8") as log:
            log.write(json.dumps(record | {key: round(value, 5) for key, value in metrics.items()}) + "\n")
            for key, value in metrics.items():
                self._writer.add_scalar(f"{self._stage}/{key}", value, step)
            self._writer.flush()


@contextmanager
def open_metrics_logger(directory: Path, stage: str, step: int) -> Iterator[MetricsLogger]:
    """Open the log of a stage that resumes at `step`, dropping the later records of an interrupted run."""
    if (log := directory / LOG_FILE).exists():
        lines = [line for line in log.read_text("utf-8", "replace").splitlines(keepends=True) if line.endswith("}\n")]
        records = zip(lines, map(json.loads, lines), strict=True)
        write_bytes(log, "".join(line for line, r in records if r["stage"] != stage or r["step"] <= step).encode())
    path = directory / "tensorboard" / stage
    with wrap_write_errors(path), SummaryWriter(path, purge_step=step + 1) as writer:
        yield MetricsLogger(directory, stage, writer)
