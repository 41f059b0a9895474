import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenewright import ScenewrightError
from scenewright.story.schema import read_story

STORY = """title: Title
author: Author
characters:
  Rex: a dog
pages:
  - prompt: a cat
    words: Room
  - changes:
      remove: cat
      add:
        - bus@0,0,1,1
"""


@pytest.fixture
def parse_story(tmp_path):
    def write_and_read(text):
        (tmp_path / "story.yaml").write_bytes(text.encode())
        return read_story(tmp_path / "story.yaml")

    return write_and_read


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ("Title", "Zoë is #1", 1),
        ("Author", "Class #4", 2),
        ("a dog", "a #000 dog", 4),
        ("a cat", "a cat #cute", 6),
        ("Room", "Room #5 was hers.", 7),
        ("Room", "Room  #5 was hers.", 7),
        ("Room", "Press # to start", 7),
        ("Room", "#1 fan", 7),
        ("Room", "#1 fan\n      of dogs", 7),
        ("Room", "Room\n      #5 was hers.", 8),
        ("Room", "Her\n      room #5", 8),
        ("Room", "!Hola amigo", 7),
        ("Room", "&c and so on", 7),
        ("remove: cat", "remove: cat #2", 9),
        ("bus@0,0,1,1", "bus #2", 11),
    ],
)
def test_text_that_yaml_would_drop_is_rejected_with_its_line(parse_story, old, new, line, newline):
    with pytest.raises(ScenewrightError, match=f"line {line}: YAML drops .* quotes"):
        parse_story(STORY.replace(old, new).replace("\n", newline))


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ('"Room #5" # note', "Room #5"),
        ("|-\n      Room #5\n      # 6", "Room #5\n# 6"),
        ("C# and F#", "C# and F#"),
        ("Room  # note", "Room"),
        ("Room\n    #seed: 3\n  #- words: gone\n      # note", "Room"),
        ("Room\n    seed: 3 #lucky", "Room"),
    ],
)
def test_quoted_hashes_and_unambiguous_comments_are_accepted(parse_story, value, expected):
    assert parse_story(STORY.replace("Room", value)).pages[0].words == expected


@given(st.lists(st.sampled_from(["a", "é", "5", "#", "#5", "a#", "!", "!a", "&a", "-", "@"]), min_size=1, max_size=5))
def test_unquoted_words_are_complete_or_rejected(parse_story, words):
    try:
        assert parse_story(STORY.replace("Room", " ".join(words))).pages[0].words == " ".join(words)
    except ScenewrightError as error:
        assert "line 7" in str(error)
