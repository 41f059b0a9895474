"""User text in a model card, checked with an independent Markdown parser."""

from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from scenewright.models.model_card import format_model_card
from scenewright.networks.config import StageRecord

FRAGMENTS = [*"\\`*_[]()<>&|~$#!-+=:;.1a \n", "<img src=x>", "![a](b)", "&lt;", "---", "1. ", "    ", "```", "**a**"]
TEXTS = st.lists(st.sampled_from(FRAGMENTS), min_size=1, max_size=12).map("".join).filter(str.strip)


def parse_card(text):
    """Return the block types and each block's text, for a card with `text` in every user-supplied field."""
    record = StageRecord(stage=text, steps=1, minutes=1, training_size=1, seed=0, hardware=text)
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(format_model_card("A.", text, text, {}, [record]))
    spans = [token.children for token in tokens if token.type == "inline"]
    return [token.type for token in tokens], ["".join(x.content for x in span if x.type == "text") for span in spans]


@given(TEXTS)
@example("[cat](https://example.com) <b>dog</b>\n\n# Licence\n| a |")
def test_user_text_renders_literally(text):
    (block_types, texts), (expected_types, placeholders) = parse_card(text), parse_card("placeholder")
    assert block_types == expected_types
    assert placeholders.count("placeholder") == 4
    assert texts == [" ".join(text.split()) if x == "placeholder" else x for x in placeholders]


def test_urls_are_unchanged_and_control_characters_are_escaped():
    card = format_model_card("A.", "From https://example.com/my_data?a=1&b=2#top (CC-BY 4.0).", "a\x1b[2J", {}, [])
    assert "From https://example.com/my_data?a=1&b=2#top (CC-BY 4.0)." in card
    assert "\x1b" not in card
