"""Users' own files, as people and programs save them."""

import gzip
import json
import logging
import lzma
import shutil
import zipfile
from pathlib import Path

import openpyxl
import pyarrow.parquet
import pytest
from helpers import FIXTURES, TOY, assert_same_run, config_of, refusal, succeeds, write

import stylekit

PAIRS = [("NA", "007"), ("Hi, you", 'He said "go"'), ("café; au lait", "null"), ("a b", "c d")]
CLEAN = 'Plain,Formal\nNA,007\n"Hi, you","He said ""go"""\ncafé; au lait,null\na b,c d\n'
COLUMNS = {"plain": "Plain", "formal": "Formal"}
OBJECTS = [{"Plain": a, "Formal": b} for a, b in PAIRS]
AS_JSON = "".join(json.dumps(each) + "\n" for each in OBJECTS)


def load(name="table", **options):
    return stylekit.datasets.get(name)(**options).load()


def given(path, **options):
    return load(train=path, dev=path, test=path, **options)


def pairs_of(examples):
    return [tuple(example.texts.values()) for example in examples]


FORMS = {
    "clean.csv": CLEAN,
    "mark.csv": "\ufeff" + CLEAN,
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "unended.csv": CLEAN[:-1],
    "title.csv": 'My "pairs", 2020\n\n' + CLEAN,
    "empty rows.csv": CLEAN.replace("007\n", "007\n\n,\n") + ",\n\n",
    "headers.csv": CLEAN.replace("Plain,Formal", " PLAIN , formal "),
    "extra.csv": "".join(f"{n},{line},x\n" for n, line in enumerate(CLEAN.splitlines())),
    "line break.csv": CLEAN.replace("a b", '"a\r\nb"'),
    "semicolons.csv": (
        'Plain;Formal\nNA;007\nHi, you;"He said ""go"""\n"café; au lait";null\na b;c d'
    ),
    "bare.tsv": "".join(f"{a}\t{b}\n" for a, b in [("Plain", "Formal"), *PAIRS]),
    "excel.tsv": (
        'Plain\tFormal\nNA\t007\n"Hi, you"\t"He said ""go"""\ncafé; au lait\tnull\na b\tc d'
    ),
    "last comma.csv": CLEAN.replace("\n", ",\n").replace("Formal,", "Formal"),
    "clean.jsonl": AS_JSON,
    "list.json": json.dumps(OBJECTS, indent=1),
    "wrapped.json": json.dumps({"version": 1, "data": OBJECTS}, indent=1),
    "nested.jsonl": "\n".join(json.dumps({"id": 1, "translation": each}) for each in OBJECTS),
    "pandas.json": json.dumps({k: {n: o[k] for n, o in enumerate(OBJECTS)} for k in OBJECTS[0]}),
    "columns.json": json.dumps({k: [each[k] for each in OBJECTS] for k in OBJECTS[0]}),
    "namesake.jsonl": "\n".join(json.dumps(each | {"meta": {"plain": "x"}}) for each in OBJECTS),
    "not an archive.tar": CLEAN,
    "nan.jsonl": AS_JSON + '{"Plain": null, "Formal": NaN}',
    "clean.csv.gz": gzip.compress(CLEAN.encode()),
    "clean.jsonl.xz": lzma.compress(AS_JSON.encode()),
    "windows.jsonl": "\ufeff" + AS_JSON.replace("\n", "\r\n\r\n").replace("Plain", "plain "),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_pairs(tmp_path, name):
    corpus = given(write(tmp_path / name, FORMS[name]), columns=COLUMNS)
    assert corpus.styles == ["plain", "formal"]
    assert pairs_of(corpus.train) == PAIRS


def test_a_workbook(tmp_path, caplog):
    book = openpyxl.Workbook()
    book.active.append(["About these pairs"])
    for name, rows in (("pairs", [*PAIRS, (3, 2.5), ("alone", None)]), ("more", [("x", "y")])):
        sheet = book.create_sheet(name)
        for row in [["A title"], [], ["Plain", "Formal"], *rows]:
            sheet.append(row)
    book.save(path := tmp_path / "a.xlsx")
    assert pairs_of(given(path, columns=COLUMNS).train) == [*PAIRS, ("3", "2.5"), ("alone",)]
    assert "the sheet 'pairs' is read, and not 'more'" in caplog.text
    assert "one style only (row 9)" in caplog.text
    assert pairs_of(given(path, columns=COLUMNS, sheet="more").train) == [("x", "y")]


def test_a_merged_cell_is_in_each_of_its_rows():
    path = FIXTURES / "cases/merged-cells.xlsx"
    corpus = given(path, columns=["blunt", "polite"], controls=["tone"])
    assert [row.columns["tone"] for row in corpus.train] == [["formal"]] * 20 + [["warm"]] * 20


OPENDOCUMENT = """<office:document-content xmlns:office="o" xmlns:text="t"
xmlns:table="urn:oasis:names:tc:opendocument:xmlns:table:1.0"><office:body><office:spreadsheet>
<table:table table:name="pairs">{}</table:table>
</office:spreadsheet></office:body></office:document-content>"""


def test_a_merged_cell_in_opendocument(tmp_path):
    def cell(text, rows=1):
        kind = f'office:value-type="string" table:number-rows-spanned="{rows}"'
        return f"<table:table-cell {kind}><text:p>{text}</text:p></table:table-cell>"

    def row(cells, times=1):
        margin = '<table:table-cell table:number-columns-repeated="2"/>'
        start = f'<table:table-row table:number-rows-repeated="{times}">'
        return f"{start}{margin}{cells}</table:table-row>"

    rows = row(cell("Plain") + cell("Formal")) + row("", times=3)
    rows += row(cell("hi", rows=2) + cell("Hello")) + row(
        f"<table:covered-table-cell/>{cell('Hi')}"
    )
    with zipfile.ZipFile(path := tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", OPENDOCUMENT.format(rows))
    assert pairs_of(given(path, columns=COLUMNS).train) == [("hi", "Hello"), ("hi", "Hi")]


def test_a_table_may_start_anywhere_and_have_cells_merged_across_it(tmp_path):
    book = openpyxl.Workbook()
    cells = {"B3": "Plain", "C3": "Formal", "B4": "hi", "C4": "Hello", "C5": "Good day", "B7": 0}
    for place, value in (cells | {"C7": "zero"}).items():
        book.active[place] = value
    for span in ("C3:D3", "B4:B6"):
        book.active.merge_cells(span)
    book.save(path := tmp_path / "a.xlsx")
    expected = [("hi", "Hello"), ("hi", "Good day"), ("0", "zero")]
    assert pairs_of(given(path, columns=COLUMNS).train) == expected
    by_number = given(path, columns={"a": 2, "b": 3}, header=False)
    assert pairs_of(by_number.train)[1:] == expected


def test_headings_that_are_merged_over_two_rows_are_no_pair(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Plain", "Formal", "ratings"], [None, None, "first"], ["hi", "Hello", 5]):
        book.active.append(row)
    for span in ("A1:A2", "B1:B2"):
        book.active.merge_cells(span)
    book.save(path := tmp_path / "a.xlsx")
    assert pairs_of(given(path, columns=COLUMNS).train) == [("hi", "Hello")]


def test_a_lone_test_split_is_not_taken_for_a_whole_json_file():
    rows = [{"Plain": "hi", "Formal": "Hello"}]
    path = write("a.json", json.dumps({"data": rows, "test": rows}))
    with pytest.raises(stylekit.StylekitError, match="several lists of rows: data, test"):
        given(path, columns=COLUMNS)


def test_a_hidden_sheet_is_read_only_by_name(tmp_path, caplog):
    book = openpyxl.Workbook()
    for name in ("draft", "final"):
        sheet = book.create_sheet(name)
        sheet.append(["Plain", "Formal"])
        sheet.append([name, "x"])
    book["draft"].sheet_state = "hidden"
    book.save(path := tmp_path / "a.xlsx")
    assert pairs_of(given(path, columns=COLUMNS).train) == [("final", "x")]
    assert caplog.text == ""
    assert pairs_of(given(path, columns=COLUMNS, sheet="draft").train) == [("draft", "x")]


@pytest.mark.parametrize("by_column", [False, True])
def test_json_with_rows_for_each_split(by_column):
    def rows(name, count):
        columns = {style: [f"{style} {name} {n}" for n in range(count)] for style in "ab"}
        listed = [{"a": a, "b": b} for a, b in zip(*columns.values(), strict=True)]
        return columns if by_column else listed

    def sizes(document, **options):
        corpus = load(path=write("a.json", json.dumps(document)), columns=["a", "b"], **options)
        return [len(corpus.split(split)) for split in ("train", "dev", "test")]

    document = {"version": 1, "Test": rows("test", 7), "train": rows("train", 30)}
    assert sizes(document | {"validation": rows("dev", 5)}) == [30, 5, 7]
    assert sizes(document) == [27, 3, 7]
    assert sizes(document, test=write("own.csv", "a,b\nx,y")) == [27, 3, 1]
    with pytest.raises(stylekit.StylekitError, match="has no dev rows"):
        sizes(document, dev=Path("a.json"))


def test_parquet(tmp_path):
    rows = [{"pair": each} for each in [*OBJECTS, {"Plain": "alone", "Formal": None}]]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path := tmp_path / "a.parquet")
    assert pairs_of(given(path, columns={"a": "pair.Plain", "b": "Formal"}).test) == PAIRS


@pytest.mark.parametrize("name", ["bare.tsv", "clean.csv"])
def test_a_table_with_no_header(tmp_path, name):
    path = write(tmp_path / name, FORMS[name].split("\n", 1)[1])
    corpus = given(path, header=False, columns={"formal": 2, "plain": 1})
    assert pairs_of(corpus.train) == [pair[::-1] for pair in PAIRS]


@pytest.mark.parametrize(
    "text", ["Plain\nyou saw\nto, you\n", 'Plain,Formal\nyou saw,\n"to, you",\n']
)
def test_a_test_table_of_sources_alone_is_rewritten(tmp_path, text):
    write(tmp_path / "train.csv", CLEAN)
    write(tmp_path / "test.csv", text)
    files = {"train": "train.csv", "dev": "train.csv", "test": "test.csv"}
    settings = {"dataset": {"name": "table", "columns": COLUMNS, **files}}
    result = stylekit.run(TOY, overrides=settings | {"metrics.pinc": False})
    assert (
        result.folder / "outputs/test.plain-formal.source.txt"
    ).read_text() == "you saw\nto, you\n"
    assert len(result.outputs("plain-formal")) == 2
    assert "2 test sentences" in succeeds("compare", result.folder)


def test_a_misspelt_column_of_a_test_table_is_not_taken_for_a_missing_one(tmp_path):
    train, test = write("a.csv", CLEAN), write("b.csv", "Plain,Fromal\na,b")
    with pytest.raises(stylekit.StylekitError, match="Did you mean 'Fromal'"):
        load(train=train, dev=train, test=test, columns=COLUMNS)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("1,2\nWell, x,\nWell, x,\n", {}),
        ("Well;x\nWell, no;x\n", {"header": False}),
        ("Well|x, y\nWell|x, z\n", {"header": False}),
    ],
)
def test_a_sound_file_gets_no_warning(caplog, text, options):
    corpus = given(write("a.csv", text), columns={"a": 1, "b": 2}, **options)
    assert corpus.texts("train", "a")[0] == "Well"
    assert caplog.text == ""


def test_sentences_with_no_partner_are_trained_on_and_leave_the_split_alone(tmp_path):
    rows = [f"a{n},b{n}" for n in range(30)] + [f"lone {n}," for n in range(70)]
    options = {"path": write(tmp_path / "a.csv", "\n".join(["a,b", *rows])), "columns": ["a", "b"]}
    without, kept = load(**options, keep_unpaired=False), load(**options)
    assert (kept.dev, kept.test) == (without.dev, without.test)
    assert len(kept.train) == len(without.train) + 70


@pytest.mark.parametrize("styles", [None, {"0": 0, "1": "1.0"}])
def test_a_gap_or_a_total_is_no_style_and_a_number_may_have_a_point(tmp_path, caplog, styles):
    text = "text,label\na,0\nb,1\nc,0.0\nd,1.0\ne,NaN\nf,#DIV/0!\nTotal,2\n"
    path = write(tmp_path / "a.csv", text)
    corpus = given(path, text_column="text", style_column="label", styles=styles)
    assert {s: corpus.texts("train", s) for s in corpus.styles} == {
        "0": ["a", "c"],
        "1": ["b", "d"],
    }
    assert ("lines 6, 7, 8" if styles else "labelled '2'") in caplog.text


@pytest.mark.parametrize("path", [r"C:\Users\me\a.csv", r"data\train.csv", r"D:\data.csv"])
def test_a_windows_path_in_double_quotes_is_explained(tmp_path, path):
    toml = f'[dataset]\nname = "table"\npath = "{path}"\ncolumns = ["a", "b"]'
    assert "in single quotes" in refusal("prepare", write(tmp_path / "a.toml", toml))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_an_encoding_is_an_option(tmp_path, encoding):
    path = write(tmp_path / "a.csv", CLEAN.encode(encoding))
    assert pairs_of(given(path, columns=COLUMNS, encoding=encoding).train) == PAIRS
    line = 4 if encoding == "cp1252" else 1
    with pytest.raises(stylekit.StylekitError, match=rf"a.csv, line {line}: .*dataset.encoding"):
        given(path, columns=COLUMNS)


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "Plain,Fromal\na,b", "no column 'Formal'. Did you mean 'Fromal'"),
        ("a.csv", "Plain,Formal,Formal\na,b,c", "2 columns are called"),
        ("a.csv", "Plain,Formal\na,b\nHi, you,c", "line 3: The row has 3 cells"),
        ("a.csv", 'Plain,Formal\na,b\n"open,c\nd,e', "line 3: A cell that opens with a quote"),
        ("a.csv", "Plain,Formal\na," + "b" * 100_001, "line 2: .* over 100,000 characters"),
        ("a.csv", "Plain,Formal\n", "no usable example"),
        ("a.jsonl", AS_JSON + "{", "line 5: Expected one JSON object a line"),
        ("a.xlsx", "PK", "Cannot read .* as a workbook"),
        ("a.parquet", "PAR1", "Cannot read .* as Parquet"),
        ("a.csv.gz", CLEAN, "Cannot read .*gzip"),
        ("a.zip", "PK\3\4\0", "is an archive"),
        ("a.json", '[{"Plain": "a",\n}]', "line 2: Expected a JSON list"),
        ("a.json", json.dumps({"x": OBJECTS, "y": OBJECTS}), "several lists of rows: x, y"),
        ("a.csv", "\nPlain,Formal\r\n\r\n \r\na,b\r\rHi, you,c", "line 7: The row has 3 cells"),
        ("a.json", '{\n"train": [],\n"test": [}', "line 3: Expected a JSON list or object"),
        ("a.json", '["a"]', "item 1: Expected an object"),
        ("a.tsv", "hi\tGood day\n", "dataset.header = false"),
        (
            "a.csv",
            "id,Plain,Formal,note\n1,hi, there,Good morning,\n",
            "line 2: The row has 5 cells",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, content, expected):
    with pytest.raises(stylekit.StylekitError, match=expected):
        given(write(tmp_path / name, content), columns=COLUMNS)


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "vast.csv").open("wb") as file:
        file.truncate(3 * 10**9)
    with pytest.raises(stylekit.StylekitError, match="The limit is 2 GB"):
        given(tmp_path / "vast.csv", columns=COLUMNS)


def test_skipped_rows_are_counted(tmp_path, caplog):
    with caplog.at_level(logging.WARNING):
        given(write(tmp_path / "a.csv", CLEAN + "lonely,\n,alone\n"), columns=COLUMNS)
    assert "skipped 2 rows with text in one style only (lines 6, 7)" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.csv", "a,b,\nHello, world,Greetings", "from line 2, a ',' may have cut"),
        ("a.csv", "a,b,note\nx,y,z\nHello, world,Greetings", "from line 3, a ',' may have cut"),
        ("a.csv", "a,b,note\nx,y,z\n1,000 men,a host,", "from line 3, a ',' may have cut"),
        ("a.tsv", 'a\tb\n"one\ntwo"\tGood day\n5" nail\ty\n', "Set dataset.quoted"),
    ],
)
def test_a_file_that_can_be_read_two_ways_gets_a_warning(tmp_path, caplog, name, content, expected):
    given(write(tmp_path / name, content), columns=["a", "b"])
    assert expected in caplog.text


def test_three_styles_and_several_references(tmp_path):
    path = write(tmp_path / "a.csv", "a,b,c,b2\nx,y,z,y2\np,q,,\n")
    corpus = given(path, columns={"a": "a", "b": ["b", "b2"], "c": "c"})
    assert len(corpus.directions) == 6
    assert corpus.task("test", stylekit.Direction("a", "b")).references == [["y", "y2"], ["q"]]
    assert corpus.task("test", stylekit.Direction("a", "c")).sources == ["x"]


def test_a_text_column_and_a_style_column(tmp_path):
    path = write(tmp_path / "a.csv", "text,label\nbad,0\nfine,1\nawful,0\nso-so,2\n")
    corpus = given(path, text_column="text", style_column="label", styles={"no": "0", "yes": "1"})
    assert [corpus.texts("train", style) for style in corpus.styles] == [["bad", "awful"], ["fine"]]


def test_text_files(tmp_path):
    files = {
        "a": write(tmp_path / "a.txt", "\ufeffone\r\n\r\ntwo\u2028too\r\n\r\n"),
        "b": write(tmp_path / "b.txt", "uno\nlost\ndos"),
    }
    both = {"train": files, "dev": files, "test": files}
    corpus = load("aligned", **both)
    assert pairs_of(corpus.test) == [("one", "uno"), ("two\u2028too", "dos")]
    assert corpus.texts("train", "b") == ["uno", "lost", "dos"]
    assert load("unpaired", **both).texts("train", "b") == ["uno", "lost", "dos"]
    write(files["b"], "uno\ndos\n")
    with pytest.raises(stylekit.StylekitError, match=r"a.txt has 3 lines, and .*b.txt has 2"):
        load("aligned", **both)


def test_a_drawn_split_keeps_repeats_together_and_follows_its_own_seed(tmp_path):
    rows = [f"source {n % 70},{'TARGET' if n % 2 else 'target'} {n}" for n in range(200)]

    def drawn(rows, **options):
        path = write(tmp_path / "a.csv", "\n".join(["a,b", *rows]))
        corpus = load(path=path, columns=["a", "b"], **options)
        return [set(corpus.texts(split, "a")) for split in ("train", "dev", "test")]

    train, dev, test = drawn(rows)
    assert len(train | dev | test) == len(train) + len(dev) + len(test) == 70
    assert 5 < len(test) < 12
    assert drawn(rows[::-1]) == [train, dev, test] != drawn(rows, split_seed=1)
    with pytest.raises(stylekit.StylekitError, match="too few"):
        drawn(rows[:2])


@pytest.mark.slow
def test_an_untidy_file_gives_the_same_model(tmp_path):
    pairs = pairs_of(config_of(TOY).load_corpus().train)
    write(tmp_path / "clean.csv", "new,old\n" + "".join(f"{a},{b}\n" for a, b in pairs))
    rows = "\r\n;;\r\n".join(f'1;"{b}";{a}' for a, b in pairs)
    write(tmp_path / "untidy.csv", f"\ufeffVerses\r\nid;OLD ;New\r\n{rows}")
    for name in ("clean", "untidy"):
        dataset = {"name": "table", "path": f"{name}.csv", "columns": ["new", "old"]}
        stylekit.run(TOY, name, overrides={"dataset": dataset})
    assert_same_run(tmp_path / "clean", tmp_path / "untidy")


LEXICON = {"system": "lexicon", "metrics": {"bleu": True}}
BLUNT = [f"send the bill by {n} now" for n in range(40)]
POLITE = [text.replace("now", "please") for text in BLUNT]


def test_a_run_keeps_the_data_that_a_program_gave_it(tmp_path, monkeypatch):
    monkeypatch.setenv("STYLEKIT_CACHE", str(tmp_path / "cache"))
    data = {"blunt": [*BLUNT, "alone", "too"], "polite": [*POLITE, None, float("nan")]}
    scores = stylekit.run(LEXICON, "run", data=data).scores
    with pytest.raises(stylekit.StylekitError, match="data has changed"):
        stylekit.run(LEXICON, "run", data={"blunt": BLUNT, "polite": BLUNT}, resume=True)
    assert len(list(Path("run").glob("data-*"))) == 1
    shutil.rmtree("cache", ignore_errors=True)
    Path("run").rename("moved")
    assert stylekit.evaluate("moved").scores == scores
    assert config_of("moved/recipe.toml").load_corpus().texts("train", "blunt")[-1] == "too"


def test_long_headings_and_values_fit_in_the_names_of_files():
    source, target = "请把这句话改写" * 8 + "甲", "请把这句话改写" * 8 + "乙"
    data = {source: BLUNT, target: POLITE}
    words = write("长" * 80, "now,please")
    (result,) = stylekit.sweep(LEXICON, vary={"system.words": [str(words)]}, data=data).results
    assert result.outputs(f"{source}-{target}")[0].endswith("please")
    assert result.outputs(f"{target}-{source}")[0].endswith("now")
    succeeds("prepare", result.folder / "recipe.toml", "--out", "splits")
    assert len(list(Path("splits").iterdir())) == 14


def test_prepare_describes_the_data(tmp_path):
    write(tmp_path / "train.csv", "a,b\n" + "x y,x x x y\n" * 2)
    write(tmp_path / "test.csv", "a,b\nX y,x new\n")
    toml = "[dataset]\nname='table'\ntrain='train.csv'\ndev='test.csv'\ntest='test.csv'\n"
    recipe = write(tmp_path / "data.toml", toml + "columns=['a','b']")
    rows = [line.split() for line in succeeds("prepare", recipe).splitlines()]
    assert ["train", "b", "2", "4.0", "4", "0.00%"] in rows
    assert ["test", "a", "1", "2.0", "2", "50.00%", "1"] in rows
    assert ["test", "b", "1", "2.0", "2", "50.00%", "0"] in rows
    assert "needs" in refusal("run", recipe)
