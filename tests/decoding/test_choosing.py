"""The strength dial, ensembles, reranking and averaging, on whole runs."""

import json
from pathlib import Path

import pytest
import torch
from helpers import (
    REVIEWS,
    TOY,
    assert_same_run,
    config_of,
    refusal,
    sets,
    succeeds,
    toy_with,
    write,
)
from safetensors.torch import load_file

import stylekit
from stylekit.neural.training.trainer import Trainer

HAS_THOU = """import numpy as np
import stylekit
@stylekit.metrics.register("has_thou")
class HasThou(stylekit.Metric):
    higher_is_better = False
    def statistics(self, task, outputs):
        return np.array([100.0 * ("thou" in output) for output in outputs])
"""


def sources_of(run):
    return (run / "outputs/test.new-old.source.txt").read_text().splitlines()


def test_the_dial_runs_from_the_input_to_the_model_as_trained(trained):
    model, lines = stylekit.load(trained), sources_of(trained)
    outputs = [model.transfer(lines, "old", strength=s) for s in (0, 0.001, 0.5)]
    changed = [sum(map(str.__ne__, lines, each)) for each in outputs]
    assert 0 == changed[0] <= changed[1] < changed[2]
    assert outputs[2] == stylekit.Result(trained).outputs("new-old")
    kept = succeeds("transfer", trained, "--to", "old", "--strength", 0, stdin=" you  says\n")
    assert kept == " you  says\n"
    with pytest.raises(stylekit.StylekitError, match="less than or equal to 1"):
        model.transfer(lines, "old", strength=2)


def test_a_run_keeps_its_dev_scores_along_the_dial(trained):
    result = stylekit.Result(trained)
    first, *_, usual, _, _ = json.loads((result.folder / "dial.json").read_text())["points"]
    assert 100 == first["kept"] > usual["kept"]
    assert usual["scores"] == result.training["dev"]


@pytest.mark.slow
def test_trained_partners_outvote_an_untrained_model(trained):
    alone = stylekit.run(TOY, "weak").scores["new-old"]["bleu"]
    plugin, ensemble = "--trust-plugins", f"search.ensemble={[str(trained)] * 3}"
    succeeds("evaluate", "weak", plugin, "--set", ensemble, "--out", "both")
    assert stylekit.Result("both").scores["new-old"]["bleu"] > alone + 20
    by_transfer = stylekit.load("weak", overrides=[ensemble]).transfer(sources_of(trained), "old")
    assert by_transfer == stylekit.Result("both").outputs("new-old")


@pytest.mark.parametrize(
    ("setting", "expected"),
    [("dataset.draw=1", "has other words"), ("train.directions=['old-new']", "not write 'old'")],
)
def test_a_partner_that_does_not_fit(trained, setting, expected):
    stylekit.run(TOY, "other", overrides=[setting])
    assert expected in refusal(
        "transfer", trained, "--to", "old", "--set", "search.ensemble=['other']"
    )


def test_a_reranker_chooses_among_the_n_best(trained):
    write(Path("mine.py"), HAS_THOU)
    search = ["plugins=['mine.py']", "search.prune=false", "search.beam=8"]

    def rewrite(weight):
        overrides = [*search, f"rerank.has_thou.weight={weight}"]
        model = stylekit.load(trained, trust_plugins=True, overrides=overrides)
        return model.transfer(["you gave bread.", "the king saw water."], "old")

    assert rewrite(1e-6) == ["thou gave bread.", "the king saw water."]
    greedy = sets(*search, "rerank.has_thou=true", "search.beam=1")
    assert "search.beam above 1" in refusal("transfer", trained, "--to", "old", *greedy)
    shy, plain = rewrite(100)  # a lower score is the better
    assert ("thou" in shy, plain) == (False, "the king saw water.")


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (["rerank.accuracy=true"], "rerank.accuracy and metrics.accuracy have the same judge"),
        (["rerank.pinc_corpus=true", "metrics.pinc=true"], "have the same judge"),
        (["rerank.bleu=true"], "reads the references"),
        (["rerank.pinc=true", "search.beam=1"], "Set search.beam above 1"),
        (["rerank.pinc.wieght=1"], "Did you mean 'weight'"),
    ],
)
def test_a_reranker_is_refused(settings, expected):
    assert expected in refusal("run", REVIEWS, *sets(*settings))


@pytest.mark.parametrize("name", ["discriminator", "likelihood"])
def test_a_guide_prefers_the_target_style(name):
    corpus, guide = (
        config_of(REVIEWS).load_corpus(),
        stylekit.metrics.get(name)(steps=60, hidden=16),
    )
    guide.prepare(corpus)
    task = corpus.task("test", stylekit.Direction("bad", "good"))
    right, copied = (
        guide.statistics(task, x) for x in ([r[0] for r in task.references], task.sources)
    )
    assert (right > copied).all()


@pytest.mark.slow
def test_averaging_keeps_the_mean_of_the_last_weights_and_leaves_training_alone(
    tmp_path, monkeypatch
):
    recipe = toy_with(tmp_path, '[train]\nkeep = "last"\nschedule = "constant"\nwarmup_steps = 0')

    def run(out, steps, average=1):
        settings = [f"train.max_steps={steps}", f"train.average={average}", "train.dev_steps=2"]
        settings.append("train.checkpoint_steps=1")
        stylekit.run(recipe, out, overrides=settings, resume=True)
        return load_file(f"{out}/model.safetensors")

    fourth, sixth, mean = run("4", 4), run("6", 6), run("mean", 6, average=2)
    for name, each in mean.items():
        assert torch.allclose(each, (fourth[name] + sixth[name]) / 2)

    learn = Trainer.train_step
    monkeypatch.setattr(Trainer, "train_step", lambda s, n: learn(s, n) if n < 6 else 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run("cut", 6, average=2)
    monkeypatch.setattr(Trainer, "train_step", learn)
    run("cut", 6, average=2)
    assert_same_run(Path("mean"), Path("cut"))
