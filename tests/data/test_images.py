"""Images with a high bit depth, a fourth band or an EXIF orientation."""

import numpy as np
import pytest
from PIL import Image

from scenewright import ScenewrightError, ScenewrightWarning
from scenewright.data.folder import Folder

LEVELS = np.tile(np.linspace(0, 255, 40).round(), (20, 1))


@pytest.fixture
def open_dataset(write_files, class_ids):
    def open_with_image(values, name="a.tif", **options):
        root = write_files({"masks/a.png": class_ids, "classes.txt": "sky\ndog"})
        Image.fromarray(values).save(root / name, **options)
        return Folder(root)

    return open_with_image


@pytest.mark.parametrize(("scale", "dtype"), [(1 / 255, np.float32), (1, np.float32), (257, np.uint16)])
def test_full_range_values_become_8_bit_levels(open_dataset, scale, dtype):
    data = open_dataset((LEVELS * scale).astype(dtype))
    assert np.array_equal(np.asarray(data[0].image)[..., 0], LEVELS)
    assert data.load_large_image(0) == data[0].image


@pytest.mark.parametrize(
    ("values", "name", "cause"),
    [
        ((LEVELS * 8).astype(np.uint16), "a.tif", "nearly black"),
        ((LEVELS * 16).astype(np.uint16), "a.png", "nearly black"),
        ((LEVELS / 200).astype(np.float32), "a.tif", "nearly black"),
        ((LEVELS * 40).astype(np.float32), "a.tif", "clipped"),
        ((LEVELS / 127.5 - 1).astype(np.float32), "a.tif", "clipped"),
        ((LEVELS * 1000).astype(np.int32), "a.tif", "clipped"),
    ],
)
def test_values_that_8_bits_would_destroy_are_rejected(open_dataset, values, name, cause):
    with pytest.raises(ScenewrightError, match=f"{name} would be {cause}"):
        open_dataset(values, name)


def test_a_dark_8_bit_image_is_accepted(open_dataset):
    assert open_dataset(np.full((20, 40), 5, np.uint8))[0].image.getcolors() == [(800, (5, 5, 5))]


def test_infrared_band_of_a_tiff_is_dropped(open_dataset):
    with pytest.warns(ScenewrightWarning, match="fourth band was dropped"):
        data = open_dataset(np.full((20, 40, 4), (90, 150, 230, 40), np.uint8))
    assert data[0].image.getcolors() == [(800, (90, 150, 230))]


def test_real_alpha_is_composited_on_white(open_dataset, class_ids):
    data = open_dataset(np.array([(0, 0, 0, 0), (9, 9, 9, 255)], np.uint8)[class_ids])
    assert (sorted(data[0].image.getcolors()), data.problems) == ([(100, (9, 9, 9)), (700, (255, 255, 255))], [])


def test_png_without_an_opaque_pixel_is_reported(open_dataset):
    with pytest.warns(ScenewrightWarning, match="no pixel is opaque"):
        open_dataset(np.full((20, 40, 4), 40, np.uint8), "a.png")


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_exif_rotation_that_the_size_check_cannot_verify_is_reported(open_dataset, name):
    exif = Image.Exif()
    exif[0x0112] = 3
    with pytest.warns(ScenewrightWarning, match=f"{name}: EXIF orientation 3"):
        data = open_dataset(LEVELS.astype(np.uint8), name, exif=exif)
    assert data[0].image.getpixel((0, 0))[0] > 245


def test_avif_is_read(open_dataset):
    image = open_dataset(np.full((20, 40, 3), (90, 150, 230), np.uint8), "a.avif")[0].image
    assert image.getpixel((9, 9)) == pytest.approx((90, 150, 230), abs=3)
