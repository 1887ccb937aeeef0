"""Which of a corpus's texts are trained on."""

import json

import pytest
from helpers import (
    REVIEWS,
    TOY,
    cli,
    config_of,
    network_of,
    refusal,
    sets,
    toy_with,
    training_data,
    write,
)

import stylekit
from stylekit.data.batches import Batches
from stylekit.experiments.checks import chosen_directions
from stylekit.neural.features import Featurizer
from stylekit.neural.training.preparation import encode_training_data
from stylekit.runs.result import StoredResult

MIXED = """
from dataclasses import replace

@stylekit.datasets.register("mixed")
class Mixed(stylekit.Dataset):
    def __init__(self, *, source: stylekit.Part[stylekit.Dataset]):
        self.source = source()

    def load(self):
        corpus = self.source.load()
        pair = stylekit.Example({"bad": "the soup was cold .", "good": "the soup was hot ."})
        return replace(corpus, train=[pair, *corpus.train])

@stylekit.losses.register("answered")
class Answered(stylekit.Loss):
    def forward(self, step):
        return -step.transfer.prediction.log_probs(step.transfer.target.ids)[:, 0].mean()

@stylekit.losses.register("direct")
class Direct(Answered):
    def forward(self, step):
        return 0 * step.batch.target.ids.sum() + super().forward(step)
"""


def rows_of(recipe):
    corpus, features = (
        recipe.load_corpus(),
        Featurizer(network_of(recipe).tokenizer, network_of(recipe).tagger),
    )
    data = encode_training_data(corpus, chosen_directions(recipe, corpus), features, recipe.train)
    words = [
        " ".join(data.vocabulary[i] for i in data.texts[n][:-1]) for n in range(len(data.texts))
    ]
    return {(words[source], words[target]) for source, target in data.pairs}


def on_table(folder, text, **options):
    files = dict.fromkeys(["train", "dev", "test"], str(write(folder / "a.csv", text)))
    dataset = {"name": "table", "columns": {"a": "a", "b": ["b", "b2"]}, **files, **options}
    return {"dataset": dataset, "tokenizer.min_count": 1}


def test_further_references_train_except_in_a_stored_run_that_began_without(tmp_path):
    settings = on_table(tmp_path, "a,b,b2\nx,y,z\np,q,q\n")
    first = {("x", "y"), ("y", "x"), ("p", "q"), ("q", "p")}
    assert rows_of(config_of(TOY, settings)) == first | {("x", "z"), ("z", "x")}
    assert rows_of(config_of(TOY, settings | {"train.further_references": False})) == first
    assert "cannot be turned off" in cli("run", TOY, *sets("train.unpaired=false")).stderr


def test_runs_that_trained_on_other_texts_are_not_seeds_of_one_system(tmp_path):
    settings = on_table(tmp_path, "a,b,b2\nx,y,z\n")
    stylekit.sweep(TOY, seeds=[1, 2], overrides=settings)
    assert "2 seeds" in cli("compare", "runs").stdout
    assert StoredResult(tmp_path / "runs/toy/seed-1").config.train.further_references
    manifest = json.loads((tmp_path / "runs/toy/seed-1/manifest.json").read_text())
    assert manifest["provenance"]["added"] == {"further_references": 1}
    manifest["provenance"]["added"] = {}  # as in a run of the first release
    write("runs/toy/seed-1/manifest.json", json.dumps(manifest))
    assert "2 seeds" not in cli("compare", "runs").stdout


@pytest.mark.slow
def test_one_pair_does_not_push_out_the_unpaired_sentences(tmp_path):
    write(tmp_path / "mixed.py", f"import stylekit\n{MIXED}")
    toml = f'extends = "{REVIEWS}"\nplugins = ["mixed.py"]\n'
    recipe = write(
        tmp_path / "mixed.toml", toml + 'dataset = { name = "mixed", source = "reviews" }'
    )
    batches = Batches(training_data(recipe), seed=0, tokens=200)
    epoch = [batches.at(step + 1) for step in range(batches.per_epoch)]
    assert sum(len(batch.rows) for batch in epoch if batch.target is not None) == 2
    assert sum(len(batch.rows) for batch in epoch if batch.target is None) == 600
    only_transfer = [
        f"losses.{name}=false"
        for name in ("policy_gradient", "content_alignment", "style_alignment")
    ]
    result = stylekit.run(
        recipe,
        overrides=[
            *only_transfer,
            "losses.answered=true",
            "train.max_steps=200",
        ],
    )
    assert result.scores["all"]["accuracy"] > 80
    assert "answered" in (result.folder / "log.jsonl").read_text()
    message = refusal("run", recipe, "--out", "direct", *sets("losses.direct=true"))
    assert "The loss 'direct' failed at" in message
    assert "AttributeError: 'NoneType' object has no attribute 'ids'" in message


def test_among_many_pairs_a_lone_sentence_is_its_own_answer(tmp_path):
    settings = on_table(tmp_path, "a,b,b2\nx,y,\np,q,\nlone,,\n", keep_unpaired=True)
    assert ("lone", "lone") in rows_of(config_of(TOY, settings))
    result = stylekit.run(TOY, overrides=settings | {"train.log_steps": 1})
    lines = map(json.loads, (result.folder / "log.jsonl").read_text().splitlines())
    assert all(line["losses"]["transfer"] > 0 for line in lines if "losses" in line)


def test_a_lone_source_does_not_teach_a_model_of_one_direction_to_copy(tmp_path):
    settings = on_table(tmp_path, "a,b,b2\nx,y,\np,q,\nlone,,\n")
    settings |= {"train.log_steps": 1, "train.max_steps": 2, "train.directions": ["a-b"]}
    result = stylekit.run(TOY, overrides=settings)
    lines = map(json.loads, (result.folder / "log.jsonl").read_text().splitlines())
    lone, pairs = sorted(line["losses"]["transfer"] for line in lines if "losses" in line)
    assert lone == 0 < pairs


@pytest.mark.parametrize(("lone", "expected"), [(1, 2), (9, 8), (500, 20)])
def test_outnumbered_pairs_are_repeated(tmp_path, lone, expected):
    rows = "a,b,b2\nx,y,\n" + "".join(f"lone {n},,\n" for n in range(lone))
    config = config_of(TOY, on_table(tmp_path, rows))
    network = network_of(config)
    features = Featurizer(network.tokenizer, network.tagger)
    corpus = config.load_corpus()
    data = encode_training_data(corpus, corpus.directions, features, network.train)
    batches = Batches(data, seed=0, tokens=200, size=1, repeat_pairs=True)
    epoch = [batches.at(step + 1) for step in range(batches.per_epoch)]
    assert sum(batch.target is not None for batch in epoch) == expected
    assert sum(batch.target is None for batch in epoch) == lone


@pytest.mark.slow
@pytest.mark.parametrize(
    ("test", "expected"),
    [
        ("The king saw,n\n", "training text holds 1 of the 2 sources and 1 of the 2 references."),
        ("m,thou saw.\n", "1 of the 2 references"),
        ("dev a,dev b\n", "Its dev split holds 2 of the 2 sources."),
    ],
)
def test_a_leak_is_noted(tmp_path, test, expected):
    texts = {"train": "the king saw.,thou saw.\n", "dev": "dev a,dev b\n", "test": test}
    files = {key: write(tmp_path / f"{key}.csv", f"a,b\n{text}") for key, text in texts.items()}
    keys = "".join(f'{key} = "{path}"\n' for key, path in files.items())
    recipe = toy_with(tmp_path, f'[dataset]\nname = "table"\ncolumns = ["a", "b"]\n{keys}')
    assert expected in cli("run", recipe, *sets("train.max_steps=1")).stdout
