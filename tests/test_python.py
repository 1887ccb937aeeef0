"""The functions for programs and notebooks."""

import gc
import logging
import pickle
from functools import partial
from pathlib import Path

import pytest
import sacrebleu
from forking import forked
from helpers import TOY, code_blocks, toy_with, write

import stylekit

SOURCES = [f"you gave the king {n} loaves" for n in range(20)]
RIGHT = [source.replace("you", "thou") for source in SOURCES]


def test_score_needs_no_file_and_leaves_none():
    references = [[RIGHT[0], "another answer"], *RIGHT[1:]]
    result = stylekit.score(SOURCES, [*RIGHT[:19], "two\nlines"], references, ["bleu", "pinc"])
    expected = sacrebleu.corpus_bleu(
        [*RIGHT[:19], "two lines"], [RIGHT, ["another answer"] + [None] * 19]
    )
    assert result.scores["source-output"]["bleu"] == pytest.approx(expected.score)
    assert result.sentences()[1] == {
        **{"direction": "source-output", "source": SOURCES[1], "output": RIGHT[1]},
        **{"references": [RIGHT[1]], "bleu": 100, "pinc": 23.75},
    }
    assert "bleu ↑" in repr(result)
    folder = result.folder
    del result
    gc.collect()
    assert not folder.exists()
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (("a b", ["a b"]), "sources must be a list"),
        ((SOURCES, RIGHT[1:]), "sources has 20, outputs has 19"),
        ((SOURCES, RIGHT, [RIGHT]), "references has 1"),
        ((["a"], [float("nan")]), r"outputs\[0\] must be a string"),
        (({"a"}, ["a"]), "sources must be a list"),
        (([], []), "not be empty"),
        ((SOURCES, RIGHT, None, ["bleu"]), "needs references"),
    ],
)
def test_mistakes_in_lists_are_named(given, message):
    with pytest.raises(stylekit.StylekitError, match=message):
        stylekit.score(*given)


def test_a_comparison_has_signed_differences_the_best_and_corrected_tests():
    outputs = {
        "<b>": RIGHT,
        "half": RIGHT[:10] + SOURCES[10:],
        "bad": ["no such thing at all"] * 20,
    }
    results = {
        name: stylekit.score(SOURCES, each, RIGHT, ["bleu"]) for name, each in outputs.items()
    }
    comparison = stylekit.compare(results, baseline="half", metrics=["bleu=BLEU"])
    rows = {row["system"]: row for row in comparison.rows()}
    assert [row["best"] for row in rows.values()] == [True, False, False, False]
    assert rows["bad"]["difference"] == -rows["half"]["score"]
    assert rows["bad"]["p_best"] == pytest.approx(2 * rows["bad"]["p"])  # there are two such tests
    first, _, bad, _ = comparison.text("latex").split(r"\midrule")[1].split(r"\\")[:4]
    assert r"\mathbf{100.00}^{*}" in first
    assert r"0.00^{\dagger}" in bad
    assert r"BLEU $\uparrow$" in comparison.text("latex")
    assert "&lt;b&gt;" in comparison._repr_html_()
    unnamed = stylekit.compare(list(results.values()), baseline=results["bad"])
    assert [row["system"] for row in unnamed.rows()][:2] == ["output (1)", "output (2)"]


def test_evaluate_takes_lists_and_other_metrics(trained):
    sources, references = ["you gave the king bread."], ["thou gave the king bread."]
    result = stylekit.evaluate(
        trained, sources, references, ["chrf", "accuracy"], trust_plugins=True
    )
    assert result.scores == {"new-old": {"chrf": 100, "accuracy": 100}}
    back = stylekit.evaluate(trained, references, metrics=["pinc"], to="new", trust_plugins=True)
    assert back.outputs("old-new") == sources
    assert stylekit.load(stylekit.Result(trained), trust_plugins=True).styles == ["new", "old"]
    with pytest.raises(stylekit.StylekitError, match="needs references"):
        stylekit.evaluate(trained, sources, metrics=["bleu"], trust_plugins=True)


def test_accuracy_learns_from_lists_and_a_passing_result_is_not_pickled():
    result = stylekit.score(
        SOURCES, RIGHT, metrics=["accuracy"], to="old", data={"new": SOURCES, "old": RIGHT}
    )
    assert (result.scores["new-old"], result.copy_scores["new-old"]) == (
        {"accuracy": 100},
        {"accuracy": 0},
    )
    with pytest.raises(stylekit.StylekitError, match="out="):
        pickle.dumps(result)


@pytest.mark.slow
def test_the_docs_examples_run():
    names = {}
    for block in code_blocks("docs/python.md", "python"):
        exec(block, names)
    assert (
        names["best"].scores["blunt-polite"]["bleu"]
        > names["best"].copy_scores["blunt-polite"]["bleu"]
    )
    assert len(names["table"]) == 3


def test_the_log_reaches_a_hook_and_one_that_fails_costs_nothing(caplog):
    heard = []

    def hook(step, values):
        heard.append((step, values))
        assert "test/all/bleu" not in values

    result = stylekit.run(TOY, on_log=hook)
    assert {"losses/transfer", "learning_rate"} <= heard[0][1].keys()
    assert heard[1] == (6, {"dev/bleu": result.training["dev"]["bleu"]})
    assert heard[2][1]["test/new-old/bleu"] == result.scores["new-old"]["bleu"]
    assert "on_log failed" in caplog.text


def test_the_functions_leave_logging_to_the_program(request):
    logger, records = logging.getLogger("stylekit"), []
    handler = logging.Handler()
    handler.emit = records.append
    logger.addHandler(handler)
    logger.setLevel(logging.WARNING)
    request.addfinalizer(lambda: (logger.removeHandler(handler), logger.setLevel(logging.NOTSET)))
    stylekit.run(TOY, overrides={"train.max_minutes": 1e-9})
    assert {record.levelname for record in records} == {"WARNING"}
    assert "max_minutes stopped" in records[0].getMessage()


@pytest.mark.slow
def test_a_sweep_compares_its_runs_and_outlasts_one_that_fails():
    vary = {"train.learning_rate": [0.01, 1e30]}
    swept = stylekit.sweep(TOY, seeds=[1, 2], vary=vary, overrides={"test_sample": 3})
    assert [result.folder.name for result in swept.results] == ["seed-1", "seed-2"]
    assert swept.comparison.rows()[0]["system"] == "toy,train.learning_rate=0.01"
    assert swept.comparison.rows()[0]["seeds"] == 2
    assert ["became" in message for message in swept.failures.values()] == [True, True]
    with pytest.raises(stylekit.StylekitError, match="seed must be a list"):
        stylekit.sweep(TOY, vary={"seed": 1})


def test_a_sweep_tells_two_dicts_apart():
    one = {"extends": str(TOY), "system": "lexicon", "test_sample": 3}
    swept = stylekit.sweep([one, one | {"system": {"name": "lexicon", "replace": False}}])
    assert [result.folder.parent.name for result in swept.results] == ["toy-1", "toy-2"]


@pytest.mark.slow
def test_tensorboard_and_wandb_get_it_by_a_recipe_key(monkeypatch):
    from tensorboardX.proto.event_pb2 import Event

    for name, value in {
        "MODE": "offline",
        "ERROR_REPORTING": "false",
        "CACHE_DIR": "c",
        "CONFIG_DIR": "c",
    }.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    write(
        "mine.toml", f'extends = "{TOY}"\ntrackers = {{ tensorboard = true, wandb.project = "p" }}'
    )
    assert forked("run", "mine.toml").returncode == 0
    (events,) = Path("runs/mine/tensorboard").iterdir()
    data, scalars = events.read_bytes(), {}
    while data:  # each record is a length, a checksum, an event and a checksum
        end = 12 + int.from_bytes(data[:8], "little")
        scalars |= {v.tag: v.simple_value for v in Event.FromString(data[12:end]).summary.value}
        data = data[end + 4 :]
    assert scalars["dev/bleu"] == pytest.approx(
        stylekit.Result("runs/mine").training["dev"]["bleu"]
    )
    (stored,) = Path("runs/mine/wandb").glob("offline-run-*/*.wandb")
    assert b"test/new-old/bleu" in stored.read_bytes()
    assert b"dual_encoder" in stored.read_bytes()


def test_a_function_of_the_source_and_the_output_is_a_metric(trained):
    def shorter(source, output):
        """Whether the output is the shorter."""
        return len(output) < len(source)

    def commas(source, output):
        return output.count(",")

    commas.higher_is_better = False
    texts = ["a, b, c", "a, b", "a", "abc"], ["a, b", "a, b, c", "", "ab"]
    result = stylekit.score(*texts, metrics=[shorter, commas, "pinc"], out="own")
    assert result.scores["source-output"]["shorter"] == 50  # a failure earns nothing
    assert result.copy_scores["source-output"]["commas"] == 0.75
    assert "commas ↓" in repr(stylekit.compare(["own"]))
    assert "shorter" not in stylekit.metrics.names()

    edited = stylekit.score(*texts, metrics={"shorter": lambda old, new: len(new) <= len(old)})
    assert "shorter (2)" in repr(stylekit.compare([result, edited]))

    def under(limit):
        return lambda source, output: len(output) < limit

    limits = under(2), under(2), under(3), partial(lambda old, new, limit: 1, limit=2)
    signatures = [str(stylekit.score(*texts, metrics={"x": own}).signatures) for own in limits]
    assert signatures[0] == signatures[1]
    assert len(set(signatures)) == 3
    far = stylekit.score(*texts, metrics={"near": lambda old, new: -abs(len(new) - 10)})
    assert far.sentences()[2]["near"] == -10  # a failure gets no 0, which would be the best
    evaluated = stylekit.evaluate(
        trained, ["you gave."], metrics=commas, to="old", trust_plugins=True
    )
    assert [list(scores) for scores in evaluated.scores.values()] == [["commas"]]
    for metrics, cause in (
        ([lambda old, new: 1], "its own name"),
        ({"one": lambda new: 1}, "must take a source and an output"),
        ({"none": lambda old, new: None}, "must return a number"),
    ):
        with pytest.raises(stylekit.StylekitError, match=cause):
            stylekit.score(*texts, metrics=metrics)


def test_a_recipe_can_name_a_registered_function(tmp_path):
    plugin = '@stylekit.metrics.register("words")\ndef words(source, output):\n    return 7\n'
    result = stylekit.run(toy_with(tmp_path, 'system = "lexicon"\nmetrics.words = true', plugin))
    assert result.scores["all"]["words"] == 7
