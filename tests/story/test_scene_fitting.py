import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenewright import Scene
from scenewright.story.book import PAPER_SIZES, get_trim_size
from scenewright.story.scene_fitting import fit_scene_to_page


def create_scene(box):
    regions = ["sky", {"sand": [0, 0.6, 1, 0.4]}, {"class": "dog", "box": box, "look": {"colour": "black"}}]
    return Scene.from_spec({"size": "200", "regions": regions})


@given(st.sampled_from(list(PAPER_SIZES)), st.booleans(), st.integers(0, 7), st.integers(0, 6))
def test_instance_keeps_its_shape_and_avoids_the_gutter(paper, is_spread, column, row):
    scene, size = create_scene([column / 10, row / 10, 0.3, 0.4]), get_trim_size(paper, is_spread)
    fitted = fit_scene_to_page(scene, size, is_spread)
    assert fitted.size[0] / fitted.size[1] == pytest.approx(size[0] / size[1], rel=0.01)
    [dog] = fitted.layers.list_instances()
    left, top, width, height = dog.get_box(fitted.size)
    assert dog.mask.shape[1] / dog.mask.shape[0] == pytest.approx(0.75, abs=0.03)
    assert top + height == pytest.approx(row / 10 + 0.4, abs=0.01)
    assert not (is_spread and left < 0.5 < left + width)
    assert (fitted.looks, sum(fitted.shares().values())) == (scene.looks, pytest.approx(1))


def test_scene_in_the_page_aspect_ratio_is_unchanged():
    scene = create_scene([0.4, 0.4, 0.2, 0.2])
    assert fit_scene_to_page(scene, (210, 210), False) == scene


def test_stuff_is_stretched():
    fitted = fit_scene_to_page(Scene.from_spec(["sky", {"sea": [0, 0.5, 0.5, 0.5]}]), (420, 210), True)
    assert fitted.shares() == pytest.approx({"sky": 0.75, "sea": 0.25}, abs=0.01)
