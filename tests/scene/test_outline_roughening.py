import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from scenewright.scene.outline_roughening import roughen_outlines

SKY, TREE, SEA, BUILDING = range(4)
ROUGHNESS = {SKY: 1, TREE: 1, SEA: 0}


def paint_bands(*labels):
    return np.tile(np.repeat(labels, 256 // len(labels))[:, None], (1, 256)).astype(np.int16)


def test_a_boundary_gets_the_lower_roughness_of_its_classes():
    labels = paint_bands(SKY, TREE, SEA, BUILDING)
    rough = roughen_outlines(labels, ROUGHNESS)
    sky_heights = (rough == SKY).sum(0)
    assert 2 < sky_heights.std() < 6
    assert abs(sky_heights.mean() - 64) < 3
    assert (rough[96:] == labels[96:]).all()


@given(st.integers(0, 220), st.integers(0, 220), st.sampled_from([SKY, TREE, SEA, BUILDING]))
def test_an_edit_changes_only_nearby_pixels(top, left, label):
    labels = paint_bands(SKY, TREE)
    edited = labels.copy()
    edited[top : top + 36, left : left + 36] = label
    has_changed = roughen_outlines(labels, ROUGHNESS) != roughen_outlines(edited, ROUGHNESS)
    has_changed[max(0, top - 16) : top + 52, max(0, left - 16) : left + 52] = False
    assert not has_changed.any()
