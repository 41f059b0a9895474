import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ImageChops

from scenewright import ScenewrightError, ScenewrightWarning
from scenewright.autoencoder.shape_classifier import classify_shape
from scenewright.autoencoder.shapes_dataset import SHAPE_NAMES, ShapesDataset, shape_pairs
from scenewright.data.export import export_dataset
from scenewright.data.loading import load_captioned_dataset
from scenewright.data.storybook.swap_pairs import SwapPairsDataset, build_swap_pairs, find_square


@given(st.integers(0, 999), st.integers(0, 2**63 - 1))
def test_pair_differs_only_in_shape(index, seed):
    pairs = shape_pairs(1000, seed)
    samples = pairs[index], pairs.paired_data[index]
    first, second = (classify_shape(sample.image) for sample in samples)
    assert first.name != second.name
    assert [(first.name,), (second.name,)] == [sample.captions for sample in samples]
    assert pairs.paired_data.get_metadata(index).captions == samples[1].captions
    for name in ("fill", "background", "center", "radius"):
        np.testing.assert_allclose(getattr(first, name), getattr(second, name), atol=0.006)


def test_dataset_covers_all_shapes_and_rotations():
    specs = [ShapesDataset().get_shape_spec(index) for index in range(900)]
    assert {spec.name for spec in specs} == set(SHAPE_NAMES)
    angles = [math.degrees(spec.rotation) % 120 for spec in specs if spec.name == "triangle"]
    assert np.histogram(angles, 6, (0, 120))[0].min() > 5


@pytest.fixture
def pairs_directory(tmp_path):
    export_dataset(shape_pairs(4), tmp_path, sketches=False)
    return tmp_path


@pytest.mark.parametrize(
    "table",
    [
        None,
        "\ufeffPartner;Picture\r\n" + "".join(f"images\\00000{n}b.PNG;{n}\r\n" for n in range(4)),  # Excel's format
    ],
)
def test_pairs_round_trip_through_a_directory(pairs_directory, table):
    if table:
        (pairs_directory / "pairs.csv").write_text(table, "utf-8", newline="")
    loaded, generated = load_captioned_dataset(pairs_directory, None, None), shape_pairs(4)
    assert len(loaded) == 4
    for actual, expected in ((loaded, generated), (loaded.paired_data, generated.paired_data)):
        assert [(x.image, x.captions) for x in actual] == [(x.image, x.captions) for x in expected]


def test_pair_with_missing_image_is_skipped_with_a_warning(pairs_directory):
    (pairs_directory / "pairs.csv").write_text("picture,partner\n000001.png,000001b.png\n000002.png,gone.png\n")
    with pytest.warns(ScenewrightWarning, match=r"skipped 1 of 2 pairs.*gone\.png"):
        assert len(load_captioned_dataset(pairs_directory, None, None)) == 1
    (pairs_directory / "pairs.csv").write_text("a,b\n1,2\n")
    with pytest.raises(ScenewrightError, match="needs the columns picture and partner"):
        load_captioned_dataset(pairs_directory, None, None)


def test_captioned_dataset_needs_no_labels(tmp_path, render_shape):
    for name in ("star", "square"):
        render_shape(name).save(tmp_path / f"{name}.jpg")
    (tmp_path / "star.txt").write_text("a gold star")
    with pytest.warns(ScenewrightWarning, match=r"square\.jpg: it has no caption"):
        data = load_captioned_dataset(tmp_path, None, None)
    assert (len(data), data[0].captions) == (1, ("a gold star",))


def test_swap_pair_differs_in_one_instance(art):
    pairs, dataset = build_swap_pairs(12, art=art), SwapPairsDataset(12, art=art)
    for index in range(12):
        first, second = pairs[index], pairs.paired_data[index]
        (old, *old_others), (new, *new_others) = (sample.captions[0].split(", ") for sample in (first, second))
        assert (old != new, old_others) == (True, new_others)
        top, left, size = find_square(dataset.get_sample_spec(index).instances[0])
        box = np.array([left, top, left + size, top + size]) * 16
        changed = np.array(ImageChops.difference(first.image, second.image).getbbox())
        assert ((changed - box) * [1, 1, -1, -1] >= 0).all()
    assert dict(dataset.render_alternatives(11))[new] == second.image
