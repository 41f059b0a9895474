"""The studio's main workflows in a real Chromium."""

import re

import numpy as np
import pypdfium2
import pytest
from playwright.sync_api import expect

from scenewright import Scene


def test_paint_edit_undo_and_reload(studio):
    first = studio.get_picture()
    assert set(first.scene.shares()) == {"sky", "sea", "sand", "kite", "person", "dog"}
    studio.select_class("mountain")
    studio.drag((0.05, 0.42), (0.3, 0.3))
    painted = studio.get_picture()
    changed = (np.asarray(painted.image) != np.asarray(first.image)).any(-1)
    assert "mountain" in painted.scene.shares()
    assert changed[:, :200].any()
    assert not changed[:, 300:].any()

    studio.press("Control+z")
    assert studio.get_picture().image == first.image
    studio.page.fill("#text", "not yet drawn")
    studio.reload()
    assert studio.get_picture().image == first.image
    expect(studio.page.locator("#text")).to_have_value("not yet drawn")
    expect(studio.page.locator("#history li")).to_have_count(2)
    studio.click("Redo")
    assert studio.get_picture().image == painted.image


def test_add_move_resize_recolor_and_erase_a_stamp(studio):
    studio.select_class("car")
    studio.page.touchscreen.tap(*studio.get_point(0.2, 0.2))
    assert studio.get_box("car") == pytest.approx((0.045, 0.045, 0.31, 0.31), abs=0.02)
    studio.drag((0.2, 0.2), (0.25, 0.25))
    studio.drag((0.405, 0.405), (0.295, 0.295))
    assert studio.get_box("car") == pytest.approx((0.095, 0.095, 0.2, 0.2), abs=0.02)
    studio.page.select_option("#inspector [name=colour]", "green")
    assert {"kind": "car", "colour": "green"}.items() <= max(studio.get_picture().looks.items())[1].items()
    studio.page.get_by_label("Eraser").check()
    studio.drag((0.2, 0.2), (0.2, 0.2))
    studio.drag((0.9, 0.05), (0.9, 0.3))
    fractions = studio.get_picture().scene.shares()
    assert "car" not in fractions
    assert sum(fractions.values()) == pytest.approx(1)


def test_keyboard_only_operation(studio):
    studio.press("/", *"snow", "Enter", "f", *["ArrowDown"] * 7, " ")
    assert {"snow", "sand"} & set(studio.get_picture().scene.shares()) == {"snow"}
    before = studio.get_box("kite")
    studio.press("n", "ArrowLeft", "ArrowLeft")
    assert studio.get_box("kite")[0] == pytest.approx(before[0] - 2 / 16, abs=0.01)
    studio.press("Delete", "t", *"at night", "Enter")
    picture = studio.get_picture()
    assert "kite" not in picture.scene.shares()
    assert np.asarray(picture.image)[:150].mean() < 90


def test_sampled_scene_appears_on_the_canvas_and_settings_apply(studio):
    studio.page.fill("#text", "a zebra in the snow")
    studio.press("Enter")
    assert {"zebra", "snow"} <= set(studio.get_picture().scene.shares())
    studio.click("File")
    assert Scene.open(studio.download("Save the scene")).image == studio.get_picture().scene.image
    *_, width, height = studio.get_box("zebra")
    studio.page.select_option("[name=shape]", label="Wide")
    assert studio.get_picture().image.size == (640, 448)
    assert studio.get_box("zebra")[2] * 640 / (studio.get_box("zebra")[3] * 448) == pytest.approx(
        width / height, abs=0.06
    )
    studio.click("Variations")
    expect(studio.page.locator("#history li")).to_have_count(7)
    studio.page.locator("#history button").first.click()
    assert str(studio.get_picture().seed) == studio.page.input_value("[name=seed]") != "1"


def test_strokes_during_a_request_are_coalesced(studio):
    release_request = studio.block_request("edit")
    studio.select_class("grass")
    for y in (0.1, 0.3, 0.5, 0.9):
        studio.drag((0.02, y), (0.1, y))
    release_request()
    labels = studio.get_picture().scene.layers.labels
    assert len({labels[int(256 * y), 10] for y in (0.1, 0.3, 0.5, 0.9)}) == 1
    expect(studio.page.locator("#history li")).to_have_count(3)


def test_open_and_save_images_and_export_a_book(studio, storybook, tmp_path):
    studio.click("Add to book")
    storybook.generate("a castle at night", seed=0).save(tmp_path / "castle.png")
    studio.open_file(tmp_path / "castle.png")
    expect(studio.page.locator("#text")).to_have_value("a castle at night")
    expect(studio.page.locator("[name=scale] :checked")).to_have_text("256 px")
    studio.click("File")
    assert studio.download("Save the picture").read_bytes() == (tmp_path / "castle.png").read_bytes()
    studio.click("Add to book")
    studio.page.click("#show-book")
    for index, text in enumerate(("<i>On the beach</i>", "À la nuit")):
        studio.page.locator("#pages textarea").nth(index).fill(text)
    studio.click("Move the page later")
    studio.reload()
    studio.page.click("#show-book")
    texts = [page.get_textpage().get_text_bounded() for page in pypdfium2.PdfDocument(studio.download("Export a PDF"))]
    assert [text.splitlines()[0] for text in texts] == ["My picture book", "À la nuit", "<i>On the beach</i>"]


def test_new_prompt_reports_a_kept_scene_and_offers_a_new_one(studio):
    studio.drag((0.7, 0.8), (0.72, 0.8))
    studio.page.fill("#text", "a zebra in the snow")
    studio.click("Draw")
    assert "dog" in studio.get_picture().scene.shares()
    expect(studio.page.get_by_text("Your scene was kept")).to_be_visible()
    studio.click("Lay out a new one")
    assert set(studio.get_picture().scene.shares()) & {"zebra", "dog"} == {"zebra"}
    expect(studio.page.get_by_text("Your scene was kept")).to_be_hidden()


@pytest.mark.parametrize("is_pointer_held", [False, True])
def test_sampled_scene_arrives_under_a_stroke(studio, is_pointer_held):
    release_request = studio.block_request("generate")
    studio.page.fill("#text", "a zebra in the snow")
    studio.click("New scene")
    studio.select_class("mountain")
    studio.page.mouse.move(*studio.get_point(0.05, 0.05))
    studio.page.mouse.down()
    if is_pointer_held:
        with studio.page.expect_request_finished():
            release_request()
    studio.page.mouse.move(*studio.get_point(0.2, 0.05))
    studio.page.mouse.up()
    if not is_pointer_held:
        release_request()
    scene = studio.get_picture().scene
    assert {"zebra", "snow"} <= set(scene.shares())
    assert {scene.classes[label].name for label in scene.layers.labels[12, 12:50]} == {"mountain"}
    studio.click("Undo")
    assert "zebra" in studio.get_picture().scene.shares()


def test_double_click_requests_variations_once_and_they_scroll_into_view(studio):
    studio.page.set_viewport_size({"width": 390, "height": 700})
    for expected_count in (5, 9):
        studio.page.locator("#history").evaluate("list => list.scrollLeft = list.scrollWidth")
        studio.page.dblclick("#variations")
        studio.get_picture()
        expect(studio.page.locator("#history li")).to_have_count(expected_count)
    expect(studio.page.locator("#history li").first).to_be_in_viewport(ratio=0.9)


def test_request_is_retried_when_the_server_returns(studio):
    studio.page.route("**/api/**", lambda route: route.abort("connectionrefused"))
    studio.select_class("mountain")
    studio.drag((0.05, 0.42), (0.3, 0.3))
    expect(studio.page.get_by_role("alert")).to_contain_text("Retrying")
    studio.page.unroute("**/api/**")
    assert "mountain" in studio.get_picture().scene.shares()
    expect(studio.page.get_by_role("alert")).to_have_count(0)


def test_unusable_prompt_error_refers_to_the_help_dialog(studio):
    studio.page.fill("#text", "a xylophone")
    studio.click("New scene")
    expect(studio.page.locator("#message.error")).to_contain_text("Help (?) lists its words")
    expect(studio.page.locator("#message")).not_to_contain_text(re.compile("`|--"))
    studio.click("Help")
    expect(studio.page.locator("#words")).to_contain_text("zebra")


@pytest.mark.parametrize("width", [1366, 1024, 390])
def test_controls_fit_the_window(studio, width):
    studio.page.set_viewport_size({"width": width, "height": 768})
    canvas_box = studio.page.locator("#canvas").bounding_box()
    studio.drag((0.3, 0.7), (0.3, 0.7))
    expect(studio.page.locator("#inspector select")).to_have_count(8)
    assert studio.page.locator("#canvas").bounding_box() == canvas_box
    studio.click("Add to book")
    for selector in ("html", "#inspector", "#settings", "#book", "#pages", "#book-actions"):
        if selector == "#book":
            studio.page.click("#show-book")
        overflow = studio.page.locator(selector).evaluate(
            "e => [e.scrollWidth - e.clientWidth, e.scrollHeight - e.clientHeight]"
        )
        assert (selector, overflow[0], 0 if selector == "html" else overflow[1]) == (selector, 0, 0)
    for selector in ("#export-html", "#export-pdf"):
        expect(studio.page.locator(selector)).to_be_in_viewport(ratio=1)
