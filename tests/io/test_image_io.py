import numpy as np
from PIL import Image

from scenewright.io.image_io import flatten_alpha, read_image


def test_float_tiff_from_0_to_1_is_scaled_to_8_bits(tmp_path):
    Image.fromarray(np.array([[0, 0.2, 1]], np.float32)).save(tmp_path / "reflectance.tiff")
    assert np.asarray(flatten_alpha(read_image(tmp_path / "reflectance.tiff")))[0, :, 0].tolist() == [0, 51, 255]
