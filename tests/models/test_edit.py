"""Edits with the bundled model, checked by pixel values."""

import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from scenewright import Scene, ScenewrightError
from scenewright.models.storybook.seam_repair import find_truncated_cells

CAR, DOG = [0.0625, 0.625, 0.3125, 0.3125], [0.625, 0.625, 0.3125, 0.3125]
MARGIN = 24 / 256  # one more cell at most, and the half over which new pixels fade
RED_BIRD = {"kind": "bird", "colour": "red"}


def build_scene(*instances, size="256"):
    return Scene.from_spec({"size": size, "regions": ["sky", {"snow": [0, 0.5, 1, 0.5]}, *instances]})


@pytest.fixture(scope="module")
def picture(storybook):
    return storybook.generate("a blue car and a dog by day", scene=build_scene({"car": CAR}, {"dog": DOG}), seed=0)


def build_box_mask(box, size, margin=0):
    left, top, width, height = box
    x, y = ((np.arange(side) + 0.5) / side for side in size)
    return np.outer(abs(y - top - height / 2) < height / 2 + margin, abs(x - left - width / 2) < width / 2 + margin)


def find_changed_pixels(a, b):
    return (np.asarray(a.image) != np.asarray(b.image)).any(-1)


def measure_color_fraction(picture, channel, box):
    """Return the fraction of `box` in which `channel` dominates."""
    pixels = np.asarray(picture.image, int)[build_box_mask(box, picture.image.size)]
    return (pixels[:, channel] > np.delete(pixels, channel, 1).max(1) + 70).mean()


@pytest.mark.parametrize("size", [256, 512, 400])
def test_remove_fills_without_a_seam_and_keeps_other_pixels(storybook, size):
    old = storybook.generate("by day", scene=build_scene({"car": CAR}, {"dog": DOG}), seed=0, size=size)
    new = storybook.edit(old, scene=old.scene.remove("dog"), seed=0)
    assert not find_changed_pixels(old, new)[~build_box_mask(DOG, new.image.size, MARGIN)].any()
    row = np.asarray(new.image, int)[size * 13 // 16, size // 2 :]
    assert row.min() > 180
    assert np.ptp(row, axis=0).max() < 16


def test_repeated_edits_keep_other_pixels(storybook, picture):
    sky, new = [0.0625, 0.0625, 0.3125, 0.3125], picture
    for seed in range(10):
        scene = new.scene.remove("bird") if seed % 2 else new.scene.add("bird", sky, RED_BIRD)
        new = storybook.edit(new, scene=scene, seed=seed)
        assert (measure_color_fraction(new, 0, sky) > 0.15) == (seed % 2 == 0)
    assert not find_changed_pixels(picture, new)[~build_box_mask(sky, (256, 256), MARGIN)].any()


@pytest.mark.parametrize(
    ("row", "before", "after"),
    [
        ([0, 0, 1, 2, 3, 0, 0], [4], []),
        ([0, 0, 0, 1, 2, 3, 0], [], []),
        ([0, 0, 1, 2, 0, 0, 0], [], [4]),
        ([0] * 7, [], []),
    ],
)
def test_mask_widens_only_where_a_detail_would_be_truncated(row, before, after):
    ends = (
        find_truncated_cells(np.arange(7)[None] < 4, np.array([row]), after_sampling)
        for after_sampling in (False, True)
    )
    assert [np.flatnonzero(cells).tolist() for cells in ends] == [before, after]


def test_moved_instance_keeps_attributes_without_instance_ids(storybook, picture, tmp_path):
    target = [0.375, 0.0625, 0.3125, 0.3125]
    picture.scene.move("car", target).image.save(tmp_path / "repainted.png")
    new = storybook.edit(replace(picture, text=""), scene=Scene.open(tmp_path / "repainted.png"), seed=0)
    assert sorted(map(str, new.looks.values())) == sorted(map(str, picture.looks.values()))
    assert measure_color_fraction(picture, 2, CAR) > 0.15 > 0.01 > measure_color_fraction(new, 2, CAR)
    assert not find_changed_pixels(picture, new)[build_box_mask(DOG, (256, 256))].any()


def test_new_attribute_regenerates_only_its_instance(storybook, picture):
    new = storybook.edit(picture, scene=picture.scene.restyle("car", {"colour": "red"}), seed=0)
    assert measure_color_fraction(new, 0, CAR) > 0.1 > measure_color_fraction(picture, 0, CAR)
    assert not find_changed_pixels(picture, new)[~build_box_mask(CAR, (256, 256), MARGIN)].any()


def test_new_prompt_keeps_layout_and_compatible_attributes(storybook, picture):
    new = storybook.edit(picture, text="a red car and a dog at night")
    assert new.scene == picture.scene
    assert np.asarray(new.image)[:100].mean() < 90
    assert measure_color_fraction(new, 0, CAR) > 0.1
    assert [attributes["facing"] for attributes in new.looks.values()] == [
        attributes["facing"] for attributes in picture.looks.values()
    ]


def test_mask_confines_new_prompt(storybook, picture):
    mask = Image.fromarray(build_box_mask(CAR, (256, 256)))
    new = storybook.edit(picture, text="a red car by day", mask=mask, seed=0)
    assert measure_color_fraction(new, 0, CAR) > 0.1
    assert not find_changed_pixels(picture, new)[~build_box_mask(CAR, (256, 256), MARGIN)].any()


@pytest.mark.parametrize("time", ["by day", "at sunset", "at night"])
def test_inpainting_is_conditioned_on_later_tokens(storybook, time):
    old = storybook.generate(time, scene=build_scene({"bird": [0, 0, 0.3125, 0.3125]}), seed=0)
    new = np.asarray(storybook.edit(replace(old, text=""), scene=old.scene.remove("bird"), seed=1).image)
    for rows in (np.s_[:16], np.s_[:80]):
        assert np.median(new[rows, :80], (0, 1)) == pytest.approx(np.median(new[rows, 96:], (0, 1)), abs=20)


def test_imported_image_is_segmented_and_editable(storybook, picture):
    file = io.BytesIO()
    picture.image.resize((300, 300)).save(file, "JPEG", quality=85)
    imported = storybook.extract(Image.open(file))
    assert set(imported.scene.shares()) == {"sky", "snow", "car", "dog"}
    new = storybook.edit(imported, scene=imported.scene.remove("dog"), seed=0)
    assert np.asarray(new.image)[build_box_mask(DOG, (300, 300))].min() > 150
    assert not find_changed_pixels(imported, new)[build_box_mask(CAR, (300, 300))].any()


@pytest.mark.parametrize("known", [(), ("kind",), ("kind", "facing")])
def test_instance_with_partial_attributes_is_not_regenerated(storybook, picture, known):
    sky = [0.0625, 0.0625, 0.3125, 0.3125]
    old = replace(
        picture, looks={n: {name: attributes[name] for name in known} for n, attributes in picture.looks.items()}
    )
    new = storybook.edit(old, scene=old.scene.add("bird", sky), seed=0)
    assert not find_changed_pixels(old, new)[~build_box_mask(sky, (256, 256), MARGIN)].any()


def test_no_op_edit_keeps_every_pixel(storybook, picture):
    assert storybook.edit(picture, scene=build_scene({"dog": DOG}, {"car": CAR}, size="512")).image == picture.image


def test_invalid_edit_is_rejected(storybook, picture):
    with pytest.raises(ScenewrightError, match="needs a new text"):
        storybook.edit(picture)
    with pytest.raises(ScenewrightError, match="not the aspect ratio"):
        storybook.edit(picture, scene=build_scene(size="300x200"))
