import numpy as np
import pytest
import torch

from scenewright.models.make_a_scene.components import build_transformer
from scenewright.networks.config import MakeASceneConfig
from scenewright.sampling.sampler import SequenceSegment
from scenewright.text.base import PAD_TOKEN_ID
from scenewright.training.presets import PRESETS

GRID = (4, 6)
CFG_TEXT_TOKENS = np.array([[3, 1, 4, PAD_TOKEN_ID], [PAD_TOKEN_ID] * 4])


@pytest.fixture(scope="session", params=["llama", "gpt3"])
def network(request):
    """All weights are random, including those that are initialized to zero."""
    torch.manual_seed(0)
    fields = PRESETS["tiny"].architecture.model_dump() | {"grids": [GRID], "text_tokens": 4}
    fields["features"] = {"width": 8, "box_sizes": [2]} if request.param == "llama" else None
    fields["transformer"] |= {"style": request.param, "qk_norm": request.param == "llama"}
    config = MakeASceneConfig(architecture=fields, text_vocab_size=5, labels=(0, 1), thing_labels=(0,))
    network = build_transformer(config)
    network.requires_grad_(False)
    for weight in network.parameters():
        weight.add_(torch.randn_like(weight), alpha=0.2)
    return network.eval()


@pytest.fixture(scope="session")
def sequence(network):
    """The text, scene and image segments of a random sequence: 4, 6 and 24 tokens."""
    generator, rng, text = torch.Generator().manual_seed(0), np.random.default_rng(0), torch.from_numpy(CFG_TEXT_TOKENS)
    maps = torch.randint(-1, 2, (1, 16, 24, 4), generator=generator)
    known_tokens = torch.randint(-1, 5, (1, *GRID), generator=generator)
    boxes = torch.randint(2, (1, *GRID, 2, 2), generator=generator)
    return [
        SequenceSegment(network.build_text_conditioning(1), CFG_TEXT_TOKENS),
        SequenceSegment(network.build_scene_conditioning(GRID, maps, text), rng.integers(64, size=6)),
        SequenceSegment(network.build_image_conditioning(maps, boxes, known_tokens), rng.integers(64, size=24)),
    ]
