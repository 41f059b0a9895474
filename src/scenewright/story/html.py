"""Write a book as one HTML page, with embedded images and fonts."""

import base64
from collections.abc import Sequence
from pathlib import Path

from scenewright.io.html import render_template
from scenewright.story.book import Book
from scenewright.story.fonts import FontStack, read_font
from scenewright.story.page_layout import BookLayout
from scenewright.story.paragraphs import normalize_text
from scenewright.story.text_panel import VERTICAL_PADDING

PRINTABLE_ASCII = "".join(map(chr, range(32, 127)))  # always embedded, so that text edited in the file keeps its font


def render_html(book: Book, fonts: Sequence[Path] = ()) -> str:
    """`fonts` are as for `PdfRenderer`. The browser supplies any character that no font has."""
    layout = BookLayout(book, [read_font(path) for path in fonts])
    regular_text = " ".join([book.author, *(page.words for page in book.pages)])
    return render_template(
        "story/book.html",
        book=book,
        cover=layout.build_cover(),
        pages=layout.build_pages(),
        fonts={
            "text": _encode_fonts(layout.regular_fonts, regular_text),
            "title": _encode_fonts(layout.bold_fonts, book.title),
        },
        vertical_padding=VERTICAL_PADDING,
    )


def _encode_fonts(stack: FontStack, text: str) -> list[str]:
    """Return in base64 a subset of each font that `text` needs. With these, a panel has the same size as in the PDF."""
    text = f"{PRINTABLE_ASCII} {normalize_text(text)}"
    return [base64.b64encode(font.create_subset(text + "\ufe0f")).decode() for font in stack.list_used_fonts(text)]
