from hypothesis import given
from hypothesis import strategies as st

from scenewright.story.fonts import FontStack
from scenewright.story.paragraphs import StyledText

FONTS = FontStack()
FAMILY = "👨‍👩‍👧"


@given(
    st.lists(st.sampled_from(["a", "kite", "W", "終", "。", "कि", FAMILY, " ", " ", "\n"]), max_size=60),
    st.integers(25, 150),
)
def test_lines_keep_the_text_and_fit_the_width(tokens, width):
    text = StyledText("".join(tokens), FONTS, 12)
    wrapped, balanced = text.wrap_lines(width), text.balance_lines(width)
    assert len(balanced) == len(wrapped)
    for lines in (wrapped, balanced):
        assert "".join(line.text for line in lines).replace(" ", "") == "".join(text.text.split())
        assert sum(line.text.count(FAMILY) for line in lines) == tokens.count(FAMILY)
        assert all(text.measure_width(line.text) <= width + 1 for line in lines)
        assert not any(line.text.startswith("\u093f") for line in lines)


def test_typographic_spaces_become_those_that_every_font_has():
    assert StyledText("Oui\u202f!\u2003Non", FONTS, 12).wrap_lines(100)[0].text == "Oui\xa0! Non"


def test_balanced_lines_have_no_orphan():
    text = StyledText("one one one one one one", FONTS, 12)
    width = text.measure_width("one one one one one") + 1
    assert [line.text.count("one") for line in text.wrap_lines(width)] == [5, 1]
    assert [line.text.count("one") for line in text.balance_lines(width)] == [3, 3]


def test_each_line_has_the_direction_of_its_paragraph():
    lines = StyledText("שלום Button\nHello שלום", FONTS, 12).wrap_lines(15)
    assert lines == [("שלום", True), ("Button", True), ("Hello", False), ("שלום", False)]
