"""Check a story without its model's networks, so that a typo on any page is reported before torch is imported."""

from pathlib import Path

from scenewright.errors import ScenewrightError
from scenewright.scene.classes import ClassList
from scenewright.scene.edit_commands import SceneEditCommands
from scenewright.story.fonts import read_font
from scenewright.story.locations import prefix_errors
from scenewright.story.page_layout import BookLayout
from scenewright.story.schema import StorySpec
from scenewright.story.sketches import Character, load_sketch


def check_story(spec: StorySpec, path: Path, classes: ClassList) -> None:
    """Raise for a missing file, an unknown name, a malformed scene or change, or text that cannot be typeset.

    `path` is the story's file, and `classes` are the model's, with its kinds. No image file is decoded.
    """
    with prefix_errors(f"{path}, font"):
        layout = BookLayout(spec.build_book(), [read_font(path.parent / font) for font in spec.font])
    with prefix_errors(str(path)):
        layout.check_glyphs()
        layout.check_text_fits()
    # Only the model can resolve a description, and any thing class passes the same checks as the real one.
    placeholder = Character(max(classes.entries, key=lambda entry: entry.thing).name, {})
    characters = {name.casefold(): placeholder for name in spec.characters}
    for number, page in enumerate(spec.pages, start=1):
        if page.picture:
            with prefix_errors(f"{path}, page {number}, picture"):
                _check_file_exists(path.parent / page.picture)
        with prefix_errors(f"{path}, page {number}, {'changes' if page.changes else 'scene'}"):
            if page.changes:
                SceneEditCommands(**dict(page.changes), names=characters).check_syntax(classes)
            elif page.scene and isinstance(page.scene, str) and not page.scene.lower().endswith((".yaml", ".yml")):
                _check_file_exists(path.parent / page.scene)
            else:
                load_sketch(page, characters, path.parent, classes)


def _check_file_exists(path: Path) -> None:
    if not path.is_file():
        raise ScenewrightError(f"cannot read {path}: no such file")
