from collections import Counter
from contextlib import nullcontext

import numpy as np
import pytest
import torch

from scenewright.models.make_a_scene.components import MakeASceneComponents
from scenewright.networks.config import MakeASceneConfig
from scenewright.text.bpe import BpeTokenizer
from scenewright.training.presets import PRESETS
from scenewright.training.tasks.transformer import TransformerTask
from scenewright.training.tokenization import OnlineTokenDataset


@pytest.mark.parametrize(("preset", "inpainting_prob"), [("base", 0), ("base", 1), ("illustration", 1)])
def test_a_micro_batch_of_the_transformer_reads_nothing_from_the_device(
    storybook_dataset, coco, preset, inpainting_prob, monkeypatch
):
    """A tensor on the meta device has no values, so reading one, or a shape that depends on one, raises."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # the meta device has none
    recipe, tokenizer = PRESETS[preset], BpeTokenizer.train(Counter(), 10)
    things = [label for label, entry in enumerate(coco.entries) if entry.thing]
    config = MakeASceneConfig(
        architecture=recipe.architecture, text_vocab_size=1, labels=range(133), thing_labels=things
    )
    with torch.device("meta"):
        components = MakeASceneComponents.from_config(config, coco, tokenizer)
    stage = recipe.transformer.model_copy(update={"micro_batch_size": 2, "inpainting_prob": inpainting_prob})
    task = TransformerTask(components, stage, OnlineTokenDataset(storybook_dataset, components), storybook_dataset)
    rng = np.random.default_rng(0)
    task.compute_loss(task.load_batch(task.data, rng), rng, 0).total.backward()
    assert components.transformer.features.scene.out.weight.grad.is_meta
