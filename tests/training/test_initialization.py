"""The initial model of a fine-tuning run."""

import pytest
import torch

from scenewright.data.statistics import DatasetStatistics
from scenewright.data.storybook.world import Storybook
from scenewright.data.subsets import Subset
from scenewright.errors import ScenewrightError
from scenewright.training.initialization import initialize_from_pretrained, initialize_from_scratch
from scenewright.training.presets import PRESETS


def test_model_with_square_boxes_learns_a_few_new_kinds_but_not_a_whole_cast(art):
    tiny, data = PRESETS["tiny"], Storybook(200, art=art)
    spatial = tiny.architecture.spatial_conditioning.model_copy(update={"decoder_box_width": 8})
    fields = {"spatial_conditioning": spatial, "layout_model": tiny.architecture.transformer}
    recipe = tiny.with_architecture(tiny.architecture.model_copy(update=fields))

    def select_samples(count):
        subset = Subset(data, count, int)
        return subset, DatasetStatistics.from_dataset(subset, torch.device("cpu"))

    base = initialize_from_scratch(recipe, *select_samples(4)).components
    extended = initialize_from_pretrained(base, recipe, *select_samples(12)).components
    assert {*base.config.attribute_vocabulary["kind"]} < {*extended.config.attribute_vocabulary["kind"]}
    with pytest.raises(ScenewrightError, match="draws objects in squares"):
        initialize_from_pretrained(base, recipe, *select_samples(len(data)))
