import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from safetensors.torch import save_file

import scenewright
from scenewright.data.folder import Folder
from scenewright.data.subsets import remap_dataset_classes
from scenewright.training.token_cache import TokenDataset, compute_balanced_probabilities
from scenewright.training.tokenization import OnlineTokenDataset, TokenBatch


@given(arrays(np.int16, (5, 2, 3), elements=st.integers(-1, 3)))
def test_probabilities_are_those_of_a_uniform_class_and_then_a_uniform_pixel(class_maps):
    per_class = [(class_maps == label).sum((1, 2)) / (class_maps == label).sum() for label in np.unique(class_maps)]
    assert compute_balanced_probabilities(class_maps) == pytest.approx(np.mean(per_class, 0))


@pytest.mark.parametrize(("balance_classes", "expected_fraction"), [(False, 0.05), (True, 0.5)])
def test_cached_samples_of_a_rare_class_are_oversampled(tmp_path, balance_classes, expected_fraction):
    paths = [tmp_path / "common.safetensors", tmp_path / "rare.safetensors"]
    for label, (path, row_count) in enumerate(zip(paths, (95, 5), strict=True)):
        fields = {f"2x2/{field}": torch.full((row_count, 2, 8, 8, 4), label) for field in TokenBatch._fields}
        save_file(fields, path, {"cut_captions": "0", "seconds": "0"})
    batch = TokenDataset(paths).sample_batch(1000, np.random.default_rng(0), balance_classes=balance_classes)
    assert torch.equal(batch.image, batch.maps)
    assert batch.image.float().mean().item() == pytest.approx(expected_fraction, abs=0.04)


@pytest.mark.parametrize(("balance_classes", "expected_fraction"), [(False, 0.1), (True, 0.5)])
def test_online_samples_of_a_rare_class_are_oversampled(tmp_path, balance_classes, expected_fraction):
    """One image of ten is white and shows snow. It is among the 24 candidates of a sample 92% of the time."""
    (tmp_path / "images").mkdir(), (tmp_path / "masks").mkdir()
    (tmp_path / "classes.txt").write_text("grass\nsnow\n")
    for index in range(10):
        Image.new("RGB", (32, 32), "black" if index else "white").save(tmp_path / f"images/{index}.png")
        Image.new("L", (32, 32), int(index == 0)).save(tmp_path / f"masks/{index}.png")
    components = scenewright.load("landscape").components
    dataset = OnlineTokenDataset(remap_dataset_classes(Folder(tmp_path), components.classes), components)
    batch = dataset.sample_batch(100, np.random.default_rng(0), balance_classes=balance_classes)
    assert (batch.images[:, 0, 0, 0] > 127).float().mean().item() == pytest.approx(expected_fraction, abs=0.15)
