from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from scenewright.data.mask_snapping import snap_mask
from scenewright.data.transforms import sample_crop_corner, sample_index_by_class
from scenewright.scene.layers import SegmentationMaps


@pytest.mark.parametrize("offset", [-6, -3, 0, 4, 6])
def test_a_displaced_boundary_moves_to_the_images_edge(offset):
    rng, (y, x) = np.random.default_rng(abs(offset)), np.indices((96, 112))
    ridge = 48 + 10 * np.sin(x / 14)
    expected, displaced = (np.where(y > ridge + shift, 7, 2).astype(np.int16) for shift in (0, offset))
    pixels = np.where(expected[..., None] == 7, [60, 90, 50], [150, 190, 230]) + rng.integers(-10, 10, (96, 112, 3))
    is_wrong = snap_mask(displaced, Image.fromarray(pixels.astype(np.uint8))) != expected
    assert not is_wrong[np.abs(y - ridge) > 2].any()


def test_a_straight_boundary_without_an_edge_stays():
    labels = np.broadcast_to(np.arange(64) >= 32, (48, 64)).astype(np.int16)
    assert np.array_equal(snap_mask(labels, Image.new("RGB", (64, 48), "gray")), labels)


def test_sampling_by_class_favors_a_rare_class():
    class SkyWithFlowers:
        def __len__(self):
            return 100

        def get_metadata(self, index):
            return SimpleNamespace(labels={0, 1} if index < 5 else {0})

    draws = [sample_index_by_class(SkyWithFlowers(), np.random.default_rng(seed)) for seed in range(400)]
    assert all(index < 5 for index, label in draws if label == 1)
    # One of 24 candidates has the class with a probability of 1 - 0.95 ** 24, and it is then one of two.
    assert Counter(label for _, label in draws)[1] / 400 == pytest.approx(0.71 / 2, abs=0.07)


@pytest.mark.parametrize("seed", range(10))
def test_a_crop_contains_the_requested_class(seed):
    rng, layers = np.random.default_rng(seed), SegmentationMaps.blank(320, 224)
    row, column = 16 * rng.integers([14, 20])
    layers.labels[row : row + 16, column : column + 16] = 3
    top, left = sample_crop_corner(layers, 80, 16, True, rng, label=3)
    assert (layers.labels[top : top + 80, left : left + 80] == 3).sum() == 256
