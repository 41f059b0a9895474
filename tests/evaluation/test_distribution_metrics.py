import numpy as np
import pytest
import torch
from torch_fidelity.metric_fid import fid_features_to_statistics, fid_statistics_to_metric
from torch_fidelity.metric_kid import kernel_poly, mmd2

from scenewright.evaluation.distribution_metrics import compute_frechet_distance, compute_kernel_distance


def sample_features(count, width):
    rng = np.random.default_rng(count)
    return rng.normal(size=(count, width)) @ rng.normal(size=(width, width)), 0.3 + rng.normal(size=(count, width))


@pytest.mark.parametrize(("count", "width"), [(300, 24), (10, 64)])
def test_frechet_distance_matches_torch_fidelity_also_for_ten_images(count, width):
    a, b = sample_features(count, width)
    statistics = [fid_features_to_statistics(torch.from_numpy(x)) for x in (a, b)]
    [expected] = fid_statistics_to_metric(*statistics, verbose=False).values()
    assert compute_frechet_distance(a, b) == pytest.approx(expected, rel=1e-5)


def test_frechet_distance_of_a_translation_is_its_squared_norm():
    a = sample_features(50, 8)[0]
    assert compute_frechet_distance(a, a) == pytest.approx(0, abs=1e-9)
    assert compute_frechet_distance(a, a + 2) == pytest.approx(8 * 4)


def test_kernel_distance_matches_torch_fidelity():
    a, b = sample_features(80, 16)
    assert compute_kernel_distance(a, b) == pytest.approx(mmd2(kernel_poly(a, a), kernel_poly(a, b), kernel_poly(b, b)))
