import pytest

from scenewright.story.illustrate import illustrate


@pytest.fixture
def make_book(storybook, tmp_path, monkeypatch):
    """Return a function that illustrates a story's text, and returns the prompts of the pages that it generated."""
    generate_batch, batches = storybook.generate_batch, []
    monkeypatch.setattr(
        storybook, "generate_batch", lambda texts, **options: batches.append(texts) or generate_batch(texts, **options)
    )

    def illustrate_story(story, encoding="utf-8", **options):
        batches.clear()
        (tmp_path / "story.yaml").write_bytes(story.encode(encoding))
        illustrate(tmp_path / "story.yaml", tmp_path / "book.pdf", storybook, **options)
        [prompts] = batches
        return prompts

    return illustrate_story
