import subprocess
import sys

import pytest

from scenewright import ScenewrightError, ScenewrightWarning
from scenewright.story.page_resolution import resolve_pages
from scenewright.story.schema import read_story

LONG_STORY = "title: A\ncharacters: {Rex: a dog}\npages:\n" + "- {prompt: Rex on the beach}\n" * 199


@pytest.fixture
def planned_prompts(storybook, monkeypatch):
    plan, prompts = storybook.plan, []
    monkeypatch.setattr(storybook, "plan", lambda text, **options: prompts.append(text) or plan(text, **options))
    return prompts


@pytest.mark.parametrize(
    ("page", "message"),
    [
        ("scene: [sky, dgo: [0, 0, 1, 1]]", "scene: the list, entry 2: unknown class 'dgo'"),
        ("scene: missing.png", "scene: cannot read .*missing.png"),
        ("scene: story.yaml", "scene: .*story.yaml"),
        ("picture: missing.png", "picture: cannot read .*missing.png"),
        ("changes: {remove: Rexx}", r"changes: unknown class 'Rexx' \(did you mean rex"),
        ("changes: {replace: sand=gras}", "changes: unknown class 'gras'"),
        ("changes: {move: Rex}", "changes: write NAME@"),
        ("changes: {add: 'cat@0.9,0,0.3,0.3'}", "changes: box .* must lie between 0 and 1"),
        ("changes: {look: 'Rex:black'}", "changes: write two words with ="),
        ("prompt: an elefant", "prompt: .*elefant"),
    ],
)
def test_typo_on_the_last_page_is_reported_before_any_scene_is_sampled(make_book, planned_prompts, page, message):
    with pytest.raises(ScenewrightError, match=f"page 200, {message}"):
        make_book(f"{LONG_STORY}- {page}")
    assert planned_prompts == []


def test_absent_target_is_reported_after_sampling_only_the_previous_page(make_book, planned_prompts):
    with pytest.raises(ScenewrightError, match="page 200, changes: the scene has no cow"):
        make_book(f"{LONG_STORY}- changes: {{remove: cow}}")
    assert set(planned_prompts) == {"dog on the beach"}
    assert len(planned_prompts) <= 2


def test_unknown_word_and_attribute_are_reported_once(storybook, tmp_path):
    page = "{prompt: a dog on the baech, scene: [sky, {class: dog, box: [0, 0, 0.5, 0.5], look: {colour: blak}}]}"
    (path := tmp_path / "story.yaml").write_text(f"title: A\npages: [{page}]")
    with pytest.warns(ScenewrightWarning) as caught:
        resolve_pages(read_story(path), path, storybook)
    attribute_warning, word_warning = (str(warning.message) for warning in caught)
    assert "page 1, scene: ignored attributes" in attribute_warning
    assert "page 1, prompt: ignored words" in word_warning


def test_command_reports_a_typo_without_importing_torch(tmp_path):
    (tmp_path / "story.yaml").write_text(f"{LONG_STORY}- scene: [snad]")
    script = "import sys; sys.modules['torch'] = None; from scenewright.cli import main; main()"
    command = [sys.executable, "-c", script, "story", "story.yaml", "-o", "book.pdf"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "page 200, scene: the list, entry 1: unknown class 'snad'" in result.stderr
