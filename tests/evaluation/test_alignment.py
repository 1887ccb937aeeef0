"""Outputs that do not fit their test set, and test sets in other orders."""

import csv
import io
import random
import re

import pytest
from helpers import TOY, cli, config_of, public_data, succeeds, write

from stylekit.evaluation.alignment import misalignment


@pytest.fixture(scope="module")
def yelp():
    public_data("DualRL/outputs")
    corpus = config_of("data/yelp").load_corpus()
    return corpus.tasks("test", corpus.directions)


def outputs_of(system, side=0):
    path = public_data(f"DualRL/outputs/yelp/{system}/test.{side}.tsf")
    return [line.strip() for line in path.read_text().splitlines()]


def shuffled(lines):
    return random.Random(0).sample(lines, len(lines))


SPOILT = {
    "Tokenise them": lambda lines, _: [re.sub(r" ([.,!?]|n't|'s)", r"\1", line) for line in lines],
    "a tab": lambda lines, task: [f"{s}\t{o}" for s, o in zip(task.sources, lines, strict=True)],
    "about line 201, .* 1 below": lambda lines, _: [*lines[:200], *lines[201:], ""],
    "about line 48[12], .* 1 above": lambda lines, _: [*lines[:480], "", *lines[480:-1]],
    "10[1-3], .* 5 below": lambda lines, _: [*lines[:100], *lines[105:], *[""] * 5],
    "a separator": lambda lines, t: [f"{s} => {o}" for s, o in zip(t.sources, lines, strict=True)],
    "in another order": lambda lines, _: [*lines[:300], *shuffled(lines[300:])],
    "250 of the 500": lambda lines, _: [*lines[:250], *[""] * 250],
    "direction": lambda *_: outputs_of("DualRL", side=1),
    "another order": lambda lines, _: shuffled(lines),
    "500 of the 500 outputs are blank": lambda lines, _: [""] * len(lines),
}


@pytest.mark.parametrize("cause", SPOILT)
@pytest.mark.parametrize("with_dataset", [True, False])
def test_each_mistake_is_given_its_cause(yelp, cause, with_dataset):
    outputs = SPOILT[cause](outputs_of("DualRL"), yelp[0])
    assert re.search(cause, misalignment(yelp[0], outputs, yelp if with_dataset else None))


@pytest.mark.parametrize("with_dataset", [True, False])
def test_sound_outputs_pass_however_poor(yelp, with_dataset):
    for side, task in enumerate(yelp):
        published = [outputs_of(p.name, side) for p in public_data("DualRL/outputs/yelp").iterdir()]
        poor = [
            ["the food was great ."] * 500,
            [source.split()[0] for source in task.sources],
            [" ".join(shuffled(source.split())) for source in task.sources],
            [f"{source} " * 3 for source in task.sources],
        ]
        for outputs in [*published, *poor, task.sources]:
            assert misalignment(task, outputs, yelp if with_dataset else None) == ""


def score(name, sources, outputs, references, *more):
    texts = {"source": sources, "output": outputs, "reference": references}
    files = {
        role: write(f"{name}.{role}", "\n".join(lines) + "\n") for role, lines in texts.items()
    }
    given = [part for role, path in files.items() for part in (f"--{role}", path)]
    return cli("score", *given, "--out", name, *more)


def test_score_warns_and_keeps_the_warning():
    assert "may not fit the test set" in score("a", ["x y"], ["x y\tx z"], ["x z"]).stderr
    assert "fit of a: Most outputs hold a tab" in succeeds("compare", "a")


def test_a_perfect_output_of_short_lines_is_not_said_to_lose():
    lines = [f"fine day {n}" for n in range(20)]
    printed = score("a", [f"hi {n}" for n in range(20)], lines, lines).stdout
    assert "does not beat" not in printed
    assert "even a perfect output scores 0" in printed


def test_a_test_set_in_another_order_is_paired_as_if_it_had_been_in_this_one(trained):
    columns = [
        (trained / f"outputs/test.new-old{role}.txt").read_text().splitlines()
        for role in (".source", "", ".reference0")
    ]
    rows = list(zip(*columns, strict=True))
    rows = [(s, s if n % 3 else o, r) for n, (s, o, r) in enumerate(rows)]
    more = ["--dataset", TOY, "--to", "old", "--metric", "bleu", "--metric", "accuracy"]
    score("base", *columns, *more)
    score("same", *zip(*rows, strict=True), *more)
    score("other", *zip(*shuffled(rows), strict=True), *more)
    table = succeeds("compare", "base", "same", "other", "--baseline", "base", "--format", "csv")
    found = {}
    for row in csv.DictReader(io.StringIO(table)):
        found.setdefault(row.pop("system"), []).append(row)
    assert found["other"] == found["same"]
    assert all(0 < float(row["p"]) < 0.05 for row in found["other"])
