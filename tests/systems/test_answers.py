import pytest

from stylekit import NoRewrite
from stylekit_plugins.systems.answers import rewrite_in

SOURCE, REWRITE = "You are very kind to me.", "Thou art most kind unto me."


@pytest.mark.parametrize(
    "answer",
    [
        "{}",
        '"{}"',
        "  “{}”\n",
        "Rewrite: {}",
        "Shakespearean English: {}",
        "**Rewritten text:** {}",
        'Sure! Here is the rewritten sentence:\n\n"{}"\n\nLet me know if you need more.',
        "Sure, here's the text in that style: {}",
        "Certainly!\n\n{}\n\nThis version uses older words.",
        "Here you go:\n{}\nNote: I kept the meaning.",
        "As the Bard would have it:\n\n**{}**",
        "Original: You are very kind to me.\nRewrite: {}",
        "Here are two options:\n\n1. {}\n2. Thou art gentle.",
        "<think>The user wants: old words.</think>\n{}",
        "```text\n{}\n```",
        "{}\n\nI replaced the pronouns.",
        "{}\n(Note: thou is informal.)",
    ],
)
def test_the_rewrite_is_taken_out_of_a_chatty_answer(answer):
    found = rewrite_in(answer.format(REWRITE), SOURCE)
    assert (found, type(found)) == (REWRITE, str)


@pytest.mark.parametrize(
    ("source", "answer"),
    [
        ("He said to them:", "And he said unto them:"),
        ("Here is the list: eggs and ham.", "Here is the list: eggs, and also ham."),
        ("The text says: go home.", "The text saith: get thee home."),
        ("Sorry, I can't come.", "I am sorry, but I cannot attend."),
        ("Sure, I will come.", "Certainly, I shall attend."),
        ('"Go," he said, "now."', '"Depart," quoth he, "anon."'),
        ("Go, he said, now.", '"Depart," quoth he, "anon."'),
        ("1. Open the box.", "1. Kindly open the box."),
        ("Note: it rains.", "Note: it raineth."),
        ("The king told him to go.", "He said: go."),
        ("watch out, it bites", "Watch out: it bites."),
        ("it is 10:30", "It is 10:30."),
    ],
)
def test_what_only_looks_like_talk_is_kept(source, answer):
    found = rewrite_in(answer, source)
    assert (found, type(found)) == (answer, str)


def test_a_rewrite_on_several_lines_is_joined():
    assert rewrite_in("Thou art\nkind.", "You are kind.") == "Thou art kind."
    assert rewrite_in("Go.\n\nAnd come not again.", "Go. And do not come back.").endswith("again.")


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (" \n", "empty"),
        ("<think>Let me see", "empty"),
        ("I'm sorry, but I can't help with that.", "refused"),
        ("I cannot rewrite offensive text.", "refused"),
        ("Sure! Here is the rewritten text:", "only talk"),
    ],
)
def test_an_answer_with_no_rewrite_says_why(answer, reason):
    found = rewrite_in(answer, SOURCE)
    assert isinstance(found, NoRewrite)
    assert (found, found.reason) == (SOURCE, reason)
