"""The book dialog and its export, in a real Chromium."""

import base64
import io

import pypdfium2
import pytest
from PIL import Image
from playwright.sync_api import expect

from scenewright.studio.app import MAX_REQUEST_BYTES

POINTS_PER_MM = 72 / 25.4


def add_pages(studio, *texts):
    for page_number in range(1, len(texts) + 1):
        studio.click("Add to book")
        expect(studio.page.locator("#message")).to_have_text(f"Added as page {page_number}.")
    studio.page.click("#show-book")
    for index, text in enumerate(texts):
        studio.page.locator("#pages textarea").nth(index).fill(text)


def list_page_texts(studio):
    return studio.page.locator("#pages textarea").evaluate_all("fields => fields.map(field => field.value)")


def test_double_click_adds_one_page(studio):
    studio.page.dblclick("#add-page")
    expect(studio.page.locator("#page-count")).to_have_text("1")


def test_double_click_removes_one_page_and_the_removal_can_be_undone(studio):
    add_pages(studio, "one", "two", "three")
    studio.page.locator("[name=remove]").first.dblclick()
    assert list_page_texts(studio) == ["two", "three"]
    studio.reload()
    studio.page.click("#show-book")
    studio.click("Undo removal")
    assert list_page_texts(studio) == ["one", "two", "three"]


def test_pages_are_numbered_and_the_focus_stays_in_the_dialog(studio):
    add_pages(studio, "one", "two", "three")
    studio.page.locator("[name=later]").first.focus()
    studio.press("Enter", "Enter")
    assert list_page_texts(studio) == ["two", "three", "one"]
    expect(studio.page.locator("#pages h3")).to_have_text(["Page 1", "Page 2", "Page 3"])
    studio.page.locator("[name=remove]").last.press("Enter")
    expect(studio.page.locator("#restore-page")).to_be_focused()
    studio.press("Enter")
    expect(studio.page.locator("#pages textarea").last).to_be_focused()


def test_outdated_image_cannot_be_added(studio):
    release_request = studio.block_request("edit")
    studio.drag((0.7, 0.8), (0.8, 0.8))
    expect(studio.page.locator("#add-page")).to_be_disabled()
    release_request()
    expect(studio.page.locator("#add-page")).to_be_enabled()
    studio.page.route("**/api/edit", lambda route: route.fulfill(status=400, json={"detail": "failed"}), times=1)
    studio.drag((0.8, 0.8), (0.7, 0.8))
    expect(studio.page.locator("#message")).to_have_text("failed")
    expect(studio.page.locator("#add-page")).to_be_disabled()
    studio.click("Draw")
    expect(studio.page.locator("#add-page")).to_be_enabled()


def test_file_name_keeps_combining_marks(studio):
    add_pages(studio, "")
    studio.page.fill("[name=title]", "मेरी किताब!")
    assert studio.download("Export a web page").name == "मेरी-किताब.html"


def test_layout_spread_and_bleed_apply_to_the_book_or_one_page(studio):
    studio.page.select_option("[name=shape]", label="Book spread")
    assert studio.get_picture().image.size == (640, 320)
    add_pages(studio, "one", "two", "three")
    studio.page.select_option("#book-fields [name=layout]", "full-bleed")
    studio.page.locator("#pages [name=layout]").nth(0).select_option(label="Spread")
    studio.page.locator("#pages [name=layout]").nth(2).select_option("framed")
    _, *pages = pypdfium2.PdfDocument(studio.download("Export a PDF"))
    assert [round(page.get_width() / POINTS_PER_MM) for page in pages] == [420, 210, 210]
    corners = [page.render(0.1).to_pil().convert("HSV").getpixel((1, 1)) for page in pages]
    assert [saturation > 60 for _, saturation, _ in corners] == [True, True, False]
    studio.page.check("[name=bleed]")
    for page in pypdfium2.PdfDocument(studio.download("Export a PDF")):
        assert page.get_size() == pytest.approx((216 * POINTS_PER_MM,) * 2, abs=0.1)


def test_page_whose_text_would_cover_a_character_is_reported(studio):
    studio.add_stamp("elephant", (0.02, 0.02), (0.98, 0.98))
    add_pages(studio, "A large elephant.")
    studio.page.select_option("#book-fields [name=layout]", "full-bleed")
    studio.download("Export a web page")
    expect(studio.page.locator("#book-message")).to_contain_text("page 1 is framed")


def test_book_of_five_12_megapixel_photos_is_exported(studio):
    """Zeros after the end of a flat PNG give it a photo's file size, at a fraction of the encoding time."""
    Image.new("RGB", (4000, 3000), "teal").save(photo := io.BytesIO(), "PNG")
    photo.write(bytes(-photo.tell() % 3))  # avoids base64 padding
    with studio.page.expect_download() as download:
        studio.page.evaluate(
            """async ([png, paddingLength]) => {
                const { exportBook } = await import("/static/book-export.js");
                const picture = { png: png + "A".repeat(paddingLength), width: 4000, height: 3000, things: [] };
                await exportBook({ title: "", layout: "framed", pages: Array(5).fill({ picture, words: "" }) }, "pdf");
            }""",
            [base64.b64encode(photo.getvalue()).decode(), MAX_REQUEST_BYTES // 4],
        )
    pages = pypdfium2.PdfDocument(download.value.path())
    images = [item for page in pages for item in page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE])]
    assert [image.get_px_size() for image in images] == [(4000, 3000)] * 6
