import base64
import io
import re

from fontTools.ttLib import TTFont
from PIL import Image

from scenewright.story.book import Book, BookPage
from scenewright.story.html import render_html

IMAGE = Image.new("RGB", (40, 40))


def test_spread_is_cropped_and_its_panel_is_on_the_free_page():
    page = BookPage(IMAGE, "<b>One</b> 終", spread=True, avoid_boxes=[(0, 0, 0.5, 1)])
    [section] = re.findall("<section.*?</section>", render_html(Book("A", "", "square", [page])), re.DOTALL)
    assert "&lt;b&gt;One&lt;/b&gt; 終" in section
    assert float(re.search(r"--left: ([\d.]+)%", section)[1]) > 50
    assert Image.open(io.BytesIO(base64.b64decode(re.search('base64,(.*?)"', section)[1]))).size == (40, 20)


def test_embedded_fonts_have_every_character():
    html = render_html(Book("Zoë", "Жюли", "a4", [BookPage(IMAGE, "★ 🐶")]))
    fonts = [TTFont(io.BytesIO(base64.b64decode(data))) for data in re.findall('font/ttf;base64,(.*?)"', html)]
    assert set("ZoëЖюли★🐶") <= {chr(code_point) for font in fonts for code_point in font.getBestCmap()}
    assert len(html) < 200_000
