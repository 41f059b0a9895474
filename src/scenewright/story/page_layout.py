"""Position the image and the text of each page, for both the PDF and the HTML."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from PIL import Image

from scenewright.errors import warn
from scenewright.story.book import Book, BookPage, get_trim_size
from scenewright.story.fonts import Font, FontStack
from scenewright.story.geometry import Rect, crop_to_page
from scenewright.story.locations import prefix_errors
from scenewright.story.paragraphs import MIN_FONT_SIZE, StyledText, normalize_text
from scenewright.story.text_panel import TextBlock, place_panel

MARGIN_FRACTION = 0.075  # of the paper's shorter side
PANEL_MARGIN_FRACTION = 0.055  # the same, from a text panel to the trimmed edge or the gutter
TEXT_INSET = 1.0  # millimeters, on the left and right of a framed page's text
POINTS_PER_PAPER_MM = 1 / 12  # the largest font size, relative to the paper's shorter side
TITLE_SCALE = 2.2
PANEL_TITLE_LEADING = 1.2


class PageLayout(NamedTuple):
    """`size` is the trimmed page or spread, in millimeters. A full-bleed page has no `frame`, and `image` covers it."""

    size: tuple[float, float]
    image: Image.Image
    frame: Rect | None
    blocks: Sequence[TextBlock]
    panel: Rect | None = None
    is_spread: bool = False


class BookLayout:
    """`custom_fonts` are used before the built-in fonts."""

    def __init__(self, book: Book, custom_fonts: Sequence[Font] = ()) -> None:
        self.book, self.paper_size = book, get_trim_size(book.paper)
        self.regular_fonts, self.bold_fonts = FontStack(custom_fonts), FontStack(custom_fonts, is_bold=True)
        self._max_font_size = POINTS_PER_PAPER_MM * min(self.paper_size)

    def check_glyphs(self) -> None:
        """Raise if no font has one of the book's characters."""
        texts = {"title": self.book.title, "author": self.book.author}
        texts |= {f"page {number}, words": page.words for number, page in enumerate(self.book.pages, start=1)}
        for location, text in texts.items():
            with prefix_errors(location):
                (self.bold_fonts if location == "title" else self.regular_fonts).check_glyphs(normalize_text(text))

    def check_text_fits(self) -> None:
        """Raise if a text is too long for a framed page, to which any page can fall back. Images are not used."""
        self._fit_cover_texts()
        self._font_size  # noqa: B018

    def build_cover(self) -> PageLayout:
        page, texts = self.book.cover_page or self.book.pages[self.book.cover - 1], self._fit_cover_texts()
        if self.book.has_full_bleed_cover:
            panel_texts = [replace(texts[0], leading=PANEL_TITLE_LEADING), texts[1]]
            if layout := self._build_full_bleed(page, panel_texts, False, "the cover"):
                return layout
        title_rect, frame, author_rect = _get_cover_rects(self.paper_size)
        blocks = [_build_block(text, rect) for text, rect in zip(texts, (title_rect, author_rect), strict=True)]
        return PageLayout(self.paper_size, page.image, frame, blocks)

    def build_pages(self) -> Iterator[PageLayout]:
        frame, text_rect, footer_rect = _get_page_rects(self.paper_size)
        for number, page in enumerate(self.book.pages, start=1):
            text, layout = StyledText(page.words, self.regular_fonts, self._font_size), None
            if self.book.get_layout(page) == "full-bleed":
                layout = self._build_full_bleed(page, [text], self.book.is_spread(page), f"page {number}")
            footer = StyledText(str(number), self.regular_fonts, MIN_FONT_SIZE, is_muted=True)
            blocks = [_build_block(text, text_rect), _build_block(footer, footer_rect)]
            yield layout or PageLayout(self.paper_size, page.image, frame, blocks)

    @cached_property
    def _font_size(self) -> float:
        """The largest font size at which the text of every page fits."""
        text, rect = StyledText("", self.regular_fonts, self._max_font_size), _get_page_rects(self.paper_size)[1]
        for number, page in enumerate(self.book.pages, start=1):
            text = _fit_text(replace(text, text=page.words), rect, f"page {number}, words")
        return text.font_size

    def _fit_cover_texts(self) -> list[StyledText]:
        title_rect, _, author_rect = _get_cover_rects(self.paper_size)
        title = StyledText(self.book.title, self.bold_fonts, TITLE_SCALE * self._max_font_size, is_bold=True)
        author = StyledText(self.book.author, self.regular_fonts, self._max_font_size)
        return [_fit_text(title, title_rect, "title"), _fit_text(author, author_rect, "author")]

    def _build_full_bleed(
        self, page: BookPage, texts: Sequence[StyledText], is_spread: bool, location: str
    ) -> PageLayout | None:
        """Return None if every possible text panel would cover one of `page.avoid_boxes`."""
        size = get_trim_size(self.book.paper, is_spread)
        image, boxes = crop_to_page(page.image, page.avoid_boxes, size)
        if not (texts := [text for text in texts if normalize_text(text.text)]):
            return PageLayout(size, image, None, [], None, is_spread)
        (width, height), margin = self.paper_size, PANEL_MARGIN_FRACTION * min(self.paper_size)
        lefts = (margin, width + margin) if is_spread else (margin,)
        areas = [Rect(left, margin, width - 2 * margin, height - 2 * margin) for left in lefts]
        if panel := place_panel(texts, image, size, areas, boxes):
            return PageLayout(size, image, None, panel.blocks, panel.rect, is_spread)
        warn(f"{location} is framed, because its text would cover an object; shorten the text or leave more background")
        return None


def _fit_text(text: StyledText, rect: Rect, location: str) -> StyledText:
    with prefix_errors(location):
        return text.shrink_to_fit(rect.width - 2 * TEXT_INSET, rect.height)


def _build_block(text: StyledText, rect: Rect) -> TextBlock:
    return TextBlock(text, text.wrap_lines(rect.width - 2 * TEXT_INSET), rect)


def _get_page_rects(paper_size: tuple[float, float]) -> tuple[Rect, Rect, Rect]:
    """Return the rectangles of a framed page's image, text and page number."""
    margin = MARGIN_FRACTION * min(paper_size)
    width, height = (side - 2 * margin for side in paper_size)
    footer = Rect(margin, margin + height, width, 0.6 * margin)
    if width > height:
        side = min(height, 0.6 * width)
        text = Rect(2 * margin + side, margin, width - side - margin, height)
        return Rect(margin, margin, side, height), text, footer
    side = min(width, 0.72 * height)
    text = Rect(margin, 1.3 * margin + side, width, height - side - 0.3 * margin)
    return Rect(margin, margin, width, side), text, footer


def _get_cover_rects(paper_size: tuple[float, float]) -> list[Rect]:
    """Return the rectangles of a framed cover's title, image and author."""
    margin = MARGIN_FRACTION * min(paper_size)
    width, height = (side - 2 * margin for side in paper_size)
    fractions = ((0, 0.2), (0.22, 0.68), (0.92, 0.08))
    return [Rect(margin, margin + top * height, width, extent * height) for top, extent in fractions]
