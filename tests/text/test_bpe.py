from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenewright.text.bpe import BpeTokenizer, split_words


@pytest.fixture(scope="module")
def tokenizer():
    return BpeTokenizer.train(Counter(split_words("a dog on the beach a cat, un café 一只狗")), 200)


def test_case_whitespace_and_unicode_form_are_normalized(tokenizer):
    assert tokenizer.tokenize("  A\tDOG  cafe\u0301", 5) == tokenizer.tokenize("a dog caf\u00e9", 5)
    assert [tokenizer.bpe.id_to_token(token) for token in tokenizer.tokenize("a dog 狗", 4).token_ids] == [
        "a",
        "dog",
        "狗",
        "[PAD]",
    ]


def test_small_vocabulary_splits_words_into_subwords():
    tokenizer = BpeTokenizer.train(Counter(["dog", "dogs"]), 7)  # padding, four letters and two merges
    assert [tokenizer.bpe.id_to_token(token) for token in tokenizer.tokenize("dogs", 2).token_ids] == ["dog", "s"]


def test_unknown_and_truncated_words_are_reported(tokenizer):
    encoded = tokenizer.tokenize("a purple dog! on the purple beach", 3)
    assert (encoded.unknown_words, encoded.truncated_words) == (["purple"], ["the", "beach"])
    assert encoded.token_ids == tokenizer.tokenize("a dog on", 3).token_ids


def test_add_words_keeps_existing_token_ids(tokenizer):
    extended, size = tokenizer.add_words(["mimi", "do", "each"]), tokenizer.bpe.get_vocab_size()
    assert extended.tokenize("a dog on the beach", 6) == tokenizer.tokenize("a dog on the beach", 6)
    assert extended.tokenize("Mimi!", 2).token_ids == [size, 0]


@given(st.text(), st.integers(1, 8))
def test_any_text_gives_the_requested_length(tokenizer, words, length):
    tokens = tokenizer.tokenize(words, length).token_ids
    assert len(tokens) == length
    assert max(tokens) < tokenizer.bpe.get_vocab_size()


def test_synonym_applies_until_its_word_is_learned(tokenizer):
    with_synonym = BpeTokenizer(tokenizer.bpe, tokenizer.words, {"puppy": "dog"})
    assert with_synonym.tokenize("a Puppy", 4) == tokenizer.tokenize("a dog", 4)
    assert with_synonym.add_words(["puppy"]).tokenize("puppy", 1).token_ids == [tokenizer.bpe.get_vocab_size()]
