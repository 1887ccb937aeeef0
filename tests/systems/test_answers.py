import pytest

from stylekit import NoRewrite
from stylekit_plugins.metrics.ask import rating_in
from stylekit_plugins.systems.answers import rewrite_in

SOURCE, REWRITE = "You are very kind to me.", "Thou art most kind unto me."


@pytest.mark.parametrize(
    "answer",
    [
        "{}",
        '"{}"',
        "  “{}”\n",
        "Rewrite: {}",
        'Sure! Here is the text: "{}" Let me know if that helps.',
        "Sure, I'd be happy to help!\n\nHere is the rewrite:\n\n{}",
        "Sure, I can help with that.\n\n{}",
        "Here is the rewritten text.\n\n{}",
        "**Old version**\n\n{}",
        "Original:\nYou are very kind to me.\n\nRewritten:\n{}",
        'Sure! "{}"',
        "Here's an older take: {}",
        'Here is the sentence in an "old" style: {}',
        'The rewritten sentence is "{}"',
        "{} (Note: I rewrote the pronouns.)",
        "Option 1: {}\nOption 2: Thou art gentle.",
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
    found = rewrite_in(answer.format(REWRITE), SOURCE, "Shakespearean")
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
        ("Let there be light, God said.", "God spoke: Let there be light."),
        ("dont touch it", "Warning: do not touch it."),
        ("nope, no refund for u", "Unfortunately, we are unable to offer you a refund."),
        ("lol", "I can't help laughing."),
        ("yeah im coming", "Certainly! I am on my way."),
        ("it is 10:30", "It is 10:30."),
    ],
)
def test_what_only_looks_like_talk_is_kept(source, answer):
    found = rewrite_in(answer, source)
    assert (found, type(found)) == (answer, str)


def test_a_rewrite_on_several_lines_is_joined():
    assert rewrite_in("Thou art\nkind.", "You are kind.") == "Thou art kind."
    assert rewrite_in("Go.\n\nAnd come not again.", "Go. And do not come back.").endswith("again.")
    assert rewrite_in("Dear Sir,\n\nI am late.", "hey, im late") == "Dear Sir, I am late."
    answer = "Thank you.\nLet me know if you need anything."
    assert rewrite_in(answer, "thx. tell me if u need anything").endswith("anything.")


def test_a_refusal_is_one_even_if_the_source_says_cannot():
    answer = "I'm sorry, but I can't help with that request."
    assert rewrite_in(answer, "i can't stand these idiots").reason == "refused"


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (" \n", "empty"),
        ("<think>Let me see", "empty"),
        ("I'm sorry, but I can't help with that.", "refused"),
        ("I must decline this request.", "refused"),
        ("Sure!", "only talk"),
        ("Please provide the text you would like me to rewrite.", "only talk"),
        ("I cannot rewrite offensive text.", "refused"),
        ("Sure! Here is the rewritten text:", "only talk"),
    ],
)
def test_an_answer_with_no_rewrite_says_why(answer, reason):
    found = rewrite_in(answer, SOURCE)
    assert isinstance(found, NoRewrite)
    assert (found, found.reason) == (SOURCE, reason)


@pytest.mark.parametrize(
    ("answer", "rating"),
    [
        ("4.", 4),
        ("Rating (1 = worst, 5 = best): 4", 4),
        ("1. Meaning is kept.\n2. Tone differs.\nRating: 5", 5),
        ("The rewrite keeps 2 facts. Rating: **5**", 5),
        ("3/10", None),
        ("-1", None),
        ("Either 2 or 3", None),
    ],
)
def test_a_judges_rating(answer, rating):
    assert rating_in(answer) == rating
