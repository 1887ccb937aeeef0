"""Sheets for raters, out and back."""

import csv
import json
from pathlib import Path

import openpyxl
import pytest
from helpers import cli, refusal, succeeds, write

import stylekit
from stylekit.human_evaluation.returns import Returns

SOURCES = [f"=the café had {n} seats" for n in range(12)]


@pytest.fixture
def sheets():
    for name, word in (("alpha", "good"), ("beta", "poor")):
        outputs = [SOURCES[0], *(f"{source} and was {word}" for source in SOURCES[1:])]
        stylekit.score(SOURCES, outputs, SOURCES, ["chrf"], to="kind", name=name, out=name)
    succeeds("rate", "alpha", "beta", "--out=study", "--raters=2", "--aspect=meaning")
    files = sorted(Path("study/sheets").glob("*.csv"))
    return {file: list(csv.reader(file.read_text("utf-8-sig").splitlines())) for file in files}


def filled(rows):
    return [rows[0], *([*row[:-1], 5 if "good" in row[-2] else 2] for row in rows[1:])]


def save(file, rows, encoding="utf-8-sig", **options):
    with file.open("w", newline="", encoding=encoding) as opened:
        csv.writer(opened, **options).writerows(rows)


def test_sheets_are_blind_shuffled_and_hold_no_formula(sheets):
    first, second = sheets.values()
    assert len(first) == 1 + 23  # the output that both systems have is there once
    assert first != second
    assert sorted(row[1:] for row in first) == sorted(row[1:] for row in second)
    assert all(row[3].startswith("'=") for row in first[1:])
    assert not any("alpha" in file.read_text() for file in Path("study/sheets").iterdir())
    assert "has a rating yet" in refusal("rate", "--read=study")
    assert "is not empty" in refusal("rate", "alpha", "--out=study")


def test_they_are_read_back_as_spreadsheets_save_them(sheets):
    (first, rows), (second, others) = sheets.items()
    header, *body = filled(rows)
    body.sort(key=lambda row: row[-2], reverse=True)
    body[0][-1], body[1][-1], body[2][-1] = "", 7, f"{body[2][-1]},0"
    save(first, [header, *body], "cp1252", delimiter=";")
    book = openpyxl.Workbook()
    for row in filled(others):
        book.active.append(row)
    book.save(second.with_suffix(".xlsx"))

    read = cli("rate", "--read=study")
    assert "left out as blank: row 2, meaning." in read.stderr
    assert "not a number from 1 to 5: row 3, meaning ('7')." in read.stderr
    assert "sorted alone" not in read.stderr
    assert "α = 1.00" in read.stdout
    alpha, beta = (
        line.split() for line in read.stdout.splitlines() if line.startswith(("alpha", "beta"))
    )
    assert (alpha[1], alpha[-1], beta[1], beta[-2]) == ("4.75", "best", "2.00", "-2.75")
    assert float(beta[-1]) < 0.01
    found = json.loads(succeeds("correlate", "study/ratings.csv", "--metric=chrf", "--json"))
    assert (found["chrf"]["meaning"]["items"], found["chrf"]["meaning"]["raters_alpha"]) == (23, 1)

    body[3][1], body[-1][1] = body[-1][1], body[3][1]
    save(first, [header, *body])
    assert "sorted alone: row 5; row 24." in cli("rate", "--read=study").stderr

    save(second, [others[0], *([*row[:-1], 1] for row in others[1:])])
    assert "have different ratings" in refusal("rate", "--read=study")


def study_of(name, sources, outputs):
    stylekit.score(sources, outputs, metrics=["pinc"], to="kind", name=name, out=f"{name}-result")
    succeeds("rate", f"{name}-result", f"--out={name}", "--raters=1", "--aspect=meaning")
    file = Path(name, "sheets/rater1.csv")
    header, *body = csv.reader(file.read_text("utf-8-sig").splitlines())
    return file, [header, *([*row[:-1], 4] for row in body)]


def test_a_chinese_sheet_is_read_in_any_encoding_and_only_by_its_own_study(caplog):
    sources = ["會議因故延期舉行。", "請勿在此處逗留。", "他對此事深表遺憾。"]
    file, rows = study_of("ours", sources, ["會議推遲了。", "請不要待著。", "他很難過。"])
    for encoding in ("big5", "gbk", "utf-16", "utf-8", "shift_jis", "cp1252"):
        save(file, rows)
        file.write_text(file.read_text("utf-8-sig"), encoding, errors="replace")
        assert list(Returns(Path("ours")).sheets["rater1"].values()) == [4, 4, 4], encoding

    rows[1][1], rows[2][1] = rows[2][1], rows[1][1]
    save(file, rows, "big5")
    assert len(Returns(Path("ours")).sheets["rater1"]) == 1
    assert "sorted alone: row 2; row 3." in caplog.text
    save(file, study_of("theirs", sources, ["今天下雨。", "明天見。", "謝謝你。"])[1])
    assert "from another study" in refusal("rate", "--read=ours")


def test_an_empty_output_is_on_no_sheet_and_has_the_lowest_rating():
    file, rows = study_of("shy", ["go away", "shut up"], ["please go", ""])
    assert [row[-2] for row in rows[1:]] == ["please go"]
    save(file, rows)
    assert sorted(Returns(Path("shy")).by_system("meaning")["shy"]) == [1, 4]


def test_sheets_show_the_controls_that_were_asked_for():
    tones = {f"send bill {n}": ("warm", "curt")[n % 2] for n in range(40)}
    pairs = (f"{text},please {text},{tone},{text[-1]}" for text, tone in tones.items())
    write("pairs.csv", "\n".join(["blunt,polite,tone,shop", *pairs]))
    dataset = {"name": "table", "path": "pairs.csv", "columns": ["blunt", "polite"]}
    dataset |= {"controls": ["tone"], "other_columns": ["shop"]}
    recipe = {"system": "lexicon", "dataset": dataset, "metrics": {"chrf": True}}
    stylekit.run(recipe, "run")
    succeeds("rate", "run", "--out=study")
    rows = list(csv.DictReader(Path("study/sheets/rater1.csv").read_text().splitlines()))
    asked = [f"tone: {tones[row['source'].removeprefix('please ')]}" for row in rows]
    assert [row["controls"] for row in rows] == asked != []
    assert "`controls`" in Path("study/sheets/instructions.txt").read_text()
