"""The decoder stage for print sizes."""

import numpy as np
import pytest
import torch
from PIL import Image

from scenewright.data.subsets import Subset
from scenewright.errors import ScenewrightError
from scenewright.models.make_a_scene.components import MakeASceneComponents
from scenewright.training import losses, pipeline

pytestmark = pytest.mark.filterwarnings("ignore::scenewright.ScenewrightWarning")


def test_edge_loss_ignores_an_offset_and_penalizes_blur():
    step, ramp = (torch.tensor(row).expand(1, 3, 2, 4) for row in ([0.0, 0, 1, 1], [0, 0.25, 0.75, 1]))
    assert losses.edge_loss(step + 0.5, step) == 0
    assert losses.edge_loss(ramp, step).item() == pytest.approx((0.25 + 0.5 + 0.25) / 3)


def test_refine_stage_trains_only_the_refiner(storybook, storybook_dataset, tmp_path):
    options = {"preset": "storybook", "start_from": "storybook", "stages": ["refine"], "steps": 2, "held_out": 0}
    trained = MakeASceneComponents.load(pipeline.train(Subset(storybook_dataset, 2, int), tmp_path, **options))
    for name in ("image_tokenizer", "large_decoder", "refiner"):
        old, new = (model.networks[name].parameters() for model in (storybook.components, trained))
        assert all(map(torch.equal, old, new, strict=True)) == (name != "refiner")


def test_small_images_cannot_train_the_refiner(storybook_dataset, tmp_path):
    class SmallImages(Subset):
        def load_large_image(self, index, scale=2):
            return super().load_large_image(index, 2)

    with pytest.raises(ScenewrightError, match="enlarge, polish; name one"):
        pipeline.train(SmallImages(storybook_dataset, 2, int), tmp_path, start_from="storybook", stages=["refine"])


def test_print_size_shows_the_same_image_with_steeper_edges(storybook):
    small, large = (storybook.generate("a pig next to a house", seed=0, size=size).image for size in (512, 1024))
    resampled, decoded = (np.asarray(x, float) for x in (small.resize(large.size, Image.Resampling.LANCZOS), large))
    assert np.abs(decoded - resampled).mean() < 4
    slopes = [np.quantile(np.abs(np.diff(pixels, axis=1)), 0.998) for pixels in (resampled, decoded)]
    assert slopes[1] > 1.2 * slopes[0]
