"""The system that tags words with edits."""

import time

import pytest
from helpers import REVIEWS, TOY, refusal, sets
from hypothesis import given
from hypothesis import strategies as st
from tiny_models import BERT

import stylekit
from stylekit.hub import load_tokenizer
from stylekit_plugins.systems.edit.gaps import draft_of, gaps_of, with_marks_apart
from stylekit_plugins.systems.edit.inputs import split_shared, tokenized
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
        ("笨蛋快走开", "朋友快走开"),
        ("お前は馬鹿だ", "あなたは馬鹿だ"),
        ("ไปไหนมา มึงโง่มาก", "ไปไหนมา คุณโง่มาก"),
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


@given(source=WORDS, target=WORDS)
def test_setting_marks_apart_changes_no_target(source, target):
    source, target = " ".join(source), " ".join(target)
    words, tags = words_of(source), tags_of(source, target)
    assert realised(words, with_marks_apart(words, tags)) == realised(words, tags)


@pytest.mark.parametrize(
    ("source", "target", "draft", "fillings"),
    [
        ("he is a damn idiot .", "he is a fool!", "he is a[MASK]", [" fool"]),
        ("so , damn it go", "so go", "so[MASK] go", [""]),
        ("thou knowest me", "you know me", "[MASK][MASK] me", [" you", " know"]),
        ("go away !", "go away", "go away", []),
    ],
)
def test_a_draft_has_a_mask_for_each_gap(source, target, draft, fillings):
    tokenizer = load_tokenizer(BERT)
    words = words_of(source)
    tags = with_marks_apart(words, tags_of(source, target))
    gaps = gaps_of(words, tags)
    assert [tags[gap].phrase for gap in gaps] == fillings
    pieces, masks = draft_of(tokenized(tokenizer, "", words), tags, gaps, tokenizer.mask_token_id)
    assert tokenizer.decode(pieces[1:-1]).replace(" [", "[") == draft
    assert [pieces[place] for place in masks] == [tokenizer.mask_token_id] * len(gaps)


@pytest.mark.parametrize("text", ["我们喜欢学习中国历史", "ну...))) да", "今日は天気がいいですね"])
def test_each_word_has_a_piece_of_its_own(text):
    tokenizer = load_tokenizer("FacebookAI/xlm-roberta-base")
    words = words_of(text)
    whole = tokenized(tokenizer, "", words)
    pieces, places = split_shared(tokenizer, words, whole)
    assert len(set(whole.places)) < len(set(places)) == len(words) + 1
    assert tokenizer.decode(pieces) == tokenizer.decode(whole.pieces)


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


@pytest.mark.parametrize("has_head", [True, False])
def test_it_fills_gaps_if_its_base_has_a_masked_word_head(tiny, has_head):
    import transformers

    config = transformers.BertConfig(
        hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=2
    )
    kind = transformers.BertForMaskedLM if has_head else transformers.BertModel
    kind(config).save_pretrained("bert")
    load_tokenizer(tiny(BERT)).save_pretrained("bert")
    system = {"name": "edit", "base": "./bert", "steps": 2}
    run = stylekit.run(TOY, overrides={"system": system, "train.directions": ["new-old"]})
    assert stylekit.read_json(run.folder / "system/edits.json")["fills"] == has_head


def test_it_needs_pairs(tiny):
    assert "needs pairs" in refusal(
        "run", REVIEWS, *sets("system=edit", f"system.base={tiny(BERT)}")
    )
