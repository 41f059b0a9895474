import errno
import shutil
from pathlib import Path

import pypdfium2
import pytest
from PIL import Image, ImageDraw

from scenewright import Picture, ScenewrightError, ScenewrightWarning
from scenewright.story.book import PAPER_SIZES, Book, BookPage
from scenewright.story.illustrate import illustrate
from scenewright.story.page_resolution import resolve_pages
from scenewright.story.pdf import PdfRenderer
from scenewright.story.schema import read_story

EXAMPLE = Path(__file__).parents[2] / "examples/story.yaml"
STORY = """
title: Zoë & <Rex>
characters:
  Zoë: a girl with ginger hair in a blue dress
  Rex: a black dog
pages:
  - words: One {nb} **day**.
    prompt: Zoë and Rex in a meadow
  - words: "Привет, καλημέρα, żółć"
    prompt: Rex at night
    changes: {remove: Zoë, move: "Rex@0.1,0.5,0.4,0.4"}
  - words: The end.
    scene: [sky, sand: [0, 0.6, 1, 0.4], zoë: [0.3, 0.4, 0.3, 0.45]]
"""


def extract_page_texts(pdf):
    return [page.get_textpage().get_text_bounded() for page in pypdfium2.PdfDocument(pdf)]


def test_book_has_selectable_text_and_consistent_characters(make_book, tmp_path):
    assert make_book(STORY) == ["girl and dog in a meadow", "dog at night", ""]
    texts = extract_page_texts(tmp_path / "book.pdf")
    for text, words in zip(
        texts, ("Zoë & <Rex>", "One {nb} **day**.", "Привет, καλημέρα, żółć", "The end."), strict=True
    ):
        assert words in text
    assert "Zoë &amp; &lt;Rex&gt;" in (tmp_path / "book.html").read_text("utf-8")
    pictures = [Picture.open(file) for file in sorted((tmp_path / "book-pictures").iterdir())]
    attributes_by_page = [
        {
            attributes["kind"]: [attributes.get(name) for name in ("colour", "hair", "hairstyle", "skin")]
            for attributes in picture.looks.values()
        }
        for picture in pictures
    ]
    assert attributes_by_page[0] == attributes_by_page[1] | attributes_by_page[2]
    assert (attributes_by_page[0]["girl"][:2], attributes_by_page[0]["dog"][0]) == (["blue", "ginger"], "black")


def test_cp1252_story_keeps_its_accents(make_book, tmp_path):
    make_book("title: Zoë at the café\r\npages:\r\n- {prompt: a dog, words: “Voilà!” she said.}", "cp1252")
    assert [text.splitlines()[0] for text in extract_page_texts(tmp_path / "book.pdf")] == [
        "Zoë at the café",
        "“Voilà!” she said.",
    ]


def test_only_changed_pages_are_regenerated_and_retouched_images_are_kept(make_book, tmp_path):
    make_book(STORY)
    assert make_book(STORY.replace("The end.", "Fin.").replace("\n", "\r\n"), "utf-16") == []
    first, _, third = sorted((tmp_path / "book-pictures").iterdir())
    Image.new("RGB", (64, 64), "red").save(third)
    longer = STORY.replace("at night", "at sunset").replace(
        "  - words: The end", "  - prompt: a bus\n  - words: The end"
    )
    assert make_book(longer) == ["dog at sunset", "a bus"]
    files = sorted((tmp_path / "book-pictures").iterdir())
    assert ([file.name[:3] for file in files], files[0]) == (["001", "002", "003", "004"], first)
    assert Image.open(files[3]).size == (64, 64)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("prompt: Rex at", "promt: Rex at", r"page 2, promt: no such field \(did you mean prompt"),
        ("sand:", "snad:", "page 3, scene: the list, entry 2: unknown class 'snad'"),
        ("remove: Zoë", "remove: cow", "page 2, changes: the scene has no cow"),
        ("The end.", "終わり", "page 3, words: no font has the character 終 .* Noto Sans CJK"),
        ("The end.", "word " * 900, "page 3, words: too long for this paper"),
        ("a black dog", "an empty landscape", "characters, rex: storybook knows no character"),
        ("a black dog", "a wombat", "characters, rex: .*knows no character like 'a wombat'"),
        ("characters:", "paper: A9\ncharacters:", "paper: choose one of square, a4"),
        ("characters:", "font: story.yaml\ncharacters:", "font: cannot read the font"),
        (
            "    prompt: Zoë and Rex in a meadow",
            "    changes: {remove: dog}",
            "page 1, changes: there is no generated page",
        ),
        ("    prompt: Zoë and Rex in a meadow", "", "page 1, prompt: say what to draw"),
        ("characters:", "layout: spread\ncharacters:", "layout: choose framed or full-bleed.* `spread: true`"),
        ("The end.", "A\n    layout: framed\n    spread: true", "page 3, spread: a spread is always full-bleed"),
        ("title: Zoë & <Rex>", "", "title: Field required"),
    ],
)
def test_error_names_page_and_field_before_generation(make_book, tmp_path, old, new, message):
    with pytest.raises(ScenewrightError, match=message):
        make_book(STORY.replace(old, new))
    assert [file.name for file in tmp_path.iterdir()] == ["story.yaml"]


def test_foreign_html_file_is_not_overwritten(make_book, tmp_path):
    (tmp_path / "book.html").write_text("mine")
    with pytest.raises(ScenewrightError, match="not a page that Scenewright made"):
        make_book(STORY)


def test_full_bleed_images_have_the_page_aspect_ratio_at_the_largest_size(make_book, tmp_path):
    story = """
title: A
paper: a4
spread: true
pages:
- {prompt: a dog, words: One.}
- {changes: {add: "cat@0,0.6,0.3,0.3"}, layout: full-bleed}
- {prompt: a bus, layout: framed}
"""
    assert len(make_book(story)) == 4
    files = sorted((tmp_path / "book-pictures").iterdir())
    assert [file.name[:3] for file in files] == ["000", "001", "002", "003"]
    sizes = [side for file in files for side in Image.open(file).size]
    assert sizes == pytest.approx([896, 1268, 1268, 896, 896, 1268, 1024, 1024], abs=2)
    assert make_book(story, bleed=True) == []
    assert len(extract_page_texts(tmp_path / "book.pdf")) == 5


def test_square_page_keeps_its_image_and_the_panel_avoids_its_instances(make_book, tmp_path):
    story = "title: A\npages:\n- {words: One., scene: [sky, kite: [0, 0, 0.6, 0.6], kite: [0.6, 0, 0.4, 0.4]]}"
    make_book(story)
    assert make_book(f"layout: Full Bleed\n{story}") == []
    [file] = (tmp_path / "book-pictures").iterdir()
    shutil.copy(file, tmp_path / "own.png")
    generated = (tmp_path / "book.pdf").read_bytes()
    make_book(f"layout: full-bleed\n{OWN_IMAGE}")
    for pdf in (generated, tmp_path / "book.pdf"):
        page = pypdfium2.PdfDocument(pdf)[1]
        assert page.get_textpage().get_charbox(0)[3] < 0.4 * page.get_height()


def test_identical_pages_are_generated_once(make_book, tmp_path):
    assert make_book("title: A\npages: [prompt: a dog, prompt: a dog]") == ["a dog"]
    first, second = (tmp_path / "book-pictures").iterdir()
    assert first.read_bytes() == second.read_bytes()


ONE_PAGE = "title: A\npages:\n- prompt: a dog\n  words: One."
OWN_IMAGE = "title: A\npages:\n- picture: own.png\n  words: One."


def test_html_file_is_updated_until_the_user_edits_it(make_book, tmp_path):
    html = tmp_path / "book.html"
    Image.new("RGB", (8, 8)).save(tmp_path / "own.png")
    make_book(OWN_IMAGE)
    make_book(OWN_IMAGE.replace("One.", "Two."))
    assert "Two." in html.read_text()
    html.write_text(edited := html.read_text().replace("Two.", "Mine."))
    with pytest.warns(ScenewrightWarning, match="book.html has been edited"):
        make_book(OWN_IMAGE.replace("One.", "Three."))
    assert html.read_text() == edited
    assert "Three." in extract_page_texts(tmp_path / "book.pdf")[1]


def test_html_file_without_a_checksum_is_backed_up(make_book, tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "own.png")
    (tmp_path / "book.backup-1.html").write_text("older")
    (tmp_path / "book.html").write_text(old := '<meta name="generator" content="Scenewright">Mine.')
    with pytest.warns(ScenewrightWarning, match="copied to .*backup-2"):
        make_book(OWN_IMAGE)
    assert [file.read_text() for file in sorted(tmp_path.glob("*backup*"))] == ["older", old]
    assert "One." in (tmp_path / "book.html").read_text()


def test_image_edited_at_the_page_seed_is_never_deleted(make_book, storybook, tmp_path):
    make_book(ONE_PAGE)
    [file] = (tmp_path / "book-pictures").iterdir()
    original = Picture.open(file, storybook.classes)
    mask = Image.new("L", original.image.size)
    ImageDraw.Draw(mask).rectangle((0, 0, mask.width, mask.height // 8), 255)
    edited = storybook.edit(original, mask=mask, seed=original.seed)
    assert (edited.text, edited.scene, edited.seed) == (original.text, original.scene, original.seed)
    edited.save(file)
    make_book(ONE_PAGE.replace("a dog", "a cat"))
    assert Picture.open(file).image.tobytes() == edited.image.tobytes()


@pytest.mark.filterwarnings("error::scenewright.ScenewrightWarning")
def test_kinds_work_in_scenes_and_changes(storybook, tmp_path):
    (tmp_path / "scene.yaml").write_text("[grass, rabbit: [0.1, 0.5, 0.3, 0.3]]")
    (path := tmp_path / "story.yaml").write_text("""
title: A
characters: {Bun: a rabbit}
pages:
- scene: scene.yaml
- {prompt: Bun, scene: [grass, rabbit: [0.1, 0.5, 0.3, 0.3], cow: [0.6, 0.5, 0.3, 0.3]]}
- changes: {replace: cow=girl, remove: rabbit}
""")
    pages = resolve_pages(read_story(path), path, storybook)
    kinds = [sorted(attributes["kind"] for attributes in page.scene.looks.values()) for page in pages]
    assert kinds == [["rabbit"], ["cow", "rabbit"], ["girl"]]


def test_model_must_be_a_loaded_model_with_scenes(shapes, tmp_path):
    with pytest.raises(ScenewrightError, match=r"model must be .* got str"):
        illustrate(EXAMPLE, tmp_path / "book.pdf", "storybook")
    with pytest.raises(ScenewrightError, match="needs a model with scenes"):
        illustrate(EXAMPLE, tmp_path / "book.pdf", shapes)


def test_full_temporary_directory_raises_scenewright_error(monkeypatch):
    def fail_write(path, content):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fail_write)
    with pytest.raises(ScenewrightError, match=r"fonts to the temporary directory.*no space left"):
        PdfRenderer().render_pdf(Book("A", "", "a4", [BookPage(Image.new("RGB", (8, 8)), "One.")]))


@pytest.mark.parametrize("paper", ["a4", "a5 landscape", "letter"])
def test_text_stays_on_the_page_and_does_not_overlap_the_image(paper):
    book = Book("A title", "", paper, [BookPage(Image.new("RGB", (8, 8)), "Some words, and more. " * 14)])
    page = pypdfium2.PdfDocument(PdfRenderer().render_pdf(book))[1]
    assert page.get_size() == pytest.approx([side * 72 / 25.4 for side in PAPER_SIZES[paper]], abs=0.1)
    [(_, bottom, right, _)] = [part.get_bounds() for part in page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE])]
    text = page.get_textpage()
    for x0, y0, x1, y1 in map(text.get_rect, range(text.count_rects())):
        assert 0 < x0 < x1 < page.get_width()
        assert y0 > 0
        assert y1 < bottom or x0 > right


@pytest.mark.filterwarnings("error::scenewright.ScenewrightWarning")
def test_example_story_has_ten_pages_and_no_warning(storybook, tmp_path):
    pdf, _, pictures = illustrate(shutil.copy(EXAMPLE, tmp_path), tmp_path / "book.pdf", storybook)
    assert (len(extract_page_texts(pdf)), len(list(pictures.iterdir()))) == (11, 10)
