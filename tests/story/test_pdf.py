import re

import numpy as np
import pymupdf_fonts
import pypdfium2
import pytest
from PIL import Image

from scenewright import ScenewrightWarning
from scenewright.story.book import Book, BookPage
from scenewright.story.pdf import PdfRenderer

POINTS_PER_MM = 72 / 25.4
RED, BLUE, BLACK, PAPER = (255, 0, 0), (0, 0, 255), (0, 0, 0), (255, 252, 245)
WORDS = "Nell had a dog called Button, and a kite with no name at all."


def create_image(size, box=(0.5, 0, 0.5, 1), background=BLUE):
    """Return an image that is red in `box`."""
    image, (left, top, width, height) = Image.new("RGB", size, background), box
    image.paste(RED, [round(side) for side in np.array([left, top, left + width, top + height]) * (size * 2)])
    return image


def render_book(pages, paper="square", fonts=(), **options):
    return pypdfium2.PdfDocument(PdfRenderer(fonts).render_pdf(Book("Title", "", paper, pages, **options)))


def rasterize_page(page):
    """Return [H, W, 3] pixels at one per millimeter, without the partial pixels at the right and bottom."""
    return np.asarray(page.render(scale=1 / POINTS_PER_MM).to_pil().convert("RGB"), int)[:-1, :-1]


def find_color(pixels, color):
    return abs(pixels - color).max(-1) < 40


def extract_text(page):
    return " ".join(page.get_textpage().get_text_range().split())


@pytest.mark.parametrize(
    ("paper", "spread", "expected_size"),
    [("square", False, (210, 210)), ("a5", True, (296, 210)), ("a4 landscape", False, (297, 210))],
)
def test_full_bleed_image_covers_the_page_without_distortion(paper, spread, expected_size):
    image = create_image((200, 200), (0.4, 0.4, 0.2, 0.2))
    page = render_book([BookPage(image, "", "full-bleed", spread)], paper)[1]
    assert np.divide(page.get_size(), POINTS_PER_MM) == pytest.approx(expected_size, abs=0.01)
    pixels = rasterize_page(page)
    assert pixels[..., 1].max() < 40
    rows, columns = find_color(pixels, RED).nonzero()
    assert np.ptp(rows) == pytest.approx(np.ptp(columns), abs=2)


@pytest.mark.parametrize("box", [(0, 0, 1, 0.6), (0, 0.4, 1, 0.6), (0, 0, 0.55, 1), (0.45, 0, 0.55, 1)])
def test_panel_is_legible_on_black_and_leaves_the_box_uncovered(box):
    image = create_image((100, 100), box, BLACK)
    _, page, empty = render_book([BookPage(image, words, "full-bleed", False, [box]) for words in (WORDS, "")])
    assert extract_text(page) == WORDS
    pixels = rasterize_page(page)
    assert np.array_equal(find_color(pixels, RED), find_color(rasterize_page(empty), RED))
    text = page.get_textpage()
    corners = np.reshape([text.get_rect(index) for index in range(text.count_rects())], (-1, 2)) / POINTS_PER_MM
    (left, bottom), (right, top) = corners.min(0).astype(int), corners.max(0).astype(int)
    background = pixels[207 - top : 212 - bottom, left - 2 : right + 3]
    assert np.vstack([*background[[0, -1]], background[:, 0], background[:, -1]]).min() > 200


def test_page_without_room_for_a_panel_is_framed():
    with pytest.warns(ScenewrightWarning, match="page 1 is framed"):
        page = render_book([BookPage(create_image((8, 8)), WORDS, "full-bleed", False, [(0, 0, 1, 1)])])[1]
    assert extract_text(page) == f"{WORDS} 1"
    assert find_color(rasterize_page(page)[:10], PAPER).all()


def test_crop_keeps_the_box():
    box = (0.78, 0.3, 0.2, 0.4)
    page = render_book([BookPage(create_image((200, 100), box), "", "full-bleed", False, [box])])[1]
    assert find_color(rasterize_page(page), RED).mean() == pytest.approx(0.4 * 0.4, abs=0.01)


def test_print_has_3_mm_of_bleed_around_the_same_trimmed_page():
    pages = [BookPage(create_image((74, 105), (0.1, 0.3, 0.5, 0.4)), WORDS)]
    printed = render_book(pages, "a5", layout="full-bleed", bleed=True)
    for page in printed:
        assert np.divide(page.get_trimbox(False), POINTS_PER_MM) == pytest.approx([3, 3, 151, 213], abs=0.01)
        assert np.divide(page.get_bleedbox(False), POINTS_PER_MM) == pytest.approx([0, 0, 154, 216], abs=0.01)
        assert page.get_mediabox() == page.get_bleedbox()
    pixels, screen = rasterize_page(printed[1]), rasterize_page(render_book(pages, "a5", layout="full-bleed")[1])
    assert find_color(np.vstack([*pixels[[0, -1]], pixels[:, 0], pixels[:, -1]]), BLUE).all()
    assert abs(pixels[3:208, 3:146] - screen[:205, :143]).mean() < 3


def test_printed_spread_is_two_facing_pages_with_its_text_on_one():
    image = create_image((80, 40))
    pages = [BookPage(image, f"Text {index}", spread=index in (1, 3)) for index in range(4)]
    with pytest.warns(ScenewrightWarning, match="a blank page precedes page 4"):
        document = render_book(pages, bleed=True)
    texts = [extract_text(page) for page in document]
    assert texts[:3] + texts[5:7] == ["Title", "", "Text 0 1", "Text 2 3", ""]
    assert (sorted(texts[3:5]), sorted(texts[7:])) == (["", "Text 1"], ["", "Text 3"])
    left, right = (rasterize_page(document[index])[-5] for index in (3, 4))  # the PDF's pages 4 and 5
    assert find_color(left[:205], BLUE).all()
    assert find_color(right[10:], RED).all()


@pytest.mark.parametrize("emoji", ["★", "🐶", "❤️", "👍🏽", "👨‍👩‍👧", "🇫🇷", "1️⃣", "🏳️‍🌈"])
def test_emoji_is_one_selectable_glyph(emoji):
    page = render_book([BookPage(create_image((8, 8)), emoji)])[1]
    assert extract_text(page).replace(" ", "") == emoji.replace("\ufe0f", "") + "1"
    rows, columns = (rasterize_page(page)[150:192].max(-1) < 235).nonzero()
    assert 3 <= np.ptp(rows) <= 8  # an em is 6.2 mm
    assert 3 <= np.ptp(columns) <= 9


def test_custom_font_precedes_the_builtin_fonts(tmp_path):
    (font := tmp_path / "custom.ttf").write_bytes(pymupdf_fonts.myfont("spacemo"))
    content = PdfRenderer([font]).render_pdf(Book("A", "", "a4", [BookPage(create_image((8, 8)), "One 🐶")]))
    assert set(re.findall(rb"/BaseFont /\w+\+(SpaceMono|NotoEmoji|FiraGO)", content)) == {b"SpaceMono", b"NotoEmoji"}
