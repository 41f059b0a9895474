"""Read and validate a story's YAML file."""

from pathlib import Path
from typing import Annotated, Any, get_args

from PIL import Image
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, ValidationError

from scenewright.errors import ScenewrightError, format_suggestions
from scenewright.io.file_io import PathLike, reject_newer_version
from scenewright.io.yaml_io import read_yaml
from scenewright.models.validation import MAX_PROMPT_LENGTH, MAX_SEED
from scenewright.story.book import MAX_PAGE_TEXT_LENGTH, MAX_PAGES, MAX_TITLE_LENGTH, Book, BookPage, Layout, PaperSize

MAX_CHARACTERS = 100
TEXT_FIELDS = ("title", "author", "characters", "words", "prompt", "changes")

Seed = Annotated[int, Field(ge=0, le=MAX_SEED)]
Prompt = Annotated[str, Field(max_length=MAX_PROMPT_LENGTH)]
StringList = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
ShortText = Annotated[str, StringConstraints(strip_whitespace=True, max_length=MAX_TITLE_LENGTH)]


def _normalize_layout(value: object) -> str:
    if (name := "-".join(str(value).lower().replace("_", " ").split())) not in get_args(Layout):
        raise ValueError(f"choose framed or full-bleed, not {value!r}; a double page is `spread: true`")
    return name


LayoutName = Annotated[Layout, BeforeValidator(_normalize_layout)]


class _StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class SceneEditsSpec(_StrictModel):
    replace: StringList = []
    remove: StringList = []
    move: StringList = []
    add: StringList = []
    look: StringList = []


class PageSpec(_StrictModel):
    words: str = Field("", max_length=MAX_PAGE_TEXT_LENGTH)
    prompt: Prompt = ""
    scene: Any = None  # a path, or an inline YAML scene
    changes: SceneEditsSpec | None = None
    picture: str = ""
    seed: Seed | None = None
    layout: LayoutName | None = None
    spread: bool | None = None


class StorySpec(_StrictModel):
    version: int = Field(1, ge=1, le=1)
    title: Annotated[ShortText, Field(min_length=1)]
    author: ShortText = ""
    paper: PaperSize = "square"
    layout: LayoutName = "framed"
    spread: bool = False
    font: StringList = []
    cover: int = Field(1, ge=1)
    seed: Seed = 0
    characters: dict[Annotated[ShortText, Field(min_length=1)], Prompt] = Field({}, max_length=MAX_CHARACTERS)
    pages: list[PageSpec] = Field(min_length=1, max_length=MAX_PAGES)

    def build_book(self) -> Book:
        """Return the book with a placeholder for each image."""
        placeholder = Image.new("RGB", (1, 1))
        pages = [BookPage(placeholder, page.words, page.layout, page.spread) for page in self.pages]
        return Book(self.title, self.author, self.paper, pages, self.cover, self.layout, self.spread)


def read_story(path: PathLike) -> StorySpec:
    content = read_yaml(path, TEXT_FIELDS)
    if not isinstance(content, dict):
        raise ScenewrightError(f"{path} is not a story: it needs a title and a list of pages")
    reject_newer_version(content, 1, path)
    try:
        spec = StorySpec.model_validate(content)
    except ValidationError as error:
        raise ScenewrightError(_format_validation_error(Path(path), error)) from error
    if spec.cover > len(spec.pages):
        raise ScenewrightError(f"{path}, cover: there is no page {spec.cover}")
    for number, page in enumerate(spec.pages, start=1):
        if problem := _find_conflict(page, spec.pages[number - 2] if number > 1 else None):
            raise ScenewrightError(f"{path}, page {number}, {problem}")
    return spec


def _find_conflict(page: PageSpec, previous: PageSpec | None) -> str | None:
    if page.picture and (page.prompt or page.scene or page.changes):
        return "picture: a page with `picture` takes no prompt, scene or changes"
    if page.spread and page.layout == "framed":
        return "spread: a spread is always full-bleed, so this page cannot have `layout: framed` too"
    if page.changes and page.scene:
        return "changes: they apply to the previous page, so this page cannot have a scene too"
    if page.changes and (previous is None or previous.picture):
        return "changes: there is no generated page directly before this one"
    if not (page.picture or page.prompt.strip() or page.scene or page.changes):
        return "prompt: say what to draw, with a prompt, a scene or changes"
    return None


def _format_validation_error(path: Path, error: ValidationError) -> str:
    """Report an unknown field first: a misspelling is the likely cause of a missing field."""
    first = min(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
    location, message = [str(part) for part in first["loc"]], first["msg"].removeprefix("Value error, ")
    if first["type"] == "extra_forbidden":
        fields = (StorySpec, PageSpec, SceneEditsSpec)[(len(location) > 1) + (len(location) > 3)].model_fields
        message = f"no such field{format_suggestions(location[-1], fields)}; there are {', '.join(fields)}"
    elif first["type"] == "model_type":
        message = "write it as fields, each on a line like `name: value`"
    if location[0] == "pages" and len(location) > 1:
        location[:2] = [f"page {int(location[1]) + 1}"]
    return f"{', '.join([str(path), *location])}: {message}"
