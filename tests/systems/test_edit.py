"""The system that tags words with edits."""

import time

import pytest
from helpers import REVIEWS, TOY, refusal, sets
from hypothesis import given
from hypothesis import strategies as st
from tiny_models import BERT

import stylekit
from stylekit_plugins.systems.edit.tags import Tag, realised, tags_of, words_of
from stylekit_plugins.systems.lexicon.casing import Casing

WORDS = st.lists(
    st.sampled_from(["the", "The", "cat", "CAT", "don't", ",", "sat", "I", "你"]),
    min_size=1,
    max_size=8,
)


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("this damn thing is broken .", "This thing is broken."),
        ("what the hell , obama said so", "What, Obama said so?"),
        ("i don 't give a damn", "I don't care"),
        ("shut up you fool", "Please be quiet"),
        ("He (the idiot) left", "He (the man) left early"),
        ("学而时习之", "学习并且时常温习"),
    ],
)
def test_a_pairs_tags_give_its_target(source, target):
    assert realised(words_of(source), tags_of(source, target)) == target


@pytest.mark.parametrize(
    "word", ["iPhone", "eBay's", "www.example.org", "https://a.org/B", "me@a.org", "my_file"]
)
def test_a_name_or_an_address_gets_no_opening_capital(word):
    words = words_of(f"damn {word} broke")
    tags = [Tag(delete=True), Tag(case=1), Tag(), Tag(case=1)]
    assert realised(words, tags) == f"{word} broke"


@pytest.mark.parametrize("case", range(4))
def test_an_address_is_never_put_in_another_case(case):
    assert realised(words_of("http://a.org/Bc"), [Tag(case=case), Tag()]) == "http://a.org/Bc"


def test_turkish_has_its_own_capitals():
    source, target = "lan iyi IŞIK yok", "İyi ışık yok"
    casing = Casing.of([source, target])
    tags = tags_of(source, target, casing)
    assert [tag.phrase for tag in tags] == [""] * 5
    assert realised(words_of(source), tags, casing) == target


@pytest.mark.parametrize(("source", "target"), [("ha ", "ha ha ho "), ("哈" * 3, "哈哈呵")])
def test_a_repetitive_pair_is_tagged_quickly(source, target):
    source, target = (source * 1000).strip(), (target * 1000).strip()
    started = time.process_time()
    assert realised(words_of(source), tags_of(source, target)) == target
    assert time.process_time() - started < 2


def test_a_tokenised_contraction_is_one_word():
    assert [word.text for word in words_of("it 's 'so' , do n't")] == [
        "it 's",
        "'",
        "so",
        "'",
        ",",
        "do n't",
    ]


@given(source=WORDS, target=WORDS)
def test_any_pairs_tags_give_its_targets_words(source, target):
    source, target = " ".join(source), " ".join(target)
    assert realised(words_of(source), tags_of(source, target)).lower() == target.lower()


@given(text=st.text().map(str.strip))
def test_what_is_kept_is_kept_exactly(text):
    words = words_of(text)
    assert realised(words, [Tag()] * (len(words) + 1)) == text


def test_it_learns_and_edits_a_line_of_any_length(tiny):
    options = {"base": str(tiny(BERT)), "steps": 150, "learning_rate": 0.01, "passes": 2}
    run = stylekit.run(
        TOY, overrides={"system": {"name": "edit", **options}, "train.directions": ["new-old"]}
    )
    assert run.scores["new-old"]["bleu"] > 90 > run.copy_scores["new-old"]["bleu"]
    sources = (run.folder / "outputs/test.new-old.source.txt").read_text().splitlines()
    model = stylekit.load(run.folder, trust_plugins=True)
    assert model.transfer(sources, "old") == run.outputs("new-old")
    (long,) = model.transfer([" ".join(sources[:30]) + " Zq€{x} " + "x" * 90], "old")
    assert "Zq€{x}" in long
    assert "you" not in long.split()[-60:]
    assert "writes tags" in refusal("export", run.folder, "--format=transformers", "--out=plain")


def test_it_needs_pairs(tiny):
    assert "needs pairs" in refusal(
        "run", REVIEWS, *sets("system=edit", f"system.base={tiny(BERT)}")
    )
