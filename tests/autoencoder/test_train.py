import json
import string
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

import scenewright
from scenewright import ScenewrightError, ScenewrightWarning
from scenewright.autoencoder import ablation
from scenewright.autoencoder.components import AutoencoderComponents
from scenewright.autoencoder.presets import AUTO_ENCODER_PRESETS
from scenewright.autoencoder.shapes_dataset import SHAPE_NAMES, ShapesDataset, shape_pairs
from scenewright.autoencoder.task import AutoencoderTask, CenterCropDataset
from scenewright.data.pairs import PairedDataset
from scenewright.networks.preprocessing import images_to_tensor
from scenewright.training import trainer
from scenewright.training.pipeline import train
from scenewright.training.presets import find_recipe


def build_small_recipe(name, **overrides):
    recipe = AUTO_ENCODER_PRESETS[name].limit_width(8)
    stage = recipe.stage.model_copy(update={"micro_batch_size": 4})
    return recipe.model_copy(update={"architecture": recipe.architecture.model_copy(update=overrides), "stage": stage})


@pytest.mark.parametrize("latent", [54, 1024])
@pytest.mark.parametrize("paired", [False, True])
def test_paper_presets_match_the_published_sizes(latent, paired):
    recipe = find_recipe(f"homemade-{latent}" + "-paired" * paired)
    components = AutoencoderComponents.from_config(recipe.architecture, SHAPE_NAMES)
    image = torch.zeros(1, 3, recipe.architecture.size, recipe.architecture.size)
    code, text = components.network.encode(image), components.embed_texts(["star"])
    assert (code.shape, text.shape, components.network.decode(code, text).shape) == ((1, latent), (1, 4), image.shape)
    assert round(sum(weight.numel() for weight in components.network.parameters()) / 1e6) == 10
    assert (recipe.stage.paired, recipe.stage.l1_weight) == (paired, 0)


def test_half_of_a_paired_batch_is_conditioned_on_the_partner_caption():
    recipe, pairs = build_small_recipe("homemade-1024-paired"), shape_pairs(1, side=64)
    components, recorded = AutoencoderComponents.from_config(recipe.architecture, SHAPE_NAMES), {}
    task = AutoencoderTask(components, recipe.stage, CenterCropDataset(64, pairs, pairs.paired_data))
    first, second = pairs[0], pairs.paired_data[0]
    components.network.encoder.register_forward_pre_hook(lambda _, inputs: recorded.update(input=inputs[0]))
    components.network.decode = lambda latent, text: recorded.update(text=text) or torch.zeros(4, 3, 64, 64)
    rng = np.random.default_rng(0)
    loss = task.compute_loss(task.load_batch(task.data, rng), rng, 0).total
    device = torch.device("cpu")
    assert torch.equal(recorded["input"], images_to_tensor([first.image] * 2, device))
    assert torch.equal(recorded["text"], components.embed_texts([*first.captions * 2, *second.captions * 2]))
    torch.testing.assert_close(loss, images_to_tensor([first.image, second.image], device).square().mean())


@pytest.mark.parametrize("name", ["shapes", "swaps"])
def test_resume_is_bit_exact(name, tmp_path, monkeypatch):
    options, step = {"preset": build_small_recipe(name), "steps": 4}, trainer._StageTrainer.step
    train(shape_pairs(20), tmp_path / "uninterrupted", **options)

    def interrupt_step(self, step_index, *arguments):
        if step_index == 2:
            raise KeyboardInterrupt
        return step(self, step_index, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
        patch.setattr(trainer._StageTrainer, "step", interrupt_step)
        train(shape_pairs(20), tmp_path / "resumed", **options)
    train(shape_pairs(20), tmp_path / "resumed", **options)
    assert (
        len({(tmp_path / run / "auto-encoder.safetensors").read_bytes() for run in ("uninterrupted", "resumed")}) == 1
    )


def test_train_and_fine_tune_on_a_pairs_directory(run_cli):
    assert run_cli("data", "shapes", "-o", "data", "-n", 18, "--size", 64)[0] == 0
    assert run_cli("train", "data", "-o", "new", "--steps", 2)[:2] == (0, ["new"])
    assert run_cli("train", "data", "-o", "more", "--steps", 1, "--from", "new")[:2] == (0, ["more"])
    assert [record.stage for record in scenewright.load("more").history] == ["paired", "paired"]
    metrics = json.loads(run_cli("evaluate", "data", "--model", "more", "--json")[1][0])["measures"]
    assert (metrics["random"]["value"], metrics["random"]["size"]) == (0, 2)  # the validation set; still untrained


def test_incompatible_training_options_raise(storybook_dataset, tmp_path):
    for options, message in (
        ({"start_from": "shapes"}, "cannot gain words"),
        ({"start_from": "shapes", "preset": "small"}, "another kind of model"),
        ({"start_from": "storybook", "preset": "shapes"}, "another kind of model"),
        ({"preset": "shapes", "stages": ["image"]}, "in one stage"),
    ):
        with pytest.raises(ScenewrightError, match=message):
            train(PairedDataset(storybook_dataset, storybook_dataset), tmp_path / "rejected", **options)
    with pytest.warns(ScenewrightWarning, match="training is plain"):
        train(ShapesDataset(9), tmp_path / "plain", preset=build_small_recipe("shapes"), steps=1)


def test_free_form_captions_are_encoded_with_bert(storybook_dataset, tmp_path, run_cli):
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *string.ascii_lowercase, *(f"##{x}" for x in string.ascii_lowercase)]
    transformers.BertTokenizer(vocab={piece: n for n, piece in enumerate(pieces)}).save_pretrained(tmp_path / "bert")
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    bert = transformers.BertModel(transformers.BertConfig(vocab_size=len(pieces), **sizes)).eval()
    bert.save_pretrained(tmp_path / "bert")
    train(
        storybook_dataset,
        tmp_path / "model",
        preset=build_small_recipe("captions", text_encoder=str(tmp_path / "bert")),
        steps=4,
    )
    model = scenewright.load(tmp_path / "model", "cpu")
    mean = bert(torch.tensor([[2, 4, 5, 3]])).last_hidden_state[0].mean(0)
    torch.testing.assert_close(torch.from_numpy(model.components.text_encoder.encode("A b")), mean / mean.norm())
    assert model.generate("never seen", seed=0).image != model.generate("quixotic", seed=0).image
    with pytest.warns(ScenewrightWarning, match="was cut"):
        model.generate("a " * 200)


def test_train_and_evaluate_on_swaps(run_cli, art):
    Path("recipe.json").write_text(build_small_recipe("swaps").model_dump_json())
    options = ("--preset", "recipe.json", "--steps", 1, "-n", 60, "--art", art)
    assert run_cli("train", "swaps", "-o", "model", *options)[0] == 0
    assert "expect blobs or noise" in run_cli("generate", "dog", "--model", "model")[2][0]
    stdout = run_cli("evaluate", "swaps", "--model", "model", "-n", 6, "--art", art, "--json")[1]
    metrics = json.loads(stdout[0])["measures"]
    assert sum(metrics[key]["size"] for key in ("swap", "swap_beside") if key in metrics) == 6


def test_ablate_compares_plain_and_paired_training(run_cli, monkeypatch):
    for name in ablation.PRESETS:
        monkeypatch.setitem(AUTO_ENCODER_PRESETS, name, build_small_recipe(name))
    monkeypatch.setattr(ablation, "shape_pairs", lambda seed: shape_pairs(18, seed))
    code, stdout, _ = run_cli("ablate", "shapes", "-o", "ablation", "--steps", 1, "-n", 9)
    assert (code, stdout[0].split()) == (0, ["Measure", *ablation.PRESETS, "shapes"])
    assert next(line for line in stdout if "random latent" in line).split()[-2:] == ["0.0%", "100.0%"]
    assert Image.open("ablation/grid.png").width > 1000
    assert run_cli("ablate", "shapes", "-o", "ablation", "--steps", 1, "-n", 9)[:2] == (0, stdout)
