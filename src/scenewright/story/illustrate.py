"""`illustrate`: generate a story's images, PDF and HTML page."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from scenewright.errors import ScenewrightError
from scenewright.io.file_io import PathLike, check_writable, write_bytes
from scenewright.io.image_io import flatten_alpha, read_image
from scenewright.models.base import Pipeline
from scenewright.models.output import Picture
from scenewright.models.validation import check_type
from scenewright.scene.classes import ClassList
from scenewright.story.book import Book, BookPage, get_trim_size, list_instance_boxes
from scenewright.story.html import render_html
from scenewright.story.html_file import check_html_replaceable, write_html
from scenewright.story.locations import prefix_errors, prefix_messages
from scenewright.story.page_images import generate_page_images, remove_stale_images
from scenewright.story.page_resolution import ResolvedPage, resolve_pages
from scenewright.story.pdf import PdfRenderer
from scenewright.story.scene_fitting import fit_scene_to_page
from scenewright.story.schema import read_story
from scenewright.story.validation import check_story

COVER_NUMBER = 0  # in the file name of an image that is generated for the cover alone


def illustrate(story: PathLike, output: PathLike, model: Pipeline, *, bleed: bool = False) -> list[Path]:
    """Write BOOK.pdf, BOOK.html and the images in BOOK-pictures/, and return those paths.

    With `bleed`, the PDF is for a printer. An unchanged page is not generated again.
    """
    check_type("bleed", bleed, bool, "True or False")
    if not isinstance(model, Pipeline):
        raise ScenewrightError(f"model must be the result of scenewright.load, got {type(model).__name__}")
    story, output, model = Path(story), Path(output), model.require_scenes()
    if output.suffix.lower() != ".pdf":
        raise ScenewrightError(f"cannot write {output}: a book's file name must end in .pdf")
    html, image_directory = output.with_suffix(".html"), output.with_name(f"{output.stem}-pictures")
    for path in (output, html, image_directory / "page.png"):
        check_writable(path)
    check_html_replaceable(html)

    spec = read_story(story)
    check_story(spec, story, model.classes.add_kinds(model.kinds))
    book = replace(spec.build_book(), bleed=bleed)
    pictures = {number: story.parent / page.picture for number, page in enumerate(spec.pages, start=1) if page.picture}
    pages = dict(enumerate(book.pages, start=1))
    for number, picture in pictures.items():
        with prefix_errors(f"{story}, page {number}, picture"):
            pages[number] = _load_own_picture(pages[number], picture, model.classes)

    resolved = _fit_scenes(resolve_pages(spec, story, model), book)
    files = generate_page_images(resolved, image_directory, model)
    for number, file in files.items():
        image, boxes = flatten_alpha(read_image(file)), list_instance_boxes(resolved[number].scene)
        pages[number] = pages.get(number, BookPage(image, ""))._replace(image=image, avoid_boxes=boxes)
    book = replace(book, cover_page=pages.pop(COVER_NUMBER, None), pages=list(pages.values()))

    fonts = [story.parent / font for font in spec.font]
    with prefix_messages(str(story)):
        pdf_content, html_content = PdfRenderer(fonts).render_pdf(book), render_html(book, fonts)
    write_bytes(output, pdf_content)
    write_html(html, html_content)
    remove_stale_images(image_directory, files.values(), pictures.values(), model)
    return [output, html, *([image_directory] if resolved else [])]


def _load_own_picture(page: BookPage, path: Path, classes: ClassList) -> BookPage:
    """An image that Scenewright generated has its scene in its metadata, and so has boxes to avoid."""
    image = read_image(path)
    page = page._replace(image=flatten_alpha(image))
    with suppress(ScenewrightError):  # invalid metadata does not prevent printing the pixels
        if picture := Picture.from_metadata(image, path, classes):
            return page._replace(avoid_boxes=list_instance_boxes(picture.scene))
    return page


def _fit_scenes(resolved: Sequence[ResolvedPage | None], book: Book) -> dict[int, ResolvedPage]:
    """Return by page number the inputs of each image to generate. A full-bleed page's scene has its aspect ratio."""

    def fit_page(page: ResolvedPage, is_spread: bool) -> ResolvedPage:
        return page._replace(scene=fit_scene_to_page(page.scene, get_trim_size(book.paper, is_spread), is_spread))

    fitted = {}
    for number, (inputs, page) in enumerate(zip(resolved, book.pages, strict=True), start=1):
        if inputs:
            fitted[number] = inputs if book.get_layout(page) == "framed" else fit_page(inputs, book.is_spread(page))
    source = resolved[book.cover - 1]
    if source and book.has_full_bleed_cover and (cover := fit_page(source, False)) != fitted[book.cover]:
        fitted[COVER_NUMBER] = cover
    return fitted
