from pathlib import Path

import pytest
from helpers import REVIEWS, TOY, cli, refusal, sets, write

import stylekit
from stylekit_plugins.systems.lexicon.listed import read_list, rules_from
from stylekit_plugins.systems.lexicon.rules import apply_rules

PAIRS = [("idiot", ""), ("piece of junk", "poor thing"), ("awful", "great"), ("don't", "do")]
PAIRS += [("LORD", "Jehovah"), ("很差", "很好")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("An awful, AWFUL day.  Awful!", "An great, GREAT day.  Great!"),
        ("It is lawful and awfully so", "It is lawful and awfully so"),
        ("You idiot are late", "You are late"),
        ("Idiot, you are late.", "You are late."),
        ("Late (idiot boy), you idiot.", "Late (boy), you."),
        ("a piece of junk, a piece of cake", "a poor thing, a piece of cake"),
        ("I don’t\tknow", "I do\tknow"),
        ("the LORD said", "the Jehovah said"),
        ("这家店很差。", "这家店很好。"),
        (", as it was 👩‍🔬", ", as it was 👩‍🔬"),
        ("idiot", ""),
        ("😀, hello >:( there", "😀, hello >:( there"),
        ('He said "stop" idiot loudly.', 'He said "stop" loudly.'),
        ("You are wrong, idiot.", "You are wrong."),
        ("Well, idiot, go.", "Well, go."),
        ("Fine. Idiot people. Idiot. Ok", "Fine. People. Ok"),
        (
            "An idiot-proof http://a.example/awful lord",
            "An idiot-proof http://a.example/awful lord",
        ),
    ],
)
def test_rules_change_whole_words_and_leave_the_rest(text, expected):
    assert apply_rules(rules_from(PAIRS), 3, text) == expected


@pytest.mark.parametrize(
    "content",
    [
        "idiot\npiece of junk,poor thing\n",
        "\ufeffword;replacement\r\nidiot;\r\n\r\npiece of junk; poor thing\r\n",
        '# insults\nidiot\t\n"piece of junk"\tpoor thing',
        "rude,kind\nidiot\npiece of junk -> poor thing",
        'My list\nid,replacement,word\n1,,idiot\n2,"poor\nthing",piece of junk',
        "Kind,Rude\n,idiot\npoor thing,piece of junk\nplease,",
    ],
)
def test_a_list_is_read_as_people_write_it(content):
    assert read_list(write(Path("list.csv"), content), "utf-8", "rude", "kind") == PAIRS[:2]


@pytest.mark.parametrize(("recipe", "least"), [(TOY, 99.9), (REVIEWS, 99.9)])
def test_it_mines_its_rules_with_pairs_and_without(recipe, least):
    result = stylekit.run(recipe, overrides={"system": "lexicon"})
    assert result.scores["all"]["bleu"] > least > 70 > result.copy_scores["all"]["bleu"]


def test_a_list_serves_both_directions_and_is_kept_with_the_run():
    words = write(Path("words.txt"), "you,thou\ngood\n")
    settings = sets("system=lexicon", f"system.words={words}")
    stylekit.run(TOY, "run", overrides=settings[1::2])
    write(words, "you,ye\n")
    assert "system.words has changed" in refusal("run", TOY, *settings, "--out", "run", "--resume")
    write(words, "you,ye\nhas,hath,hast\n")
    assert "line 2: Expected a phrase" in refusal("run", TOY, *settings)
    write(words, '"you,ye\nhas,hath\n')
    assert "quotation mark is not closed" in refusal("run", TOY, *settings)
    write(words, "you: thou\n")
    assert "No phrase of system.words" in cli("run", TOY, *settings).stderr
    words.unlink()
    model = stylekit.load("run")
    assert model.transfer(["You are a good son."], "old") == ["Thou are a son."]
    assert model.transfer(["thou good son"], "new") == ["you good son"]
    with pytest.raises(stylekit.StylekitError, match="only the styles of its corpus"):
        model.transfer(["you"], stylekit.Style(description="a sage"))
