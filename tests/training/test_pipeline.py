import json
import shutil
from functools import partial

import numpy as np
import pytest
import torch
from accelerate.state import AcceleratorState
from filelock import FileLock
from safetensors.torch import load_file

import scenewright
from scenewright import ScenewrightError
from scenewright.data.folder import Folder
from scenewright.data.subsets import Subset
from scenewright.training import pipeline, trainer
from scenewright.training.make_a_scene import StageScheduler
from scenewright.training.presets import PRESETS
from scenewright.training.tasks.scene_tokenizer import SceneTokenizerTask
from scenewright.training.token_cache import TokenDataset

pytestmark = pytest.mark.filterwarnings("ignore::scenewright.ScenewrightWarning")

STAGES = ["scene", "image", "transformer", "guidance", "director", "extract", "decoder", "enlarge", "polish"]
TINY_STAGES = [stage for stage in STAGES if stage not in ("director", "decoder", "enlarge")]
_ARCHITECTURE = PRESETS["tiny"].architecture
_EXTRA_FIELDS = {
    "layout_model": _ARCHITECTURE.transformer,
    "spatial_conditioning": _ARCHITECTURE.spatial_conditioning.model_copy(update={"decoder_box_width": 4}),
}
ALL_STAGES_RECIPE = PRESETS["tiny"].with_architecture(_ARCHITECTURE.model_copy(update=_EXTRA_FIELDS))


def read_log(directory):
    return [json.loads(line) for line in (directory / "training/log.jsonl").read_text().splitlines()]


def read_weights(directory):
    return {file.name: file.read_bytes() for file in directory.glob("*.safetensors")}


def test_the_command_runs_every_stage(tiny_model_directory):
    """Except `enlarge`: the dataset's images are no larger than the model's."""
    assert [record["stage"] for record in read_log(tiny_model_directory)] == TINY_STAGES
    assert {file.stem for file in (tiny_model_directory / "training/samples").iterdir()} == set(TINY_STAGES)
    assert scenewright.load(tiny_model_directory).get_info()["largest_side"] == 256
    assert "Fluent Emoji" in (tiny_model_directory / "README.md").read_text()
    assert scenewright.load(tiny_model_directory).generate("", seed=0).image.size == (256, 256)


def test_resume_from_each_stage_is_bit_exact(storybook_dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer._StageTrainer, "save_preview", lambda *_: None)
    pipeline.train(storybook_dataset, tmp_path / "uninterrupted", preset=ALL_STAGES_RECIPE, steps=4)

    step, stopped = trainer._StageTrainer.step, []

    def stop_once(self, step_index, *rest):
        if step_index in (0, 2) and (self.name, step_index) not in stopped:  # before its first checkpoint, and after
            stopped.append((self.name, step_index))
            raise KeyboardInterrupt
        return step(self, step_index, *rest)

    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(trainer._StageTrainer, "step", stop_once)
    train = partial(pipeline.train, storybook_dataset, tmp_path / "resumed", preset=ALL_STAGES_RECIPE, steps=4)
    for _ in 2 * STAGES:
        with pytest.raises(KeyboardInterrupt):
            train()
    with pytest.raises(ScenewrightError, match="other seed"):
        train(seed=1)
    train()
    assert stopped == [(stage, step_index) for stage in STAGES for step_index in (0, 2)]
    assert len(read_weights(tmp_path / "resumed")) == 7
    assert read_weights(tmp_path / "resumed") == read_weights(tmp_path / "uninterrupted")


def test_scaled_down_paper_recipe_trains_and_generates(storybook_dataset, paper_recipe, tmp_path):
    """VQGAN backbones, learned codebooks, GPT-3 blocks, Adam, all 159 channels, and every loss."""
    directory = pipeline.train(storybook_dataset, tmp_path / "model", preset=paper_recipe)
    image = read_log(directory)[1]
    assert all(image[loss] != 0 for loss in ("pixel", "codebook", "perceptual", "face", "objects", "adversarial"))
    model = scenewright.load(directory)
    assert len(model.get_info()["classes"]) == 133
    assert model.generate("", seed=0).image.size == (128, 128)


def test_scheduler_divides_the_remaining_time_by_weight():
    class FakeTrainer:
        def run_stage(self, name, task, stage, budget, validation):
            return 1, budget.seconds

    weights = {"a": 1, "b": 1, "c": 3}
    stages = {
        name: PRESETS["tiny"].scene.model_copy(update={"time_budget_weight": weight})
        for name, weight in weights.items()
    }
    run = StageScheduler(FakeTrainer(), stages, minutes=10, steps=None)
    run.run_stage("a", None)
    run.elapsed_seconds += 80  # tokenization
    run.run_stage("b", None)
    run.run_stage("c", None)
    assert [seconds for _, seconds in run.totals.values()] == [120, 100, 300]


def test_fine_tuning_needs_no_checkpoint_and_keeps_the_tokens(tiny_model_directory, tmp_path):
    shutil.copytree(tiny_model_directory, tmp_path / "start", ignore=shutil.ignore_patterns("training"))
    data = Folder(tiny_model_directory.parent / "data")
    tuned = pipeline.train(data, tmp_path / "tuned", preset="tiny", minutes=0.01, start_from=tmp_path / "start")
    assert {record["stage"] for record in read_log(tuned)} == set(TINY_STAGES[2:])
    assert (
        read_weights(tuned)["scene_tokenizer.safetensors"]
        == read_weights(tiny_model_directory)["scene_tokenizer.safetensors"]
    )
    assert (
        read_weights(tuned)["transformer.safetensors"] != read_weights(tiny_model_directory)["transformer.safetensors"]
    )
    before, after = (
        load_file(directory / "image_tokenizer.safetensors") for directory in (tiny_model_directory, tuned)
    )
    assert all(before[key].equal(after[key]) for key in before if key.startswith("encoder"))


def test_a_model_can_be_trained_a_few_stages_at_a_time(storybook_dataset, tmp_path):
    first = pipeline.train(
        storybook_dataset, tmp_path / "a", preset=ALL_STAGES_RECIPE, steps=1, stages=["image", "director"]
    )
    with pytest.raises(ScenewrightError, match="train the stages scene, transformer, extract, decoder, enlarge"):
        scenewright.load(first)
    second = pipeline.train(
        storybook_dataset, tmp_path / "b", preset=ALL_STAGES_RECIPE, steps=1, start_from=first, seed=3
    )
    history = scenewright.load(second).components.config.history
    assert [(record.stage, record.seed) for record in history[:4]] == [
        ("image", 0),
        ("director", 0),
        ("scene", 3),
        ("transformer", 3),
    ]
    for stages, message in ((["image"], "the transformer stage must run too"), (["colour"], "stages of this run are")):
        with pytest.raises(ScenewrightError, match=message):
            pipeline.train(
                storybook_dataset, tmp_path / "c", preset=ALL_STAGES_RECIPE, start_from=second, stages=stages
            )


def test_the_scene_tokenizer_does_not_collapse_at_the_start(storybook_dataset, tmp_path):
    small = PRESETS["small"]
    recipe = small.model_copy(update={"scene": small.scene.model_copy(update={"micro_batch_size": 4}), "enlarge": None})
    directory = pipeline.train(storybook_dataset, tmp_path, preset=recipe, steps=60, stages=["scene"], held_out=0)
    assert read_log(directory)[-1]["codes"] > 5


def test_a_loss_that_is_not_finite_stops_the_run_and_saves_nothing(storybook_dataset, tmp_path, monkeypatch):
    compute_loss = SceneTokenizerTask.compute_loss
    monkeypatch.setattr(
        SceneTokenizerTask,
        "compute_loss",
        lambda *arguments: trainer.LossOutput(compute_loss(*arguments).total * float("nan"), {}),
    )
    with pytest.raises(ScenewrightError, match="scene stage diverged at step 0"):
        pipeline.train(storybook_dataset, tmp_path, preset="tiny")
    assert not list(tmp_path.rglob("*.pt"))


def test_existing_files_are_not_overwritten(storybook_dataset, tiny_model_directory, tmp_path):
    with pytest.raises(ScenewrightError, match="finished model"):
        pipeline.train(storybook_dataset, tiny_model_directory, preset="tiny")
    (tmp_path / "training").mkdir()
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(ScenewrightError, match="other files"):
        pipeline.train(storybook_dataset, tmp_path, preset="tiny")


def test_large_photos_are_augmented_and_train_an_upsampler(storybook_dataset, tmp_path):
    class Photos(Subset):
        def __getitem__(self, index):
            return super().__getitem__(index).resize_and_center_crop(500, 420)

        def get_metadata(self, index):
            return self[index].get_metadata()

    recipe = PRESETS["tiny"].model_copy(update={"augmented_sample_count": 12})
    directory = pipeline.train(Photos(storybook_dataset, 4, int), tmp_path, preset=recipe, steps=1)
    cache = TokenDataset(sorted(directory.glob("training/tokens/*")))
    assert len(cache.sample_batch(200, np.random.default_rng(0)).image.unique(dim=0)) == len(cache) == 12
    assert scenewright.load(directory).get_info()["largest_side"] == 512


def test_two_runs_cannot_share_a_directory(storybook_dataset, tmp_path):
    with FileLock(tmp_path / "training/lock"), pytest.raises(ScenewrightError, match="another run"):
        pipeline.train(storybook_dataset, tmp_path, preset="tiny")


def test_training_runs_in_bfloat16(storybook_dataset, tmp_path, monkeypatch):
    """Also on hardware where float32 would be selected."""
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    monkeypatch.setattr(AcceleratorState, "_shared_state", {})  # accelerate keeps one precision for a process
    directory = pipeline.train(storybook_dataset, tmp_path, preset=ALL_STAGES_RECIPE, steps=2)
    assert [record["stage"] for record in read_log(directory) if record["loss"] > 0] == STAGES
