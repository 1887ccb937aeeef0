import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import stylekit
from stylekit_plugins.tokenizers.word import WordTokenizer

AWKWARD = st.text(" \t\r\u00a0\u0301\u200d\u2028a'’B7,.-(漢😀<>") | st.text()


@pytest.mark.parametrize("name", stylekit.tokenizers.names())
@given(text=AWKWARD)
@example(text="  Two  spaces , and <unk> [red] ")
def test_text_comes_back_exactly(name, text):
    tokenizer = stylekit.tokenizers.get(name)()
    tokenizer.fit(["Some text to learn from, if need be."] * 3)
    assert tokenizer.join(tokenizer.split(text)) == text


def test_a_word_is_one_token_wherever_it_stands():
    tokens = WordTokenizer().split("Lo, I (don’t) see Lo.")
    assert tokens == ["Lo", ", ", "I", " (", "don’t", ") ", "see", "Lo", ". "]


def test_vocabulary_is_in_order_of_frequency_within_its_limits():
    tokenizer = WordTokenizer(min_count=2, max_size=2)
    tokenizer.fit(["b a c a", "c a b d b a"])
    assert tokenizer.vocabulary.tokens == ["a", "b"]
