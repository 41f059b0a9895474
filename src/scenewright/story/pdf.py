"""Write a book as a PDF, for the screen or for a printer."""

import math
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from fpdf import FPDF
from fpdf.drawing_primitives import DeviceRGB
from PIL import Image

from scenewright.errors import warn
from scenewright.io.file_io import wrap_write_errors
from scenewright.story.book import BLEED, Book
from scenewright.story.fonts import EMOJI_SEQUENCE, Font, FontStack, read_font
from scenewright.story.geometry import Rect
from scenewright.story.page_layout import BookLayout, PageLayout
from scenewright.story.paragraphs import MM_PER_POINT, Line, StyledText
from scenewright.story.text_panel import TextBlock

PAPER_COLOR, TEXT_COLOR, MUTED_COLOR = (255, 252, 245), "#33302e", "#877f75"
PANEL_CORNER_RADIUS = 3.5  # millimeters
MIN_PIXELS_PER_MM = 110 / 25.4  # a coarser image is upscaled, because many PDF viewers do not interpolate


class _PdfPage(NamedTuple):
    """The part of `layout` that starts `offset` millimeters from its left edge. Without `layout`, a blank page."""

    layout: PageLayout | None
    size: tuple[float, float]
    offset: float = 0


class PdfRenderer:
    """`fonts` are TrueType or OpenType files, in fallback order. The built-in fonts follow them."""

    def __init__(self, fonts: Sequence[Path] = ()) -> None:
        self._fonts = [read_font(path) for path in fonts]

    def render_pdf(self, book: Book) -> bytes:
        layout = BookLayout(book, self._fonts)
        layout.check_glyphs()
        cover, pages = layout.build_cover(), list(layout.build_pages())
        if book.bleed:
            pdf_pages = [_PdfPage(cover, cover.size), *_paginate_for_print(pages, layout.paper_size)]
        else:
            pdf_pages = [_PdfPage(page, page.size) for page in (cover, *pages)]
        with (
            wrap_write_errors("the PDF's fonts to the temporary directory (TMPDIR)"),
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory,
        ):
            writer = _PdfWriter(book, Path(directory))
            for page in pdf_pages:
                writer.add_page(page)
            return bytes(writer.pdf.output())


def _paginate_for_print(layouts: Sequence[PageLayout], paper_size: tuple[float, float]) -> list[_PdfPage]:
    """Return the pages after the cover, of which the first is a left-hand page. A spread is two facing pages."""
    blank, pages = _PdfPage(None, paper_size), list[_PdfPage]()
    for index, layout in enumerate(layouts):
        if layout.is_spread and len(pages) % 2:
            if any(earlier.is_spread for earlier in layouts[:index]):
                warn(f"a blank page precedes page {index + 1}, because a spread must start on a left-hand page")
                pages.append(blank)
            else:
                pages.insert(0, blank)  # the inside of the cover
        offsets = (0, paper_size[0]) if layout.is_spread else (0,)
        pages += [_PdfPage(layout, paper_size, offset) for offset in offsets]
    return pages


class _PdfWriter:
    def __init__(self, book: Book, font_directory: Path) -> None:
        self._bleed, self._font_directory = BLEED if book.bleed else 0, font_directory
        self._families: dict[Font, str] = {}
        self.pdf = pdf = FPDF()
        pdf.c_margin = 0
        pdf.set_auto_page_break(False)
        pdf.set_page_background(DeviceRGB(*(channel / 255 for channel in PAPER_COLOR)))
        pdf.alias_nb_pages("")  # otherwise fpdf replaces "{nb}" in the text with the page count
        pdf.set_title(book.title)
        pdf.set_author(book.author)
        if book.bleed:
            pdf.set_display_mode("fullpage", "TwoPageRight")

    def add_page(self, page: _PdfPage) -> None:
        (width, height), bleed, layout = page.size, self._bleed, page.layout
        self.pdf.add_page(format=(width + 2 * bleed, height + 2 * bleed))
        if bleed:
            # fpdf has no setter for these boxes, but it writes each attribute of a page as an entry of its dictionary.
            vars(self.pdf.pages[self.pdf.page]).update(
                trim_box=_format_box(bleed, bleed, width + bleed, height + bleed),
                bleed_box=_format_box(0, 0, width + 2 * bleed, height + 2 * bleed),
            )
        if layout is None:
            return

        def translate_rect(rect: Rect) -> Rect:
            return rect._replace(left=rect.left + bleed - page.offset, top=rect.top + bleed)

        if layout.frame:
            self.pdf.image(
                _upscale_image(layout.image, layout.frame), *translate_rect(layout.frame), keep_aspect_ratio=True
            )
        else:
            image, rect = _extend_into_bleed(layout.image, Rect(0, 0, *layout.size), bleed)
            self.pdf.image(image, *translate_rect(rect))
        if layout.panel:
            if not 0 <= layout.panel.left - page.offset < width:  # it is on the other page of the spread
                return
            with self.pdf.local_context(fill_color=PAPER_COLOR):
                self.pdf.rect(*translate_rect(layout.panel), "F", True, PANEL_CORNER_RADIUS)
        for block in layout.blocks:
            self._draw_block(block._replace(rect=translate_rect(block.rect)))

    def _draw_block(self, block: TextBlock) -> None:
        style, rect = block.style, block.rect
        top = rect.top + (rect.height - style.line_height * len(block.lines)) / 2
        self.pdf.set_text_color(MUTED_COLOR if style.is_muted else TEXT_COLOR)
        for index, line in enumerate(block.lines):
            self._draw_line(line, style, rect.left + rect.width / 2, top + index * style.line_height)

    def _draw_line(self, line: Line, style: StyledText, center: float, top: float) -> None:
        """Draw each emoji sequence on its own: fpdf chooses a font per code point, which would split the sequence."""
        self.pdf.set_text_shaping(True, direction="rtl" if line.is_right_to_left else "ltr")
        parts = [part for part in EMOJI_SEQUENCE.split(line.text) if part]
        self.pdf.set_y(top)
        self.pdf.x = center - sum(map(style.measure_width, parts)) / 2
        for part in reversed(parts) if line.is_right_to_left else parts:
            self._select_fonts(style.fonts, part, style.font_size)
            self.pdf.cell(style.measure_width(part), style.line_height, part, align="C")

    def _select_fonts(self, stack: FontStack, text: str, font_size: float) -> None:
        """Embed only the fonts in use, since fpdf is slow to parse one."""
        fonts = stack.list_used_fonts(text)
        for font in fonts:
            if font not in self._families:
                family = self._families[font] = f"font{len(self._families)}"
                (path := self._font_directory / f"{family}.ttf").write_bytes(font.data)
                self.pdf.add_font(family, "", path)
        self.pdf.set_font(self._families[fonts[0]], size=font_size)
        self.pdf.set_fallback_fonts([self._families[font] for font in fonts[1:]])


def _format_box(*millimeters: float) -> str:
    return f"[{' '.join(f'{value / MM_PER_POINT:.2f}' for value in millimeters)}]"


def _upscale_image(image: Image.Image, rect: Rect) -> Image.Image:
    scale = math.ceil(MIN_PIXELS_PER_MM * min(rect.width / image.width, rect.height / image.height))
    return image.resize((scale * image.width, scale * image.height), Image.Resampling.LANCZOS)


def _extend_into_bleed(image: Image.Image, rect: Rect, bleed: float) -> tuple[Image.Image, Rect]:
    """Mirror the edges of `image`, which covers `rect`, so that the trimmed page shows all of it."""
    image = _upscale_image(image.convert("RGB"), rect)
    padding = math.ceil(bleed * max(image.width / rect.width, image.height / rect.height))
    pixels = np.pad(np.asarray(image), ((padding, padding), (padding, padding), (0, 0)), "symmetric")
    x, y = padding * rect.width / image.width, padding * rect.height / image.height
    return Image.fromarray(pixels), Rect(rect.left - x, rect.top - y, rect.width + 2 * x, rect.height + 2 * y)
