import numpy as np
import pytest
from helpers import TOY, config_of
from hypothesis import example, given, settings
from hypothesis import strategies as st

import stylekit
import stylekit.testing
from stylekit.experiments.checks import note_config
from stylekit.neural.features import Featurizer
from stylekit_plugins.tokenizers.word import WordTokenizer

LOWER = {"lowercase": True}
AWKWARD = st.text(" \t\r\u00a0\u0301\u200d\u2028a'’B7,.-(漢😀<>") | st.text()


PIECES = st.lists(st.sampled_from([*" .!-:@▁a7漢", "http://", "<b>", "[b]", "\u0301"])).map("".join)


# test_pretrained.py has the one that needs a download.
@pytest.fixture(scope="module", params=sorted({*stylekit.tokenizers.names()} - {"pretrained"}))
def tokenizer(request):
    tokenizer = stylekit.tokenizers.get(request.param)()
    tokenizer.fit(["Some text to learn from, if need be."] * 3)
    return tokenizer


@pytest.mark.slow
@given(text=AWKWARD | PIECES)
@settings(max_examples=500)
@example(text="  Two  spaces , and <unk> [red] ")
def test_text_comes_back_exactly(tokenizer, text):
    assert tokenizer.join(tokenizer.split(text)) == text


def test_a_saved_tokenizer_is_the_same(tokenizer, tmp_path):
    tokenizer.save(tmp_path)
    loaded = type(tokenizer)()
    loaded.load(tmp_path)
    assert loaded.vocabulary.tokens == tokenizer.vocabulary.tokens
    assert loaded.split("Some more text.") == tokenizer.split("Some more text.")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["character", "sentencepiece"])
def test_a_run_with_it_can_be_loaded(name):
    result = stylekit.run(TOY, overrides={"tokenizer": name, "search.beam": 1})
    sources = (result.folder / "outputs/test.new-old.source.txt").read_text().splitlines()
    assert stylekit.load(result.folder).transfer(sources, to="old") == result.outputs("new-old")


def test_numbers_addresses_and_tags_stay_whole():
    tokens = WordTokenizer().split("Pay 1,000.50 at http://a.org/b... or [b]me@a.org.")
    assert tokens == [
        "Pay",
        "1,000.50",
        "at",
        " http://a.org/b",
        "... ",
        "or",
        " [b]",
        "me@a.org",
        ". ",
    ]


def test_a_word_is_one_token_wherever_it_stands():
    tokens = WordTokenizer().split("Lo, I (don’t) see Lo.")
    assert tokens == ["Lo", ", ", "I", " (", "don’t", ") ", "see", "Lo", ". "]


def test_vocabulary_is_in_order_of_frequency_within_its_limits():
    tokenizer = WordTokenizer(min_count=2, max_size=2)
    tokenizer.fit(["b a c a", "c a b d b a"])
    assert tokenizer.vocabulary.tokens == ["a", "b"]


def test_the_tagger_sees_the_capitals_that_the_model_does_not():
    def encoded(lowercase):
        features = Featurizer(
            stylekit.Part(stylekit.tokenizers, "word", {"min_count": 1, "lowercase": lowercase}),
            stylekit.Part(stylekit.taggers, "lexicon"),
        )
        texts = features.fit(["We saw Job.", "We saw job."])
        return [texts[row].tolist() for row in (0, 1)], np.split(texts.tags, 2)

    (words, tags), (cased_words, cased_tags) = encoded(True), encoded(False)
    assert words[0] == words[1]
    assert cased_words[0] != cased_words[1]
    assert tags[0].tolist() == cased_tags[0].tolist() != tags[1].tolist()


@pytest.mark.parametrize(
    "settings",
    [
        {"tokenizer.lowercase": True},
        {"system": {"name": "pipeline", "stages": [{"extends": str(TOY), "tokenizer": LOWER}]}},
    ],
    ids=["model", "stage"],
)
def test_a_metric_that_would_punish_lower_case_is_warned_of(settings, caplog):
    stylekit.testing.check(WordTokenizer, lowercase=True)
    metrics = {"metrics.bleu.lowercase": True, "metrics.chrf": True}
    note_config(config_of(TOY, metrics))
    assert "lower case" not in caplog.text
    note_config(config_of(TOY, settings | metrics))
    assert "metrics.chrf counts that as a change" in caplog.text
    assert "metrics.bleu" not in caplog.text
