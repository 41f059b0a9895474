"""Builds a `Book` from a request."""

from scenewright.errors import ScenewrightError
from scenewright.io.file_io import InMemoryFile
from scenewright.io.image_io import MAX_PIXELS, flatten_alpha, read_image
from scenewright.scene.io.png_metadata import deserialize_scene
from scenewright.scene.scene import Scene
from scenewright.story.book import Book, BookPage, list_instance_boxes
from scenewright.studio import schemas

MAX_BOOK_PIXELS = 4 * MAX_PIXELS


def build_book(request: schemas.BookRequest) -> Book:
    pages: list[BookPage] = []
    for page_number, page in enumerate(request.pages, start=1):
        image = read_image(file := InMemoryFile(page.picture, f"the picture of page {page_number}"))
        boxes = page.avoid_boxes
        if boxes is None and (saved := deserialize_scene(image, str(file))):
            boxes = list_instance_boxes(Scene(*saved))
        pages.append(BookPage(flatten_alpha(image), page.words, page.layout, page.spread, boxes or ()))
        if sum(item.image.width * item.image.height for item in pages) > MAX_BOOK_PIXELS:
            raise ScenewrightError(f"pages 1 to {page_number} exceed a book's {MAX_BOOK_PIXELS / 1e6:.0f} megapixels")
    return Book(
        request.title,
        request.author,
        request.paper,
        pages,
        layout=request.layout,
        spread=request.spread,
        bleed=request.bleed,
    )
