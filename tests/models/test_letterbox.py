import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenewright.models.letterbox import Letterbox
from scenewright.training.presets import PRESETS

ARCHITECTURE = PRESETS["small"].architecture


@pytest.mark.parametrize(
    ("scene", "size", "output"),
    [
        (None, None, (256, 256)),
        ((768, 448), None, (320, 187)),
        ((300, 600), None, (160, 320)),
        ((768, 512), 150, (150, 100)),
        ((512, 512), (300, 200), (300, 200)),
    ],
)
def test_output_size_defaults_to_the_aspect_ratio_of_the_sketch(scene, size, output):
    assert Letterbox.from_size(ARCHITECTURE, scene, size).output_size == output


@given(st.integers(200, 600), st.integers(200, 600), st.sampled_from([None, (300, 200), (100, 300)]))
def test_fit_layers_keeps_aspect_ratio_and_pads_with_stuff(load_yaml_scene, width, height, size):
    scene = load_yaml_scene(f"size: {width}x{height}\nregions: [sky, dog: [0, 0, {150 / width}, {150 / height}]]")
    letterbox = Letterbox.from_size(ARCHITECTURE, scene.size, size)
    fitted = letterbox.fit_layers(scene.layers)
    [dog] = fitted.list_instances()
    assert abs(np.subtract(*dog.mask.shape)) <= 2
    assert fitted.labels.shape == letterbox.canvas_size[::-1]
    assert (fitted.labels >= 0).all()
    assert letterbox.crop_layers(fitted).list_instances()[0].mask.shape == dog.mask.shape
