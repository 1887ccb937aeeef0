"""`stylekit init`, and the recipes that it writes."""

import csv
import json
import tomllib
from dataclasses import replace
from pathlib import Path

import openpyxl
import pytest
from helpers import cli, config_of, network_of, public_data, refusal, sets, succeeds, write
from tiny_models import ROBERTA, SMOL, T5

from stylekit.experiments.checks import check_config
from stylekit.init.choice import choose_model
from stylekit.init.profile import Profile
from stylekit.recipe.files import shipped_recipes

THINGS = ["report", "answer", "invoice", "letter", "drawing", "contract"]
DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday"]
ROWS = [
    (
        f"hey, send me the {thing} by {day}",
        f"please send me the {thing} by {day}",
        f"kindly send the {thing} by {day}",
    )
    for thing in THINGS
    for day in DAYS
]
NO_JUDGES = ["metrics.meaning=false", "metrics.grammar=false"]


def table(rows=ROWS, header=("Blunt/rude", "Polite", "Polite 2")):
    with Path("notes.csv").open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows] if header else rows)
    return "notes.csv"


def written(name="notes.toml"):
    return tomllib.loads(Path(name).read_text())


@pytest.mark.usefixtures("hub")
def test_a_table_gets_a_recipe_that_runs_beside_the_lexicon(tiny):
    said = succeeds("init", table(), "--from", "Blunt/rude", "--to", "Polite", "--to", "Polite 2")
    assert "Model: models/bart. A pretrained model" in said
    assert "about 200 steps" in said
    assert "Next: stylekit run notes.toml" in said
    recipe = config_of("notes.toml")
    assert recipe.train.directions == ["Blunt rude-Polite"]
    assert list(recipe.metrics) == ["bleu", "accuracy", "meaning", "grammar"]
    assert recipe.load_corpus().test[0].answers("Polite")[1].startswith("kindly")
    quick = [f"model.base={tiny(T5)}", "train.max_steps=1", "search.max_length_ratio=0.1"]
    shown = succeeds("run", "notes.toml", *sets(*quick, *NO_JUDGES))
    names = [
        line.split()[0] for line in shown.splitlines() if line[:2].strip() and "100.00" in line
    ]
    assert {"lexicon", "copy"} <= {line.split()[0] for line in shown.splitlines() if line.strip()}
    assert "lexicon" in names
    assert succeeds("compare", "runs", "runs/notes", "--format", "csv").count(",lexicon,") == 2
    assert "exists already" in refusal("init", "notes.csv", "--from", "Polite", "--to", "Polite 2")


@pytest.mark.usefixtures("hub")
def test_any_model_can_take_anothers_place(tiny):
    succeeds("init", table(), "--from", "Blunt/rude", "--to", "Polite", "--both-ways")
    for name in (name for name in shipped_recipes() if name.startswith("models/")):
        recipe = write("swapped.toml", f'extends = ["notes.toml", "{name}"]')
        own = [f"system.base={tiny(SMOL)}"] if name == "models/chat" else []
        swapped = config_of(recipe, [*NO_JUDGES, *own])
        if swapped.system.name == "edit":
            swapped = config_of(recipe, [*NO_JUDGES, f"system.base={tiny(ROBERTA)}"])
        elif not own and "base" in network_of(swapped).model.options:
            swapped = config_of(recipe, [*NO_JUDGES, f"model.base={tiny(T5)}"])
        check_config(swapped)


def test_losses_that_a_new_model_cannot_serve_go_unless_they_are_asked_of_it(tiny):
    write("mine.toml", f'extends = ["bible_kjv_asv", "models/t5"]\nmodel.base = "{tiny(T5)}"')
    assert list(config_of("mine.toml").get("losses")) == ["transfer", "reconstruction"]
    asked = sets("losses.content_alignment.weight=1")
    assert "'seq2seq' cannot" in refusal("check", "mine.toml", "--no-step", "--no-kit", *asked)


def test_text_files_are_pairs_only_if_their_lines_match():
    plain = [
        f"{a} wrote about {b} and {c}"
        for a, b, c in zip(*(map("{}{}".format, x * 40, range(40)) for x in "abc"), strict=True)
    ]
    write("train.plain", "\n".join(plain))
    write("train.formal", "\n".join(f"Indeed, {line}" for line in plain))
    succeeds("init", "--from", "train.plain", "--to", "train.formal", "--out", "sub/pairs.toml")
    assert config_of("sub/pairs.toml").load_corpus().styles == ["plain", "formal"]
    assert written("sub/pairs.toml")["dataset"]["name"] == "aligned"

    write("short.txt", "\n".join(plain[:-1]))
    assert "add --no-pairs" in refusal("init", "--from", "train.plain", "--to", "short.txt")
    write("headed.txt", "\n".join(["Formal", *plain]))
    assert "Line 2 of headed.txt" in refusal("init", "--from", "train.plain", "--to", "headed.txt")
    write("other.txt", "\n".join(f"the food was good {n}" for n in range(55)))
    assert "add --pairs" in succeeds("init", "--from", "train.plain", "--to", "other.txt")
    assert not Path("other.toml").exists()


def test_a_table_of_labels_or_with_no_header():
    rows = [(text, label) for row in ROWS for label, text in enumerate(row)]
    labelled = [
        table(rows, ("text", "label")),
        "--text=text",
        "--style=label",
        "--from=1",
        "--to=0",
    ]
    succeeds("init", *labelled)
    assert Path("notes-demonstrations.csv").read_text("utf-8-sig").startswith("1,0\nplease ")
    assert "add --no-header" in refusal(
        "init", table(header=None), "--from=1", "--to=2", "--out=b.toml"
    )
    succeeds("init", "notes.csv", "--from=1", "--to=2", "--no-header", "--out=b.toml")
    assert written("b.toml")["dataset"]["columns"] == {"source": 1, "target": 2}


def test_advice_names_flags_and_leaves_the_users_own_names_alone():
    Path("dataset.encoding.csv").write_bytes("a,b\ncafé,tea\n".encode("latin-1"))
    message = refusal("init", "dataset.encoding.csv", "--from=a", "--to=b")
    assert "dataset.encoding.csv, line 2" in message
    assert "with --encoding." in message
    message = refusal("init", "dataset.encoding.csv", "--from=a", "--to=b", "--encoding=latin-1")
    assert message.rstrip().endswith("Add more.")


def test_a_misspelt_column_is_named_and_nothing_is_written():
    assert "Did you mean 'Polite'" in refusal("init", table(), "--from=Blunt/rude", "--to=Polit")
    assert "be different" in refusal(
        "init", table(), "--from=Polite", "--to=Polite 2", "--to=polite"
    )
    assert not Path("notes.toml").exists()


@pytest.mark.usefixtures("hub")
def test_references_on_further_rows_are_merged_and_controls_are_shown():
    rows = [
        (row[0], target, "Warm" if n % 9 else "warm")
        for n, row in enumerate(ROWS)
        for target in row[1:]
    ]
    said = succeeds("init", table(rows, "abc"), "--from=a", "--to=b", "--control=c")
    assert "Control: c, with 'Warm' (" in said
    assert "differ only by case" in said
    corpus = config_of("notes.toml").load_corpus()
    assert [len(row.answers("b")) for row in corpus.test] == [2] * 3


@pytest.mark.usefixtures("hub")
def test_the_chosen_model_has_every_character_and_does_not_favour_short_rewrites():
    succeeds("init", table([(a, a[5:-3]) for a, _, _ in ROWS], "ab"), "--from=a", "--to=b")
    network = network_of(config_of("notes.toml"))
    tokenizer = network.tokenizer()
    assert set(tokenizer.split("señor Muñoz {x} ✅ 漢")) <= tokenizer.pieces.ids.keys()
    assert network.search.length_penalty >= 1


def test_meaning_is_strict_even_if_the_targets_are_kinder():
    rows = [(f"{a}, you awful stupid fool", b) for a, b, _ in ROWS]
    succeeds("init", table(rows, "ab"), "--from=a", "--to=b")
    assert written()["metrics"]["meaning"] is True


def test_without_the_extra_it_says_how_to_install_it(monkeypatch):
    monkeypatch.setattr("stylekit.hub.loading.find_spec", lambda name: None)
    assert "pip install '.[hf]'" in succeeds("init", table(), "--from=Polite", "--to=Polite 2")


def test_chinese_gets_a_model_with_its_characters_and_a_judge_that_knows_it():
    for end in ("classical", "modern"):
        write(
            end,
            "\n".join(public_data(f"Classical-Modern/shiji.{end}").read_text().split("\n")[:600]),
        )
    succeeds("init", "--from=classical", "--to=modern")
    recipe = written("modern.toml")
    assert recipe["extends"] == "models/chat"
    assert list(recipe["metrics"]) == ["bleu", "accuracy", "similarity"]
    assert recipe["metrics"]["similarity"]["model"].endswith("LaBSE")


def test_russe_keeps_its_own_split_and_gets_a_multilingual_tagger():
    train, dev = (public_data(f"russe_detox_2022/data/input/{n}.tsv") for n in ("train", "dev"))
    columns = "--from=toxic_comment", "--to=neutral_comment1", "--to=neutral_comment2"
    said = succeeds("init", train, *columns, "--test", dev, "--styles=toxic,neutral")
    assert "and 800 for testing" in said
    recipe = written("train.toml")
    assert recipe["extends"] == "models/edit"
    assert recipe["system"] == {"base": "FacebookAI/xlm-roberta-base"}
    assert recipe["train"]["directions"] == ["toxic-neutral"]


@pytest.mark.parametrize(
    ("changes", "gigabytes", "recipe", "base"),
    [
        ({}, 0, "models/bart", None),
        ({}, 24, "models/bart", "facebook/bart-large"),
        ({"sentences": 30_000}, 0, "models/lstm", None),
        ({"language": "de", "sentences": 30_000}, 8, "models/t5", "bigscience/mt0-base"),
        ({"language": "de", "new_share": 0.8}, 0, "models/t5", "bigscience/mt0-base"),
    ],
)
def test_the_model_follows_the_language_the_size_and_the_machine(changes, gigabytes, recipe, base):
    data = Profile(True, 2000, 2000, 200, 12.0, 0.3, "en", False, 0.0)
    choice = choose_model(replace(data, **changes), gigabytes)
    assert (choice.recipe, choice.keys.get("model.base")) == (recipe, base)


@pytest.mark.parametrize(
    ("changes", "gigabytes", "factor"),
    [({}, 0, 0.25), ({}, 8, None), ({"new_share": 0.7}, 0, None), ({"pairs": 4000}, 0, None)],
)
def test_only_many_light_edits_on_a_cpu_get_a_short_run(changes, gigabytes, factor):
    data = Profile(True, 10_000, 16_000, 200, 12.5, 0.4, "en", False, 0.0)
    assert choose_model(replace(data, **changes), gigabytes).train.get("steps_factor") == factor


@pytest.mark.parametrize("how", ["column", "sheets", "workbooks", "json", "tables", "text files"])
def test_the_corpus_keeps_its_own_splits(how):
    parts = {"train": ROWS[:20], "validation": ROWS[20:23], "test": ROWS[23:29]}
    arguments = ["--from=Blunt", "--to=Polite"]
    header = ["Blunt", "Polite", "Other"]
    if how == "column":
        rows = [(*row[:2], name.title()) for name, own in parts.items() for row in own]
        arguments.append(table([*rows, (*ROWS[29][:2], "spare")], ["Blunt", "Polite", "part"]))
    elif how == "sheets":
        book = openpyxl.Workbook()
        for name, rows in parts.items():
            sheet = book.create_sheet(name.title())
            for row in (header, *rows):
                sheet.append(row)
        book.save("notes.xlsx")
        arguments.append("notes.xlsx")
    elif how == "workbooks":
        for name, rows in parts.items():
            book = openpyxl.Workbook()
            book.active.title = f"{name} rows"
            for row in (header, *rows):
                book.active.append(row)
            book.save(f"{name}.xlsx")
        arguments += [
            "train.xlsx",
            "--sheet=train rows",
            "--dev=validation.xlsx",
            "--test=test.xlsx",
        ]
    elif how == "json":
        content = {
            name: [dict(zip(header, row, strict=True)) for row in own]
            for name, own in parts.items()
        }
        arguments.append(write("notes.json", json.dumps(content)))
    elif how == "tables":
        for name, rows in parts.items():
            Path(table(rows, header)).rename(f"{name}.csv")
        arguments += ["train.csv", "--dev=validation.csv", "--test=test.csv"]
    else:
        arguments = []
        flags = {"train": ("--from", "--to"), "validation": ["--dev"] * 2, "test": ["--test"] * 2}
        for name, rows in parts.items():
            for side, flag in enumerate(flags[name]):
                arguments += [flag, write(f"{name}.{side}", "\n".join(row[side] for row in rows))]
    done = cli("init", *arguments, "--styles=rude, kind", "--out=notes.toml")
    assert done.exit_code == 0, done.output
    assert ("has its own splits" in " ".join(done.output.split())) == (how == "json")
    assert ("1 row whose part is not train, dev or test" in done.stderr) == (how == "column")
    assert written()["train"]["directions"] == ["rude-kind"]
    corpus = config_of("notes.toml", ["system=lexicon"]).load_corpus()
    sources = [corpus.texts(split, "rude") for split in ("train", "dev", "test")]
    assert sources == [[row[0] for row in rows] for rows in parts.values()]


@pytest.mark.parametrize("odd", ["test_ood", "", "eval"])
def test_a_column_that_only_partly_names_splits_is_not_ignored(odd):
    cells = ["train"] * 16 + ["dev"] * 4 + ["test"] * 5 + [odd] * 5
    rows = [(*row[:2], cell) for row, cell in zip(ROWS, cells, strict=True)]
    command = "init", table(rows, ["Blunt", "Polite", "part"]), "--from=Blunt", "--to=Polite"
    assert "'part' seems to name splits" in refusal(*command)
    assert "16 for training" in succeeds(*command, "--split-column=part", "--language=en-GB")
    assert written()["extends"].startswith("models/bart")
    assert "24 for training" in succeeds(*command, "--no-split-column", "--out=drawn.toml")


def test_mistakes_in_styles_and_splits_are_named():
    command = "init", table(), "--from=Polite", "--to=Polite 2"
    assert "two different names" in refusal(*command, "--styles=one")
    assert "two different names" in refusal(*command, "--styles=one,One")
    assert "can be in a file name" in refusal(*command, "--styles=a/b,c")
    assert "takes one table" in refusal(*command, "--dev=notes.csv", "--dev=notes.csv")
    assert "is given twice" in refusal(*command, "--test=notes.csv")
    for name in ("train.rude", "train.kind", "test.rude", "test.kind"):
        write(name, "a line")
    swapped = "--from=train.rude", "--to=train.kind", "--test=test.kind", "--test=test.rude"
    assert "wrong way round" in refusal("init", *swapped)
    assert not Path("notes.toml").exists()


@pytest.mark.parametrize(
    ("base", "recipe", "key"),
    [
        (T5, "models/t5", "model.base"),
        (ROBERTA, "models/edit", "system.base"),
        (SMOL, "models/chat", "system.base"),
    ],
)
def test_the_base_decides_the_recipe(base, recipe, key, tiny):
    succeeds("init", table(), "--from=Polite", "--to=Polite 2", "--base", tiny(base))
    assert written()["extends"] == recipe
    config = config_of("notes.toml", NO_JUDGES)
    assert Path(config.get(key)).resolve() == Path(tiny(base)).resolve()
    check_config(config)
