"""Columns that say how to rewrite, and scores by a column."""

import csv
import io
import json
from pathlib import Path

import pytest
import sacrebleu
from helpers import cli, config_of, refusal, sets, succeeds, training_data, write

import stylekit
from stylekit.data.batches import Batches

ENDINGS = {"['warm']": "my dear friend", "cold": "and that is all", '["warm", "short"]': "dear"}
THINGS = ["bread", "wine", "salt", "oil", "milk", "rice", "tea", "figs", "corn", "honey"]
RECIPE = """extends = "models/lstm"
tagger = "none"
model = { embedding = 16, hidden = 32 }
metrics.bleu = true
search.dial_size = 6

[train]
directions = ["plain-told"]
max_steps = 200
batch_tokens = 300
unknown_count = 0
learning_rate = 0.02

[dataset]
name = "table"
path = "rows.csv"
columns = ["plain", "told"]
controls = ["tone"]
"""


@pytest.fixture
def recipe():
    with Path("rows.csv").open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["plain", "told", "tone", "first"])
        for n, (a, b) in enumerate((a, b) for a in THINGS for b in THINGS * 2 if a != b):
            tone, ending = list(ENDINGS.items())[n % 3]
            rows.writerow([f"bring {a} and {b}", f"bring {a} and {b} {ending}", tone, a[0] < "m"])
    return write("mine.toml", RECIPE)


@pytest.mark.slow
def test_a_model_learns_them_and_transfer_takes_them(recipe):
    run = stylekit.run(recipe)
    assert run.scores["plain-told"]["bleu"] > 90  # the source alone cannot say which ending

    def transfer(*arguments):
        return cli("transfer", run.folder, "--to=told", *arguments, stdin="bring tea and figs")

    assert transfer("--control=tone=cold").stdout == "bring tea and figs and that is all\n"
    for both in (["--control=tone=warm", "--control=tone=short"], ["--control=tone=warm, short"]):
        assert transfer(*both).stdout == "bring tea and figs dear\n"
    assert transfer("--control=tone=cold", "--strength=0.001").stdout == "bring tea and figs\n"
    assert "so it is 'warm', its commonest" in transfer().stderr
    assert "Did you mean 'cold'?" in transfer("--control=tone=colt").stderr
    assert "no control 'tones'" in transfer("--control=tones=cold").stderr
    to = stylekit.Style("told", controls={"tone": "warm"})
    assert stylekit.load(run.folder).transfer(["bring tea and oil"], to) == [
        "bring tea and oil my dear friend"
    ]
    lacking = sets("dataset.controls=false")
    assert "takes the control 'tone'" in refusal("evaluate", run.folder, "--out=again", *lacking)


def test_reconstruction_does_not_write_them(recipe):
    data = training_data(recipe)
    batch = Batches(data, seed=1, tokens=100).at(1)
    spelt = [
        [data.vocabulary[i] for i in each.ids[0].tolist() if i > stylekit.END]
        for each in (batch.source, batch.bare)
    ]
    assert "".join(spelt[0]).strip().startswith("tone: ")
    assert "".join(spelt[0]).endswith("| " + "".join(spelt[1]))


def test_scores_are_broken_down_by_a_control_or_any_other_column(recipe):
    run = stylekit.run(recipe, overrides={"system": "lexicon"})
    task = config_of(recipe).load_corpus().tasks("test", [stylekit.Direction("plain", "told")])[0]
    warm = [row for row, columns in enumerate(task.columns) if "warm" in columns["tone"]]
    outputs, answers = run.outputs("plain-told"), task.references
    expected = sacrebleu.corpus_bleu([outputs[i] for i in warm], [[answers[i][0] for i in warm]])
    rows = csv.DictReader(io.StringIO(succeeds("compare", run.folder, "--by=tone", "--format=csv")))
    scores = {row["subset"]: float(row["score"]) for row in rows if row["system"] == "mine"}
    assert list(scores) == ["tone = cold", "tone = short", "tone = warm"]
    assert scores["tone = warm"] == pytest.approx(expected.score, abs=1e-3)
    by_first = succeeds("compare", run.folder, "--by=first")
    assert "first = True: " in by_first
    write("rows.csv", Path("rows.csv").read_text().replace("True", "False", 200))
    assert succeeds("compare", run.folder, "--by=first") == by_first
    assert "the column 'last'" in refusal("compare", run.folder, "--by=last")


def test_a_run_stores_only_the_columns_that_are_categories():
    rows = [f"say {n} a,tell {n} a,web{n % 2},u{n}@example.org" for n in range(45)]
    write("rows.csv", "\n".join(["plain,told,source,email", *rows]))
    dataset = {"name": "table", "path": "rows.csv", "columns": ["plain", "told"]}
    recipe = {"dataset": dataset, "system": "lexicon", "metrics": {"bleu": True}}
    run = stylekit.run(recipe)
    stored = (run.folder / "metrics.json").read_text()
    assert ("web1" in stored, "example.org" in stored) == (True, False)
    assert run.sentences()[0]["source"].startswith("say ")
    bare = stylekit.run(recipe, "bare", overrides={"dataset.other_columns": []})
    assert "web1" not in (bare.folder / "metrics.json").read_text()


def test_a_search_trains_on_them_and_a_changed_one_is_changed_data(recipe):
    space = 'tune = { trials = 1, space = { "train.learning_rate" = { choice = [0.02] } } }'
    succeeds("tune", recipe, "--in-process", "--out=s", *sets(space, "train.max_steps=2"))
    assert json.loads(Path("s/best/manifest.json").read_text())["controls"]["tone"][0] == "warm"
    before = config_of(recipe).load_corpus().hashes()
    write("rows.csv", Path("rows.csv").read_text().replace("cold", "cool"))
    assert config_of(recipe).load_corpus().hashes() != before


def test_every_file_needs_the_column(recipe):
    write("test.csv", "plain,told\nbring it,bring it dear")
    assert "test.csv has no column 'tone'" in refusal(
        "prepare", recipe, *sets("dataset.test=test.csv")
    )


TOLD = """
import stylekit

@stylekit.systems.register("told")
class Told(stylekit.System):
    def fit(self, corpus, training):
        rows = [[row.texts["plain"], *row.answers("told"), row.columns] for row in corpus.train]
        stylekit.write_json(training.folder.parents[3] / "learnt.json", rows)

    def rewrite(self, texts, to):
        return [to.prefix + text for text in texts]
"""


@pytest.mark.parametrize(
    "system",
    [
        '{ name = "distil", teacher = "told", student = "told" }',
        '{ name = "pipeline", stages = ["told", "told"], restore = true }',
    ],
)
def test_stages_are_given_each_rows_controls(recipe, system):
    write("told.py", TOLD)
    stylekit.run(recipe, "run", overrides=['plugins=["told.py"]', f"system={system}"])
    made = json.loads(Path("learnt.json").read_text())[-50:]
    for source, target, controls in made:
        assert "|" not in source  # a paraphraser is not told them, but a teacher is
        assert target.startswith(stylekit.Style(controls=controls).prefix) == ("distil" in system)
    assert len({str(controls) for *_, controls in made}) == 3
