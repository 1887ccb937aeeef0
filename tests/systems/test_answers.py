"""Reading a chat model's answer, which must never depend on its words."""

import pytest

from stylekit import NoRewrite
from stylekit_plugins.metrics.ask import rating_in
from stylekit_plugins.systems.answers import after_reasoning, between_tags, completed, one_line


@pytest.mark.parametrize(
    "answer",
    [
        "<think>\nAdd please.\n</think>\n\n{}",
        "Add please.\n\nOr a question?\n</think>\n\n{}",
        "</think>{}",
        "[THINK]Add please.[/THINK]{}",
        "<thought>Add please.</thought>\n{}",
        "<|channel|>analysis<|message|>Add please.<|end|><|channel|>final<|message|>{}",
        "{}",
    ],
)
@pytest.mark.parametrize("source", ["Shut the gate.", "Type </think> now."])
def test_reasoning_is_cut_off_however_it_is_marked(answer, source):
    assert (
        after_reasoning(answer.format(f"Please: {source}"), source).strip() == f"Please: {source}"
    )


def test_reasoning_that_never_ends_is_no_answer():
    assert after_reasoning(" <think>Perhaps <rewrite>Go.</rewrite>, or", "Go") == ""
    assert after_reasoning("<think> is a tag.", "<think> is tag") == "<think> is a tag."


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("好的，以下是改写后的句子：\n\n<rewrite>请把门关上。</rewrite>", "请把门关上。"),
        ("<rewrite>\nGo.\n</rewrite>\nNote: it is shorter.", "Go."),
        ("<rewrite>I'm afraid I cannot do that.</rewrite>", "I'm afraid I cannot do that."),
        ("Here it is, in <rewrite> tags: <rewrite>Go.</rewrite>", "Go."),
        ("It is between <rewrite> and </rewrite>: <rewrite>Go.</rewrite>", "Go."),
        ("I will put it between <rewrite> and </rewrite>.", None),
        ("<rewrite>Go.</rewrite> That is: <rewrite>Go.</rewrite>", "Go."),
        ("<rewrite>Go.</rewrite> <rewrite>And pay.</rewrite>", None),
        ("<rewrite>Go, and", None),
        ("Go.", None),
    ],
)
def test_only_what_is_between_one_pair_of_tags_is_the_rewrite(answer, expected):
    assert between_tags(answer, "rewrite", "go") == expected


def test_tags_in_the_source_stay_text():
    source = "Close <rewrite> with </rewrite>, please."
    assert between_tags(f"Sure: <rewrite>{source}</rewrite>", "rewrite", source) == source


def test_lines_are_joined_and_none_is_lost():
    assert one_line("Bring:\r\n\r\n- pens\n - ink \u2028- paper\n") == "Bring: - pens - ink - paper"


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("It drops 2 words. <rating>4</rating>", "4"),
        ("<rating> 3.5/5 </rating>", "3.5"),
        ("<rating>2", "2"),
        ("5\n\nOnly 1 word was added.", "5"),
        ("**4**.", "4"),
        ("The rewrite drops the 4 plums entirely.", None),
        ("1. The meaning is kept.", None),
        ("<rating>good</rating> 4", None),
        *((number, None) for number in ("0", "5.5", "10", "-1", "4/10", "")),
    ],
)
def test_a_rating_is_a_number_that_stands_alone(answer, expected):
    rating = rating_in(answer, "Rate it.")
    assert (None if isinstance(rating, NoRewrite) else rating) == expected


@pytest.mark.parametrize("end", ["</rewrite", "</rewritten>", "</"])
def test_a_misspelt_closing_tag_is_no_part_of_the_rewrite(end):
    assert completed(f"Good.{end}", "rewrite", "Bad.") == "<rewrite>Good.</rewrite>"
    assert completed("<b>Good.</b> </i>", "rewrite", "<b>Bad.</b> </i>").endswith("</i></rewrite>")
