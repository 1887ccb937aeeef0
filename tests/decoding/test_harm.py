"""What `transfer` must not do to a user's text."""

import gzip

import pytest
import torch
from helpers import TOY, cli, sets, succeeds, write
from hypothesis import given
from hypothesis import strategies as st

import stylekit
from stylekit.neural.decoding import generator
from stylekit.neural.decoding.segments import whole_sentences
from stylekit.neural.decoding.strength import loops
from stylekit.neural.decoding.unknown import keep_spacing, keep_unknown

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


def test_a_capitalised_word_may_go_on_request():
    source, written = ["a", "Baba", "B2"], ["a", "B2"]
    assert keep_unknown(source, written, KNOWN) == source
    assert keep_unknown(source, written, KNOWN, replace_capitalised=True) == written
    assert keep_unknown(source, ["a", "Baba"], KNOWN, replace_capitalised=True) == source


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
    path = write("lines.txt.gz", gzip.compress(b"you saw.\n" * 7))
    done = cli("transfer", trained, path, "--to", "old", "--batch-size", 2)
    assert done.stdout == "thou saw.\n" * 7
    assert done.output.index("thou saw.") < done.output.index("Lines rewritten: 7.")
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
    assert (rewrite, rewrite.reason) == ("you gave bread.", "dead end")
