"""A book's images, text and layout options: the input of `PdfRenderer.render_pdf` and `render_html`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

from PIL import Image
from pydantic import AfterValidator

from scenewright.scene.operations import Box
from scenewright.scene.scene import Scene

MAX_PAGES = 200
MAX_PAGE_TEXT_LENGTH = 5000  # characters on a page; the paper size sets a lower limit
MAX_TITLE_LENGTH = 200
BLEED = 3.0  # millimeters beyond each trimmed edge

_PORTRAIT_SIZES = {"a4": (210.0, 297.0), "a5": (148.0, 210.0), "letter": (215.9, 279.4)}  # millimeters
_LANDSCAPE_SIZES = {f"{name} landscape": (height, width) for name, (width, height) in _PORTRAIT_SIZES.items()}
PAPER_SIZES = {"square": (210.0, 210.0), **_PORTRAIT_SIZES, **_LANDSCAPE_SIZES}


def _validate_paper(name: str) -> str:
    if (name := " ".join(name.lower().replace("-", " ").split())) not in PAPER_SIZES:
        raise ValueError(f"choose one of {', '.join(PAPER_SIZES)}")
    return name


PaperSize = Annotated[str, AfterValidator(_validate_paper)]
Layout = Literal["framed", "full-bleed"]


class BookPage(NamedTuple):
    """A `layout` or `spread` of None takes the book's value.

    A full-bleed `image` of another aspect ratio than `get_trim_size` is cropped. `avoid_boxes` are the parts of `image`
    that the crop keeps and the text panel does not cover, if possible; see `list_instance_boxes`.
    """

    image: Image.Image
    words: str
    layout: Layout | None = None
    spread: bool | None = None
    avoid_boxes: Sequence[Box] = ()


@dataclass(frozen=True)
class Book:
    """`cover` is the number, from 1, of the page whose image is also on the cover.

    `cover_page`, if given, supplies the cover's image instead. A spread is a full-bleed image across two facing pages,
    whatever `layout` is. With `bleed`, the PDF is for a printer: it has `BLEED` millimeters of bleed, and each spread
    is two pages.
    """

    title: str
    author: str
    paper: str
    pages: Sequence[BookPage]
    cover: int = 1
    layout: Layout = "framed"
    spread: bool = False
    bleed: bool = False
    cover_page: BookPage | None = None

    @property
    def has_full_bleed_cover(self) -> bool:
        return self.spread or self.layout == "full-bleed"

    def is_spread(self, page: BookPage) -> bool:
        """A page with its own `layout` does not take the book's `spread`."""
        return self.spread and page.layout is None if page.spread is None else page.spread

    def get_layout(self, page: BookPage) -> Layout:
        if self.is_spread(page):
            return "full-bleed"
        return page.layout or ("full-bleed" if self.spread else self.layout)


def get_trim_size(paper: str, spread: bool = False) -> tuple[float, float]:
    """Return the width and height in millimeters of one page of `paper`, or of two facing pages."""
    width, height = PAPER_SIZES[paper]
    return 2 * width if spread else width, height


def list_instance_boxes(scene: Scene) -> list[Box]:
    """Return the `avoid_boxes` of an image that was generated from `scene`."""
    return [instance.get_box(scene.size) for instance in scene.layers.list_instances()]
