"""Times Scenewright and its baselines on this machine, and prints a Markdown table for each benchmark."""

import argparse
import os
import platform
from importlib import import_module
from importlib.metadata import version

# Name -> module, in run order. Subprocess benchmarks come first, because a child inherits its parent's peak RSS.
MODULES = {
    "commands": "processes",
    "features": "latency",
    "default": "engines",
    "photos": "engines",
    "large": "engines",
    "studio": "browser",
    "abilities": "quality",
    "cast": "cast",
    "landscape": "landscape",
    "tokenizer": "training",
    "transformer": "training",
}
DEFAULT_NAMES = ("commands", "features", "default", "photos", "large", "studio")

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument(
    "names", nargs="*", help=f"any of {', '.join(MODULES)}, or all; by default {', '.join(DEFAULT_NAMES)}"
)
names = parser.parse_args().names or DEFAULT_NAMES
if unknown := set(names) - {*MODULES, "all"}:
    parser.error(f"no benchmark {', '.join(sorted(unknown))}")

libraries = ", ".join(f"{name} {version(name)}" for name in ("torch", "onnxruntime", "transformers"))
print(f"{os.cpu_count()} {platform.machine()} cores, {libraries}")
for name, module in MODULES.items():
    if name in names or "all" in names:
        benchmark = getattr(import_module(f"benchmarks.{module}"), f"benchmark_{name}")
        print(f"\n| {benchmark.__doc__} | |\n|---|---|")
        for label, result in benchmark():
            print(f"| {label} | {result} |", flush=True)
