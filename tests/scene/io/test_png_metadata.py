import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from scenewright import Scene, ScenewrightError
from scenewright.scene.io.png_metadata import METADATA_KEY
from scenewright.scene.layers import SegmentationMaps


def rewrite_png(path, fill_color=None, **overrides):
    """Save the file again like an editor that preserves text chunks."""
    with Image.open(path) as image:
        image.load()
    if fill_color:
        image.paste(fill_color, (0, 0, image.width, image.height // 2))
    png_info = PngInfo()
    png_info.add_text(METADATA_KEY, json.dumps(json.loads(image.info[METADATA_KEY]) | overrides))
    image.save(path, pnginfo=png_info)


@given(array_shapes(min_dims=2, max_dims=2, max_side=9), st.integers(0, 1000))
def test_all_layers_survive_saving(coco, tmp_path, shape, seed):
    rng = np.random.default_rng(seed)
    ranges = ((-1, 133, np.int16), (0, 70_000, np.int32), (0, 20, np.uint8), (0, 6, np.uint8))
    scene = Scene(SegmentationMaps(*(rng.integers(low, high, shape, dtype) for low, high, dtype in ranges)), coco)
    scene.save(tmp_path / "a.png")
    assert Scene.open(tmp_path / "a.png") == scene


def test_saved_pixels_have_coco_colors(load_yaml_scene, tmp_path):
    load_yaml_scene("- sky").save(tmp_path / "a.png")
    assert Image.open(tmp_path / "a.png").getcolors() == [(512 * 512, (70, 130, 180))]


def test_edited_pixels_override_metadata_and_white_stays_snow(load_yaml_scene, tmp_path):
    load_yaml_scene("- snow\n- dog: [0.25, 0, 0.5, 0.5]").save(tmp_path / "a.png")
    rewrite_png(tmp_path / "a.png", fill_color="white")
    assert Scene.open(tmp_path / "a.png").shares() == {"snow": 1}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"version": 2}, "newer"),
        ({"layers": "AAAA"}, "damaged"),
        ({"width": 10**6}, "large"),
        ({"classes": []}, "range"),
    ],
)
def test_invalid_metadata_is_rejected(load_yaml_scene, tmp_path, overrides, message):
    load_yaml_scene("- sky").save(tmp_path / "a.png")
    rewrite_png(tmp_path / "a.png", **overrides)
    with pytest.raises(ScenewrightError, match=message):
        Scene.open(tmp_path / "a.png")
