"""The studio's request and response bodies. Class names are public: they are the OpenAPI schema names."""

from typing import Annotated, Any, Literal

from pydantic import Base64Bytes, BaseModel, Field

from scenewright.scene.attributes import Attributes
from scenewright.scene.operations import Box
from scenewright.story.book import MAX_PAGE_TEXT_LENGTH, MAX_PAGES, MAX_TITLE_LENGTH, Layout, PaperSize
from scenewright.studio.canvas import MAX_SIDE, Canvas, StrictModel

MAX_VARIATIONS = 8
MAX_AVOID_BOXES = 1000

Base64File = Annotated[Base64Bytes, Field(description="A file's bytes, in base64.")]


class ForModel(StrictModel):
    model: str | None = Field(None, description="A name from `/api/models`. Defaults to the first.")


class _GenerationOptions(ForModel):
    canvas: Canvas | None = None
    seed: int | None = None
    guidance: float | None = None
    client: str | None = Field(None, max_length=100, description="Supersedes this client's pending request.")


class GenerateRequest(_GenerationOptions):
    text: str = ""
    size: Annotated[int, Field(ge=1, le=2 * MAX_SIDE)] | None = Field(None, description="The longer side in px.")
    count: int = Field(1, ge=1, le=MAX_VARIATIONS)


class EditRequest(_GenerationOptions):
    picture: Base64File
    text: str | None = None


class OpenRequest(ForModel):
    kind: Literal["picture", "scene"] | None = Field(
        None, description="By default it is detected, and an image goes to the first model that can read it."
    )
    name: str = Field(max_length=255, description="Used for its extension and in errors; never opened.")
    content: Base64File


class SceneRequest(ForModel):
    canvas: Canvas


class BookPageRequest(StrictModel):
    picture: Base64File
    words: str = Field("", max_length=MAX_PAGE_TEXT_LENGTH)
    layout: Layout | None = Field(None, description="Defaults to the book's.")
    spread: bool | None = Field(None, description="Defaults to the book's.")
    avoid_boxes: Annotated[list[Box], Field(max_length=MAX_AVOID_BOXES)] | None = Field(
        None, description="What the text must not cover. Defaults to the instances in the picture's metadata."
    )


class BookRequest(StrictModel):
    title: str = Field(max_length=MAX_TITLE_LENGTH)
    author: str = Field("", max_length=MAX_TITLE_LENGTH)
    paper: PaperSize = "square"
    layout: Layout = "framed"
    spread: bool = Field(False, description="Each picture spans two facing pages.")
    bleed: bool = Field(False, description="The PDF is for a printer, with 3 mm of bleed.")
    format: Literal["pdf", "html"] = "pdf"
    pages: list[BookPageRequest] = Field(min_length=1, max_length=MAX_PAGES)


class DrawnThing(BaseModel):
    label: int
    box: Box
    look: Attributes
    stamp_index: int | None = Field(description="In the picture's `canvas`, or in the request's if that is null.")


class DrawnPicture(BaseModel):
    png: str = Field(description="The PNG file in base64, with the metadata that an edit needs.")
    width: int
    height: int
    text: str
    seed: str = Field(description="A decimal string, because JavaScript rounds integers above 2**53.")
    guidance: float
    things: list[DrawnThing]
    canvas: Canvas | None = Field(description="The image's scene, or null if it equals the request's.")


class Answer(BaseModel):
    model: str | None = Field(default=None, description="The model that opened the file.")
    pictures: list[DrawnPicture] = []
    canvas: Canvas | None = None
    notes: list[str] = Field(default=[], description="Warnings, such as ignored words or classes.")


class KnownClass(BaseModel):
    label: int
    name: str
    colour: str
    thing: bool


class KnownKind(BaseModel):
    """A name for a class with attributes, such as lion."""

    name: str
    label: int
    look: Attributes
    aliases: list[str] = Field(description="Its synonyms and plurals.")


class Options(BaseModel):
    models: list[str]
    papers: dict[str, tuple[float, float]] = Field(description="Width and height in millimeters, by name.")


class ModelFacts(BaseModel):
    name: str
    classes: list[KnownClass]
    kinds: list[KnownKind]
    info: dict[str, Any] = Field(description="The output of `scenewright info --json`.")
    example_text: str
    example: Canvas
