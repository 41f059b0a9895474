import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFilter

from scenewright.autoencoder.shape_classifier import SHAPES, classify_shape


@given(st.sampled_from(SHAPES), st.integers(50, 90), st.integers(0, 359), st.integers(95, 160), st.integers(95, 160))
def test_classifier_recovers_parameters_of_external_images(render_shape, name, radius, angle, x, y):
    prediction = classify_shape(
        render_shape(name, centre=(x, y), radius=radius, turn=angle, fill=(255, 51, 0), background=(0, 102, 204))
    )
    assert prediction.name == name
    np.testing.assert_allclose([*prediction.fill, *prediction.background], [1, 0.2, 0, 0, 0.4, 0.8], atol=0.01)
    np.testing.assert_allclose([*prediction.center, prediction.radius], np.array([x, y, radius]) / 256, atol=0.01)


@pytest.mark.parametrize("defect", ["blurred", "stretched", "two", "faint", "empty", "noise"])
def test_classifier_rejects_defective_images(render_shape, defect):
    image = render_shape("circle", fill=(0, 6, 134) if defect == "faint" else "navy" if defect == "empty" else "gold")
    if defect == "blurred":
        image = image.filter(ImageFilter.GaussianBlur(8))
    elif defect == "stretched":
        image = image.resize((256, 200))
    elif defect == "two":
        ImageDraw.Draw(image).circle((220, 40), 25, "gold")
    elif defect == "noise":
        image = Image.fromarray(np.random.default_rng(0).integers(256, size=(128, 128, 3), dtype=np.uint8))
    assert classify_shape(image).name is None
