"""Feature grids, against sampling them with SciPy."""

import numpy as np
import pytest
import torch
from scipy import ndimage

from scenewright import Scene
from scenewright.models.storybook.boxes.drawing_cells import (
    build_drawing_cells,
    collect_drawings,
    find_drawing,
    list_drawn_instances,
)
from scenewright.models.storybook.boxes.drawing_encoder import DrawingSampler
from scenewright.networks.config import FeatureGridConfig
from scenewright.scene.attributes import CanvasScene
from scenewright.scene.instance_geometry import InstanceGeometry

GRID = FeatureGridConfig(size=6, channels=3, samples=4)


def sample_features(config, sampler, instances):
    """Return [64, 64, C]: the features at every fourth pixel."""
    features = sampler(torch.from_numpy(build_drawing_cells(config, instances, (16, 16))))
    return features.transpose(1, 2).reshape(64, 64, -1).detach().numpy()


@pytest.mark.parametrize("facing", ["left", "right"])
def test_grid_is_stretched_over_its_box_and_mirrored(storybook, facing):
    config, sampler = storybook.config, DrawingSampler(storybook.config, GRID)
    instances = [
        InstanceGeometry(0, 30, 40, 40, 30, {"kind": "apple"}),  # a second grid in the atlas
        InstanceGeometry(0, 150, 200, 140, 60, {"kind": "zebra", "facing": facing}),
    ]
    grid = sampler.grids.weight[config.drawing_ids["zebra"]].view(6, 6, 3).detach().numpy()
    y, x = (np.indices((64, 64)) * 4 + 2 - np.array([170, 150])[:, None, None]) / np.array([66, 154])[:, None, None]
    x = -x if facing == "right" else x
    values = np.dstack(
        [ndimage.map_coordinates(grid[..., c], [5 * (y + 0.5), 5 * (x + 0.5)], order=1) for c in range(3)]
    )
    opacity = (np.maximum(abs(x), abs(y)) <= 0.5) / (1 + np.exp(-4 * values[..., 0]))
    expected = opacity[..., None] * np.dstack([np.ones((64, 64)), values[..., 1:]])
    assert sample_features(config, sampler, instances)[16:] == pytest.approx(expected[16:], abs=1e-4)


def test_opaque_instance_hides_the_one_behind_it(storybook):
    config, sampler = storybook.config, DrawingSampler(storybook.config, GRID)
    sampler.grids.weight.data.view(-1, 3)[:, 0] = 10
    back, front = (InstanceGeometry(0, 128, 192, side, side, {"kind": k}) for k, side in (("bus", 160), ("apple", 64)))
    both = sample_features(config, sampler, [back, front])
    assert both[34:46, 26:38] == pytest.approx(sample_features(config, sampler, [front])[34:46, 26:38], abs=1e-5)
    assert both[10:28] == pytest.approx(sample_features(config, sampler, [back])[10:28], abs=1e-5)


def test_collect_drawings_gives_aspect_ranges_by_frequency():
    attributes = {"kind": "dog", "pose": "sitting", "colour": "red"}
    instances = [
        InstanceGeometry(3, 0, 0, 10, 10, {}),
        *(InstanceGeometry(3, 0, 0, w, 10, attributes) for w in (20, 5, 8)),
    ]
    assert list(collect_drawings(instances).items()) == [("dog/sitting", (0.5, 0.8, 2)), ("#3", (1, 1, 1))]


def test_missing_drawing_falls_back_to_its_kind(storybook):
    assert find_drawing(storybook.config, 0, {"kind": "dog"}) == "dog/standing"
    assert find_drawing(storybook.config, 0, {"kind": "fox", "pose": "running", "mood": "sad"}) == "fox/running"
    assert find_drawing(storybook.config, 0, {"kind": "yak"}) is None


def test_long_box_is_filled_but_a_person_is_not_stretched_beyond_training(storybook):
    regions = [
        "grass",
        {"class": "dog", "box": [0, 0, 0.5, 0.25], "look": {"kind": "dog"}},
        {"king": [0.5, 0.5, 0.5, 0.5]},
    ]
    scene = Scene.from_spec({"size": "256", "regions": regions}, storybook.classes)
    dog, king = list_drawn_instances(storybook.config, CanvasScene(scene.layers, scene.looks))
    assert (dog.height, king.height, king.center_x) == (64, 128, 192)
    assert king.width < 80 < 110 < dog.width
