"""What `transfer` must not do to a user's text."""

import gzip
from itertools import permutations

import pytest
import torch
from helpers import TOY, cli, config_of, network_of, sets, succeeds, write
from hypothesis import given
from hypothesis import strategies as st

import stylekit
from stylekit.neural.decoding import generator
from stylekit.neural.decoding.masking import mask
from stylekit.neural.decoding.repetition import repeats_itself
from stylekit.neural.decoding.segments import whole_sentences
from stylekit.neural.decoding.strength import loops
from stylekit.neural.decoding.unknown import RareText, keep_spacing, keep_unknown
from stylekit.neural.features import Featurizer
from stylekit.neural.training.preparation import encode_training_data

OLD = stylekit.Style("old")
KNOWN = stylekit.Vocabulary(["a", "b", "(", ")"])


@pytest.mark.parametrize(
    ("source", "written", "expected"),
    [
        ("🎉 a c 🎉", "🎉 b c", "🎉 b c 🎉"),
        ("a ( abba ) b a", "a ) b b", "a ( abba ) b b"),
        ("a ( abba ) b", "a ( ) b", "a ( abba ) b"),
        ("a ( abba ) b", "a ( a ) b", "a ( a ) b"),
        ("a ( b ) b", "a b", "a b"),
        ("b ) a ( b )", "b ) a b )", "b ) a ( b )"),
    ],
)
def test_no_copy_of_an_unknown_token_is_lost_and_no_bracket_is_left_alone(
    source, written, expected
):
    assert " ".join(keep_unknown(source.split(), written.split(), KNOWN)) == expected


def test_a_smiley_protects_nothing_if_the_pairs_drop_lone_brackets():
    source = ["a", "abba", "(", "("]
    assert keep_unknown(source, ["a"], KNOWN) == source
    assert keep_unknown(source, ["a"], KNOWN, kept_kinds=[]) == ["a"]
    closed = ["a", "(", "b", ")"]
    assert keep_unknown(closed, closed[:-1], KNOWN, kept_kinds=[]) == closed


def test_only_the_kept_kinds_of_word_are_protected():
    source, written = ["a", "Baba", "B2"], ["a", "B2"]
    assert keep_unknown(source, written, KNOWN) == source
    assert keep_unknown(source, written, KNOWN, kept_kinds=[]) == written
    assert keep_unknown(source, ["a", "Baba"], KNOWN, kept_kinds=[]) == source
    assert keep_unknown(["a", "baba"], ["a"], KNOWN) == ["a"]
    assert keep_unknown(["a", "baba"], ["a"], KNOWN, kept_kinds=["lower_case"]) == ["a", "baba"]


@pytest.mark.parametrize(
    ("target", "pairs", "expected"),
    [
        (
            "thou {word} {name} {emoji} :(",
            40,
            ["lower_case", "capitalised", "symbols", "lone_brackets"],
        ),
        ("thou {name}", 40, ["capitalised"]),
        ("thou {name}h", 40, ["capitalised"]),  # only spelt anew
        ("thou {word}", 40, ["lower_case"]),
        ("thou", 40, []),
        ("thou {word}", 5, ["capitalised", "symbols", "lone_brackets"]),  # too few to tell
    ],
)
def test_the_pairs_say_which_rare_text_is_kept(target, pairs, expected, tmp_path):
    rows = []
    for number, word in enumerate(list(map("".join, permutations("abcde")))[:pairs]):
        rare = {"word": word, "name": f"X{word.upper()}", "emoji": chr(ord("😀") + number)}
        rows.append(
            {"new": "© {word} {name} {emoji} :(".format(**rare), "old": target.format(**rare)}
        )
    train = list(map(stylekit.Example, rows))
    corpus = stylekit.Corpus(["new", "old"], train, train[:1], train[:1])
    recipe = config_of(TOY)
    features, loaded = (
        Featurizer(network_of(recipe).tokenizer, network_of(recipe).tagger) for _ in range(2)
    )
    encode_training_data(corpus, corpus.directions, features, recipe.train)
    features.save(tmp_path)
    loaded.load(tmp_path)
    assert loaded.rare_text["old"] == RareText(expected, common_symbols="©")
    assert "capitalised" in loaded.rare_text["new"].kept_kinds  # each style has its own


def is_not_ascii(character):
    return not character.isascii() or character in "{}\t"


@pytest.mark.parametrize(
    ("source", "shown", "rewrite", "restored"),
    [
        ("✅ I don't ✅", "I don't", "I do not", "✅ I do not ✅"),
        ("✅ Don't 🎉🎉 go 👍🏽.", "Don't go.", "Do not go.", "✅ Do not 🎉🎉 go 👍🏽."),
        ("señor Muñoz won't", "senor Munoz won't", "senor Munoz will not", "señor Muñoz will not"),
        ("hi {name} ok", "hi name ok", "Good day, name ok", "Good day, {name} ok"),
        ("hi {name}, ok", "hi name, ok", "hi there name. Fine", "hi there {name}. Fine"),
        ("it's 漢字 isn't it", "it's isn't it", "it is is it not", None),
        ("a\tb… c", "a b... c", "a b... d", "a\tb… d"),
        ("Straße! I don't", "I don't", "I do not", "Straße! I do not"),
        ("😂, so good", "so good", "So good", "😂, So good"),
        ("año or ano", "ano or ano", "ano and ano", "año and ano"),
        ("señor, go", "senor, go", "sir, go", "sir, go"),  # which keep_unknown then undoes
    ],
)
def test_what_a_model_cannot_read_is_hidden_and_put_back(source, shown, rewrite, restored):
    masked = mask(source, is_not_ascii)
    assert masked.text == shown
    if restored:
        assert masked.restore(rewrite) == restored
    else:
        assert masked.restore(rewrite).replace("漢字 ", "") == rewrite


@given(st.text("ab .,{ñß✅…\t", max_size=20).map(str.strip), st.text("ab .", max_size=10))
def test_a_copy_is_restored_exactly_and_no_rewrite_loses_a_mark(source, rewrite):
    masked = mask(source, is_not_ascii)
    assert masked.restore(masked.text) == source
    assert masked.restore(masked.text + " " + rewrite).count("✅") == source.count("✅")


def test_an_emoji_does_not_move_a_model(trained):
    lines = ["you saw the king.", "✅ you saw the king. ✅", "you 🎉 saw the king 🎉."]
    assert stylekit.load(trained).transfer(lines, "old") == [
        line.replace("you", "thou") for line in lines
    ]


@pytest.mark.parametrize(
    ("source", "rewrite", "expected"),
    [
        ("He didn't paint it.", "He did not paint it. " * 2, True),
        (
            "He didn't paint the fence.",
            "He did not paint the fence. He didn't paint the fence.",
            True,
        ),
        ("Yes.", "Yes yes yes yes.", True),
        ("ha", "ha" * 30, True),
        ("项羽乃悉引兵渡河", "项羽就率领军队率领军队渡河", True),
        ("chief Elah, chief Pinon", "the chief of Elah, the chief of Pinon", False),
        ("Tom and Ann live in New York.", "Tom lives in New York. Ann lives in New York.", False),
        ("ha ha ha ha so funny", "Ha, ha, ha, ha, so funny.", False),
        ("1000000000000", "1,000,000,000,000", False),
        ("It is great", "It is very very good...", False),
        ("O my son, my son, my son!", "Oh my boy, my boy, my boy!", False),
        ("He knew it", "He had had word of the end of the war", False),
    ],
)
def test_what_counts_as_repeating_itself(source, rewrite, expected):
    assert repeats_itself(source, rewrite) == expected


@pytest.mark.parametrize(("margin", "mended"), [(1.0, True), (20.0, False)])
def test_a_loop_is_searched_for_again_and_is_then_a_failure(trained, margin, mended):
    loaded = stylekit.load(trained, overrides={"search.allow_loops": False, "search.beam": 1})
    system = loaded._run.system
    step = system.generator.model.step
    king = system.features.tokenizer.vocabulary.ids["king"]

    def stuck_step(state, previous):
        """After "king", the model prefers "king" again to its own choice, by the margin."""
        prediction, state = step(state, previous)
        scores = prediction.distribution().clone()
        stuck = previous == king
        scores[stuck, 0, king] = scores[stuck, 0].amax(1) + margin
        return stylekit.Logits(scores), state

    system.generator.model.step = stuck_step
    lines = ["you saw the king.", "you gave bread."]
    assert "king king king" in system.with_decoding(allow_loops=True).rewrite(lines, OLD)[0]
    first, second = system.rewrite(lines, OLD)
    assert second == "thou gave bread."
    if mended:
        assert first == "thou saw the king."
    else:
        assert first.reason == "loop"


def test_a_tab_gains_no_space():
    assert keep_spacing("Moses.\t42", "Moses. \t 42") == "Moses.\t42"
    assert keep_spacing("a \tMoses.\t42", "b \tAaron. \t42") == "b \tAaron.\t42"


@given(st.text("ab ,.。漢", max_size=200))
def test_a_line_is_cut_only_if_it_does_not_fit(line):
    parts = whole_sentences(line, 200, lambda text: len(text) <= 40)
    assert "".join(parts) == line
    assert max(map(len, parts)) <= 40
    assert (len(parts) == 1) == (len(line) <= 40)


def test_a_paragraph_is_cut_where_a_sentence_surely_ends():
    sentences = [
        "I asked Dr. Smith, e.g. by post... and waited. ",
        '"Done?" asked Bob. ',
        "It is approx. ten.",
    ]
    assert whole_sentences("".join(sentences), 40, lambda _: True) == sentences


def test_cutting_can_be_turned_off(trained):
    line = "you saw the king. " * 8
    short = {"search.max_length_ratio": 0.01}  # each part then gets ten tokens
    cut, whole = (
        stylekit.load(trained, overrides=short | {"search.cut_lines": cuts})
        for cuts in (True, False)
    )
    assert cut.transfer([line], "old") == [line.replace("you", "thou")]
    assert whole.transfer([line], "old") == ["thou saw the king. " * 2]


@pytest.mark.parametrize(
    ("rewrite", "expected"),
    [("a b b c", True), ("x y z w x y z w", True), ("x y z a x y z b", False), ("d d a", False)],
)
def test_what_counts_as_a_loop(rewrite, expected):
    assert loops(["a", "b", "c", "d", "d"], rewrite.split()) == expected


def test_a_strong_rewrite_that_loops_is_made_again_more_mildly(trained, monkeypatch):
    model, lines = stylekit.load(trained), ["you saw the king.", "a son has bread."]
    dialled = generator.CopyBias

    def stuck(model, strength, skip):
        dial = dialled(model, strength, skip)
        dial.bonus = -1000  # so that it never goes on, or ends, as its source does
        return dial

    monkeypatch.setattr(generator, "CopyBias", stuck)
    mended = model.transfer(lines, "old", strength=1, beam=1)
    monkeypatch.setattr(generator, "loops", lambda *_: False)
    looping = model.transfer(lines, "old", strength=1, beam=1)
    count = [
        sum(loops(line.split(), each.split()) for line, each in zip(lines, rewrites, strict=True))
        for rewrites in (looping, mended)
    ]
    assert count[0] > count[1] == 0


def test_the_runs_protocol_can_be_applied():
    succeeds("run", TOY, *sets("dataset={name='protocol', source='toy', lowercase=true}"))
    command = ["transfer", "runs/toy", "--to", "old", "--strength", 0, "--trust-plugins"]
    assert succeeds(*command, "--protocol", stdin="You SAW\n") == "you saw\n"
    plain = cli(*command, stdin="You SAW\n")
    assert plain.stdout == "You SAW\n"
    assert "--protocol" in plain.stderr


def test_lines_are_written_as_they_are_done_and_slow_work_says_how_far_it_is(trained, monkeypatch):
    monkeypatch.setattr("stylekit.progress.PAUSE", 0)
    path = write("lines.txt.gz", gzip.compress(b"you saw.\n" * 40))  # more than one group
    done = cli("transfer", trained, path, "--to", "old", "--batch-size", 2)
    assert done.stdout == "thou saw.\n" * 40
    assert done.output.index("thou saw.") < done.output.index("Lines rewritten: 40.")
    said = cli("run", TOY).stderr
    assert "Preparing sentences: 1,200 of 1,200." in said
    assert "Rewriting: 60 of 60." in said


def test_a_beam_that_reaches_a_dead_end_is_a_counted_failure(trained):
    loaded = stylekit.load(trained)
    heads = loaded._run.system.generator.model.heads
    with torch.no_grad():  # all of the probability goes to a word that may not be written
        heads.content.output.bias[stylekit.UNKNOWN] = 1e4
        heads.gate.bias.fill_(-1e4)
    (rewrite,) = loaded.transfer(["you gave bread."], "old", beam=4)
    assert (rewrite, rewrite.reason) == ("", "dead end")
