"""Imported images, inside and outside the bundled model's domain."""

import io
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image, ImageFilter
from scipy import ndimage

from scenewright import Scene, ScenewrightError
from scenewright.models.domain import is_typical

SKETCH = ["sky", {"grass": [0, 0.5, 1, 0.5]}, {"dog": [0.1, 0.55, 0.3, 0.3]}, {"house": [0.55, 0.3, 0.4, 0.4]}]


def compress(image, quality):
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file)


def make_natural_texture(seed):
    """Noise with equal power in each octave, like a photo's spectrum."""
    rng = np.random.default_rng(seed)
    octaves = [ndimage.gaussian_filter(rng.normal(size=(200, 300, 3)), (s, s, 1)) * s for s in (1, 2, 4, 8, 16, 32)]
    return Image.fromarray((120 + 90 * sum(octaves)).clip(0, 255).astype(np.uint8))


@pytest.fixture(scope="module")
def picture(storybook):
    return storybook.generate("in the rain", scene=Scene.from_spec(SKETCH), seed=0)


def test_photo_like_image_is_rejected_by_extract_and_by_edit(storybook, picture):
    with pytest.raises(ScenewrightError, match=r"unlike those that storybook was trained on.*--model photo"):
        storybook.extract(make_natural_texture(0))
    from_other_model = replace(picture, image=make_natural_texture(1).resize((256, 256)))
    with pytest.raises(ScenewrightError, match="unlike those"):
        storybook.edit(from_other_model, text="at night")


@pytest.mark.parametrize("regions", [SKETCH, SKETCH[2:]], ids=["full", "blank canvas"])
def test_sketch_is_rejected(storybook, regions):
    sketch = Scene.from_spec(regions).image
    for image in (sketch, compress(sketch, 75), sketch.filter(ImageFilter.GaussianBlur(2))):
        with pytest.raises(ScenewrightError, match="color-coded sketch"):
            storybook.extract(image)


@pytest.mark.parametrize(
    ("box", "size", "quality"),
    [(None, (128, 128), 50), (None, (700, 700), 75), ((7, 20, 250, 230), (333, 288), 85)],
    ids=["reduced", "enlarged", "cropped"],
)
def test_own_image_is_accepted_and_local_edits_keep_other_pixels(storybook, picture, box, size, quality):
    imported = storybook.extract(compress(picture.image.resize(size, box=box), quality))
    assert {"sky", "grass", "dog", "house"} == set(imported.scene.shares())
    for name in ("bird", "sand"):
        edited = storybook.edit(imported, scene=imported.scene.add(name, (0, 0, 0.2, 0.2)), seed=0)
        is_changed = (np.asarray(edited.image) != np.asarray(imported.image)).any(-1)
        rows, columns = np.nonzero(is_changed)
        assert max(rows.max() / size[1], columns.max() / size[0]) < 0.42  # the box, a cell's margin and the blending


@pytest.mark.parametrize("scale", [0.1, 3, 30], ids=["high entropy", "medium entropy", "low entropy"])
def test_tokens_from_a_distribution_are_typical_of_it_at_any_entropy(scale):
    logits = scale * torch.randn(256, 4096)
    assert is_typical(logits, torch.distributions.Categorical(logits=logits).sample().numpy())
    assert is_typical(logits, np.zeros(256, int)) == (scale < 1)


@pytest.mark.parametrize(("name", "box"), [("cow", (0.125, 0.1875, 0.625, 0.625)), ("sand", (0, 0.5, 0.625, 0.125))])
def test_second_edit_of_an_imported_image_keeps_the_rest_of_a_neighbor(storybook, picture, name, box):
    """The cow occludes part of the house, and the sand changes the inferred background behind it."""
    imported = storybook.extract(compress(picture.image, 85))
    first = storybook.edit(imported, scene=imported.scene.add("bird", (0, 0, 0.2, 0.2)), seed=0)
    second = storybook.edit(first, scene=first.scene.add(name, box), seed=0)
    _, columns = np.nonzero((np.asarray(second.image) != np.asarray(first.image)).any(-1))
    assert columns.max() < 256 * (box[0] + box[2]) + 40  # two cells at most, and the blending
