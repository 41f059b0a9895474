import numpy as np

from scenewright.data.transforms import sample_crop_corner
from scenewright.scene.layers import SegmentationMaps


def test_instance_crops_are_grid_aligned_and_oversample_small_instances():
    layers, rng = SegmentationMaps.blank(512, 256), np.random.default_rng(0)
    layers.instances[16:64, 16:64], layers.instances[64:224, 320:480] = 1, 2
    corners = np.array([sample_crop_corner(layers, 64, 16, True, rng) for _ in range(500)])
    assert not (corners % 16).any()
    assert all(layers.instances[top : top + 64, left : left + 64].any() for top, left in corners)
    assert 0.25 < (corners[:, 1] < 128).mean() < 0.5  # it has 8% of the two instances' area
