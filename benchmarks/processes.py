"""Times whole commands, from start to exit. Unix only."""

import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

EXECUTABLE = Path(sys.executable).with_name("scenewright")
SCENE = Path(__file__).parents[1] / "examples/beach.yaml"
ROUNDS = 5
RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def measure_command(command: list[str | Path], cache: str | None = None) -> tuple[float, float]:
    """Return the wall time in seconds and the peak RSS in megabytes."""
    start_time, streams = time.perf_counter(), {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(command, env=os.environ | ({"XDG_CACHE_HOME": cache} if cache else {}), **streams)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, command)
    return time.perf_counter() - start_time, usage.ru_maxrss * RSS_UNIT / 1e6


@contextmanager
def serve_studio() -> Iterator[str]:
    """Run the studio, and yield its URL."""
    with subprocess.Popen([EXECUTABLE, "studio", "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[1]
        finally:
            server.send_signal(signal.SIGINT)


def benchmark_commands() -> Iterator[tuple[str, str]]:
    """Whole process"""
    with tempfile.TemporaryDirectory() as directory:
        generate = [EXECUTABLE, "generate", "a cow and a house in a field", "--device", "cpu", "-o", directory]
        commands = {
            '`python -c "import torch"`': [sys.executable, "-c", "import torch"],
            "`generate`": generate,
            "`scene show`": [EXECUTABLE, "scene", "show", SCENE],
            "`--help`": [EXECUTABLE, "--help"],
        }
        results = {"`generate`, first run": [measure_command(generate, directory)]}
        for _ in range(ROUNDS):  # interleaved, so that load changes affect all commands equally
            for label, command in commands.items():
                results.setdefault(label, []).append(measure_command(command, directory))
        for count in ("10", "100", "1000"):
            results[f"`generate -n {count}`"] = [measure_command([*generate, "-n", count], directory)]
    for label, runs in results.items():
        seconds, megabytes = zip(*runs, strict=True)
        yield label, f"{statistics.median(seconds):.2f} s, {max(megabytes):.0f} MB"
