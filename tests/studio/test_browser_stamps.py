"""A stamp keeps its identity, shape and depth, in a real Chromium."""

import io

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

GIRL, DOG = (0.285, 0.72), (0.72, 0.78)  # the centers of the example's stamps


def test_size_and_shape_keep_the_characters(studio):
    studio.page.fill("#text", "at night")
    studio.add_stamp("person", (0.05, 0.05), (0.3, 0.4))
    studio.click("Draw")
    studio.press("v")
    studio.drag(GIRL, (0.5, 0.55))
    studio.drag(DOG, (0.8, 0.8))
    expected = studio.get_attributes("person"), studio.get_attributes("dog")
    for name, label, size in (("scale", "256 px", (256, 256)), ("shape", "Wide", (320, 224))):
        studio.page.select_option(f"[name={name}]", label=label)
        assert studio.get_picture().image.size == size
        assert (studio.get_attributes("person"), studio.get_attributes("dog")) == expected
    assert studio.get_picture().scene.looks == {}
    expect(studio.page.locator("#message")).to_be_empty()


@pytest.mark.parametrize("action", ["erase", "Save the scene", "Save the picture"])
def test_overlapped_stamp_stays_whole(studio, action):
    expected_box = studio.get_box("person")
    studio.drag(DOG, (0.285, 0.84))
    assert studio.get_box("person")[3] < expected_box[3] - 0.1
    if action == "erase":
        studio.press("e")
        studio.drag((0.1, 0.1), (0.1, 0.1))
    else:
        studio.click("File")
        studio.open_file(studio.download(action))
    studio.get_picture()
    studio.page.get_by_label("Move", exact=True).check()
    studio.drag((0.285, 0.84), DOG)
    assert studio.get_box("person") == expected_box
    assert studio.get_box("dog")[2:] == pytest.approx((0.3125, 0.3125), abs=0.01)


def test_fully_covered_stamp_returns_as_the_same_person(studio):
    [expected] = studio.get_attributes("person")
    studio.add_stamp("man", (0.08, 0.4), (0.5, 1))
    [front] = studio.get_attributes("person")
    assert front != expected
    studio.reload()
    studio.drag(GIRL, (0.78, 0.4))
    assert studio.get_attributes("person") == [expected, front]


def test_small_stamp_is_generated_in_front_of_a_large_one(studio):
    before = studio.add_stamp("bus", (0.2, 0.3), (0.82, 0.92))
    studio.add_stamp("cat", (0.38, 0.52), (0.66, 0.8))
    studio.page.select_option("#inspector [name=colour]", "purple")
    purple_fractions = []
    for picture in (before, studio.get_picture()):
        hue, saturation, _ = np.asarray(picture.image.convert("HSV"))[266:410, 195:338].transpose(2, 0, 1)
        purple_fractions.append(np.mean((abs(hue - 192.0) < 15) & (saturation > 80)))
    assert purple_fractions[1] > purple_fractions[0] + 0.2


def test_selection_survives_a_sampled_scene(studio):
    studio.click("File")
    studio.click("Clear the canvas")
    classes = set(studio.add_stamp("cat", (0.05, 0.7), (0.3, 0.95)).scene.shares())
    assert {"cat", "dog"} <= classes
    studio.press("Delete")
    assert set(studio.get_picture().scene.shares()) == classes - {"cat"}


def test_kind_lists_only_those_of_the_class_and_can_be_unset(studio):
    [expected] = studio.get_attributes("dog")
    studio.drag(DOG, DOG)
    kinds = studio.page.locator("#inspector [name=kind] option")
    expect(kinds).to_contain_text(["dinosaur", "dog", "lion", "poodle", "rabbit", "wolf"])
    assert {"cat", "girl", "apple"}.isdisjoint(kinds.all_inner_texts())
    studio.page.select_option("#inspector [name=kind]", "poodle")
    assert studio.get_attributes("dog")[0]["kind"] == "poodle"
    studio.page.select_option("#inspector [name=kind]", label="(any)")
    assert studio.get_attributes("dog") == [expected]


def test_kinds_are_in_the_palette_and_on_stamp_labels(studio):
    studio.page.evaluate(
        """() => {
            window.labels = new Set();
            CanvasRenderingContext2D.prototype.fillText = text => labels.add(text);
        }"""
    )
    assert studio.add_stamp("girl", (0.05, 0.05), (0.3, 0.4)).scene.looks == {4: {"kind": "girl"}}
    studio.page.fill("#text", "a lion on the grass")
    studio.click("New scene")
    assert [attributes["kind"] for attributes in studio.get_picture().looks.values()] == ["lion"]
    studio.page.evaluate("labels.clear()")
    studio.page.focus("#canvas")
    studio.press("n")
    assert studio.page.evaluate("[...labels]") == ["lion"]
    studio.page.fill("#search", "lion")
    expect(studio.page.locator("#classes label")).to_have_text(["lion"])


def test_inspector_list_stays_open_when_an_image_arrives_and_undo_works_in_it(studio):
    expected_box, release_request = studio.get_box("dog"), studio.block_request("edit")
    studio.drag(DOG, (0.8, 0.8))
    studio.page.click("#inspector [name=colour]")
    release_request()
    assert studio.get_box("dog") != expected_box
    expect(studio.page.locator("#inspector [name=colour]:open")).to_have_count(1)
    studio.press("Escape")
    expect(studio.page.locator("#inspector [name=colour]")).to_be_focused()
    studio.press("Control+z")
    assert studio.get_box("dog") == expected_box


def test_resize_handle_contrasts_with_sand(studio):
    studio.drag(DOG, DOG)
    x, y = studio.get_point(0.875, 0.9375)
    screenshot = studio.page.screenshot(clip={"x": x - 8, "y": y - 8, "width": 16, "height": 16})
    assert (np.asarray(Image.open(io.BytesIO(screenshot)).convert("L")) < 60).mean() > 0.2
