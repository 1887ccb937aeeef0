"""A word list means the same to `lexicon` as it does to the loss `transfer`."""

import openpyxl
import pytest
from helpers import write

import stylekit
from stylekit_plugins.antonyms import listed as antonyms
from stylekit_plugins.systems.lexicon import listed as lexicon

PAIRS = [("awful", "great"), ("very sad", "happy")]
CLEAN = "awful,great\nvery sad,happy\n"


@pytest.fixture(params=["lexicon", "antonyms"])
def read(request):
    def pairs(content, name="list.csv"):
        path = write(name, content)
        if request.param == "lexicon":
            return lexicon.read_list(path, "utf-8", "harsh", "kind")
        return list(map(tuple, antonyms.read_list(path, "utf-8", ["harsh", "kind"])))

    return pairs


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "word,replacement\n" + CLEAN,
        "Words:;Antonyms:\n" + CLEAN.replace(",", ";"),
        "id,replacement,word,note\n1,great,awful,\n2,happy,very sad,rare",
        "sep=;\n# mine\nawful;great;\n;;\nvery sad;happy;",
        "awful -> great\nvery sad → happy",
        "awful，great\nvery sad, happy",
        "1\tawful\tgreat\t0.9\n2\tvery sad\thappy\t0.5",
        ",awful,great\n,very sad,happy",
        "| word | opposite |\n|---|---|\n| awful | great |\n| very sad | happy |",
    ],
)
def test_every_form_gives_the_same_pairs_with_no_warning(read, caplog, text):
    assert read(text) == PAIRS
    assert caplog.text == ""


@pytest.mark.parametrize("heading", ["old,new", "From,To", "before,after", "harsh,kind"])
def test_a_heading_that_might_be_an_entry_is_named(read, caplog, heading):
    assert read(f"{heading}\n{CLEAN}") == PAIRS
    assert f"line 1: '{heading}' is read as a heading" in caplog.text
    entry = tuple(heading.split(","))
    assert read(f"word,replacement\n{heading}\n{CLEAN}") == [entry, *PAIRS]
    assert read(f"{CLEAN}{heading}") == [*PAIRS, entry]


@pytest.mark.parametrize("first", ["Unhöflich,Höflich", "bad word,good word"])
def test_an_entry_that_might_be_a_heading_is_named(read, caplog, first):
    assert read(f"{first}\n{CLEAN}") == [tuple(first.split(",")), *PAIRS]
    assert f"line 1: '{first}' is read as an entry" in caplog.text


def test_a_hashtag_is_no_comment(read):
    assert read("# tags\n#fail,#win") == [("#fail", "#win")]


def test_a_comma_within_a_phrase_needs_quotes(read):
    assert read(CLEAN + '"well, no",yes') == [*PAIRS, ("well, no", "yes")]
    with pytest.raises(stylekit.StylekitError, match=r"line 3: .* in double quotes"):
        read(CLEAN + "well, no,yes")


def test_each_visible_sheet_has_its_own_heading(read, tmp_path):
    book = openpyxl.Workbook()
    for rows in ([("word", "antonym"), PAIRS[0]], [("antonym", "word"), PAIRS[1][::-1]], ["xy"]):
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(list(row))
    sheet.sheet_state = "hidden"
    book.save("saved.xlsx")
    assert read((tmp_path / "saved.xlsx").read_bytes(), "list.xlsx") == PAIRS


def test_a_list_of_deletions_may_have_a_heading():
    path = write("list.txt", "Words\nidiot\nyou fool")
    assert lexicon.read_list(path, "utf-8", "a", "b") == [("idiot", ""), ("you fool", "")]


def test_a_line_that_might_be_a_title_is_named(caplog):
    path = write("list.txt", "My list\n" + CLEAN)
    assert lexicon.read_list(path, "utf-8", "a", "b") == [("My list", ""), *PAIRS]
    assert "line 1: 'My list' is read as a phrase to delete" in caplog.text
