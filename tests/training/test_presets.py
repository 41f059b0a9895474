from collections import Counter

import pytest
import torch

from scenewright import ScenewrightError
from scenewright.models.make_a_scene.components import MakeASceneComponents
from scenewright.models.make_a_scene.pipeline import MakeAScenePipeline
from scenewright.networks.config import MakeASceneConfig
from scenewright.text.bpe import BpeTokenizer
from scenewright.training.optimizers import orthogonalize
from scenewright.training.presets import PRESETS, find_recipe


@pytest.mark.parametrize("image_size", [256, 512])
def test_the_paper_presets_have_the_papers_size(coco, image_size):
    recipe = PRESETS[f"paper-{image_size}"]
    config = MakeASceneConfig(
        architecture=recipe.architecture, text_vocab_size=recipe.text_vocab_size, labels=range(133), thing_labels=()
    )
    with torch.device("meta"):
        components = MakeASceneComponents.from_config(config, coco, BpeTokenizer.train(Counter(), 10))
        assert components.image_tokenizer.encoder(torch.empty(1, 3, image_size, image_size)).shape[1:3] == (32, 32)
        assert components.scene_tokenizer.encoder(torch.empty(1, 159, 256, 256)).shape[1:3] == (16, 16)
    size = MakeAScenePipeline(components, "paper").get_info()["transformer"]
    assert size.pop("parameters") == pytest.approx(4e9, rel=0.05)
    tokens = {"text_tokens": 256, "scene_tokens": 256, "image_tokens": 1024, "image_vocab": 8192}
    assert size == {"layers": 48, "width": 2560, "heads": 48, **tokens}
    assert components.scene_tokenizer.quantiser.codebook.num_embeddings == 1024


@pytest.mark.parametrize(("name", "image"), [("paper-256", (800_000, 192)), ("paper-512", (940_000, 128))])
def test_the_paper_presets_follow_appendix_a(name, image):
    recipe = PRESETS[name]
    stages = [
        (stage.steps, stage.micro_batch_size * stage.micro_batches_per_step) for stage in recipe.get_stages().values()
    ]
    assert stages == [(600_000, 48), image, (140_000, 1024), (30_000, 1024)]
    adam = recipe.transformer.optimizer
    assert [adam.learning_rate * adam.get_lr_multiplier(step / 140_000) for step in (39_999, 40_001)] == pytest.approx(
        [4.5e-4, 1.5e-4]
    )
    assert (recipe.transformer.text_dropout_prob, recipe.guidance.text_dropout_prob) == (0, 0.2)
    assert (recipe.image.objects is not None) == (name == "paper-512")


@pytest.mark.parametrize("name", PRESETS)
def test_preset_round_trips_through_a_recipe_file(tmp_path, name):
    (tmp_path / "recipe.json").write_text(PRESETS[name].model_dump_json())
    assert find_recipe(str(tmp_path / "recipe.json")) == PRESETS[name]


def test_an_unknown_preset_lists_the_known_ones():
    with pytest.raises(
        ScenewrightError, match="tiny, small, illustration, landscape, storybook, storybook-gpu, character, base"
    ):
        find_recipe("huge")


@pytest.mark.parametrize("shape", [(32, 96), (96, 32)])
def test_orthogonalize_approximates_the_polar_factor(shape):
    matrix = torch.randn(shape) * 1e-3
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    assert torch.linalg.matrix_norm(orthogonalize(matrix) - left @ right, 2) < 0.35
