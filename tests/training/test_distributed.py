"""Compares a run in two real processes with a single-process run on the same batches."""

import json
import os
import signal
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

from scenewright.training.presets import PRESETS
from scenewright.training.recipe import Recipe

# The CLI in float32, with small shards and a checkpoint at every step. KILL_AT kills a rank during a save.
# Each rank records its process group's timeout, and the devices of the transformer that it builds before sharding.
PROGRAM = """
import json, os, pathlib, signal, torch
from scenewright.cli import main
from scenewright.training import checkpoints, make_a_scene, token_cache, trainer

torch.cpu._is_avx512_bf16_supported = lambda: False
trainer.CHECKPOINT_SECONDS, token_cache.SHARD_SIZE, trainer._StageTrainer.save_preview = 0, 8, lambda self: None
save = checkpoints.CheckpointManager.save

def save_or_kill(self, step, **metadata):
    if os.environ["KILL_AT"] == f"{self.distributed.rank} {self.path.name} {step}":
        os.kill(os.getpid(), signal.SIGKILL)
    save(self, step, **metadata)

def record_and_shard(source, distributed):
    backend = torch.distributed.group.WORLD._get_backend(distributed.device)
    record = [backend.options._timeout.total_seconds(), *{w.device.type for w in source.transformer.parameters()}]
    pathlib.Path(__file__).with_name(f"rank{distributed.rank}.json").write_text(json.dumps(record))
    return shard(source, distributed)

checkpoints.CheckpointManager.save = save_or_kill
shard, make_a_scene.shard_components = make_a_scene.shard_components, record_and_shard
main()
"""


def train(root, data, name, process_count, kill_at=""):
    launch = [
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        f"--nproc-per-node={process_count}",
    ]
    options = ["train", data, "-o", root / name, "--preset", root / "recipe.json", "--accumulate", "2", "--steps", "3"]
    command = [sys.executable, *launch * (process_count > 1), root / "program.py", *options]
    environment = os.environ | {"KILL_AT": kill_at, "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)


def build_sharded_base_recipe():
    """`base` with small networks and no pretrained ones: Muon, scene features and online tokenization, under FSDP."""
    fields, tiny = PRESETS["base"].model_dump(), PRESETS["tiny"].model_dump()
    architecture = fields["architecture"]
    architecture |= {key: tiny["architecture"][key] for key in ("scene_tokenizer", "image_tokenizer", "transformer")}
    architecture |= {"large_decoder": None, "segmenter": None, "features": tiny["architecture"]["features"]}
    fields |= {"scene": tiny["scene"], "image": tiny["image"], "decoder": None, "polish": None, "enlarge": None}
    for name in ("transformer", "guidance"):
        fields[name] |= {"batch": 2, "sharded": True, "tokenize_online": "always"}
    return Recipe.model_validate(fields)


@pytest.mark.parametrize("kind", ["replicated", "paper", "base"])
def test_two_processes_resumed_after_a_kill_match_one_process(tiny_model_directory, paper_recipe, tmp_path, kind):
    recipe = {"replicated": PRESETS["tiny"], "paper": paper_recipe, "base": build_sharded_base_recipe()}[kind]
    data = tiny_model_directory.parent / "data"
    (tmp_path / "recipe.json").write_text(recipe.model_dump_json())
    (tmp_path / "program.py").write_text(PROGRAM)
    assert (single := train(tmp_path, data, "one", 1)).returncode == 0, single.stderr
    if kind == "base":  # the two processes first resume from the unsharded checkpoint of one
        assert train(tmp_path, data, "two", 1, "0 transformer.pt 2").returncode == -signal.SIGKILL
    stage = "guidance" if kind == "base" else "transformer"
    assert "SIGKILL" in (killed := train(tmp_path, data, "two", 2, f"1 {stage}.pt 2")).stderr, killed.stderr
    saved = torch.load(tmp_path / f"two/training/checkpoints/{stage}.pt")
    assert ("shards" in saved) == (kind != "replicated")
    if kind != "replicated":
        records = [json.loads((tmp_path / f"rank{rank}.json").read_text()) for rank in range(2)]
        assert records == [[86_400, "cpu"], [86_400, "meta"]]
    assert (resumed := train(tmp_path, data, "two", 2)).returncode == 0, resumed.stderr
    assert resumed.stdout == f"{tmp_path / 'two'}\n"

    logs = [[*map(json.loads, (tmp_path / n / "training/log.jsonl").read_text().splitlines())] for n in ("one", "two")]
    assert [line["held_out"] for line in logs[1]] == pytest.approx([line["held_out"] for line in logs[0]], rel=1e-3)
    for file in (tmp_path / "one").glob("*.safetensors"):
        torch.testing.assert_close(load_file(tmp_path / "two" / file.name), load_file(file), rtol=2e-3, atol=1e-4)
