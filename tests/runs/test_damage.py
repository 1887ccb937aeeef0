"""Run folders that were cut short, edited or partly lost."""

import shutil
from pathlib import Path

import pytest
from helpers import FIXTURES, TOY, assert_same_run, cli, refusal, sets, succeeds, toy_with, write

import stylekit

STOP = "train.max_minutes=1e-9"
ANCHOR = """
@stylekit.losses.register("anchor")
class Anchor(stylekit.Loss):
    def prepare(self, data, model):
        self.start = [each.detach().clone() for each in model.parameters()]

    def forward(self, step):
        return sum((a - b).square().sum() for a, b in zip(step.model.parameters(), self.start))
"""


@pytest.fixture
def run(trained):
    return shutil.copytree(trained, Path("run"))


@pytest.fixture(params=["today's", "the first release's"])
def scored(request, trained):
    released = FIXTURES / "run_format_1_released/finished/lstm"
    return shutil.copytree(trained if request.param == "today's" else released, Path("run"))


@pytest.mark.slow
def test_a_run_that_was_stopped_early_says_so_and_is_not_averaged_with_whole_ones():
    printed = succeeds("run", TOY, "--out", "runs/1", *sets(STOP))
    assert "step 1 of 6:" in printed
    assert "step 1 of 6:" in Path("runs/1/report.html").read_text()
    stylekit.run(TOY, "runs/2", overrides={"seed": 2})
    printed = succeeds("compare", "runs")
    assert "toy, stopped early" in printed
    assert "2 seeds" not in printed
    assert "step 1 of the 6 planned" in succeeds(
        "evaluate", "runs/1", "--out", "again", "--trust-plugins"
    )


@pytest.mark.parametrize("role", ["txt", "reference0.txt", "source.txt"])
@pytest.mark.parametrize("removed", [True, False])
def test_compare_refuses_scores_whose_text_has_changed(scored, role, removed):
    path = scored / f"outputs/test.new-old.{role}"
    if removed:
        path.unlink()
    else:
        write(path, "Something else.\n" + path.read_text().split("\n", 1)[1])
    assert "changed since they were scored" in refusal("compare", scored)


def test_line_ends_are_no_change(scored):
    before = succeeds("compare", scored)
    for path in (scored / "outputs").iterdir():
        write(path, path.read_bytes().replace(b"\n", b"\r\n"))
    assert succeeds("compare", scored) == before


@pytest.mark.slow
def test_a_cut_log_costs_only_its_lines():
    settings = ["train.log_steps=1"]
    stylekit.run(TOY, "whole", overrides=settings)
    stylekit.run(TOY, "cut", overrides=[*settings, STOP])
    write(log := Path("cut/log.jsonl"), log.read_bytes()[:20])
    assert (
        "has lost its end" in cli("run", TOY, "--out", "cut", "--resume", *sets(*settings)).stderr
    )
    assert log.read_text() == Path("whole/log.jsonl").read_text().split("\n", 1)[1]


def test_lost_weights_are_named(run):
    (run / "model.safetensors").unlink()
    assert "has lost its model.safetensors" in refusal("transfer", run, "--to", "old")
    same = sets("train.max_steps=300", "train.dev_steps=100", "search.dial_size=40")
    assert "has lost its model" in cli("run", TOY, "--out", run, "--resume", *same).stderr


def test_lost_weights_come_back_from_a_checkpoint():
    command = ["run", TOY, "--out", "run", "--resume", *sets(STOP)]
    succeeds(*command)
    Path("run/model.safetensors").unlink()
    assert "--resume" in refusal("transfer", "run", "--to", "old")
    succeeds(*command)
    assert succeeds("transfer", "run", "--to", "old", stdin="you saw\n")


def test_with_no_recipe_nothing_is_resumed(run):
    (run / "recipe.toml").unlink()
    assert "has lost its recipe.toml" in refusal("run", TOY, "--out", run, "--resume")
    assert "has lost its recipe.toml" in refusal("transfer", run, "--to", "old")


def test_the_advice_after_a_loss_diverges_can_be_followed():
    assert "a new --out" in refusal("run", TOY, *sets("train.learning_rate=1e30"))
    succeeds("run", TOY, "--out", "new")


@pytest.mark.slow
def test_a_resumed_runs_losses_prepare_from_the_weights_that_it_began_with(tmp_path, run):
    recipe = toy_with(tmp_path, 'losses.anchor = true\ntrain.init_from = "run"', ANCHOR)
    stylekit.run(recipe, "whole")
    stylekit.run(recipe, "cut", overrides=[STOP])
    shutil.copytree("cut", "orphan")
    stylekit.run(recipe, "cut", resume=True)
    assert_same_run(Path("whole"), Path("cut"))
    shutil.rmtree(run)
    assert (
        "from the checkpoint's weights" in cli("run", recipe, "--out", "orphan", "--resume").stderr
    )


def test_a_run_that_goes_on_with_another_corpus_counts_that_corpus():
    losses = ["transfer", "content_alignment", "style_alignment"]
    settings = [
        "model=delete_refill",
        "model.refiller.hidden=8",
        *(f"losses.{n}=false" for n in losses),
    ]
    stylekit.run(TOY, "first", overrides=settings)
    stylekit.run(TOY, "second", overrides=[*settings, "dataset.draw=1", "train.init_from=first"])
    first, second = (
        stylekit.load(name)._run.system.generator.model.leaning for name in ("first", "second")
    )
    assert (first - second).abs().max() > 0.1


def test_a_partner_whose_weights_have_changed_is_refused(run):
    ensemble = 'search.ensemble=["run"]'
    stylekit.run(TOY, "lead", overrides=[ensemble, STOP])
    shutil.copy("lead/model.safetensors", run)
    assert "are not those" in refusal("transfer", "lead", "--to", "old")
    assert "search.ensemble have changed" in refusal(
        "run", TOY, "--out", "lead", "--resume", *sets(ensemble)
    )
    succeeds("transfer", "lead", "--to", "old", *sets(ensemble), stdin="you saw\n")


def test_rerankers_need_neither_the_training_files_nor_the_cache(tmp_path, monkeypatch):
    rows = "".join(f"the {n} was awful,the {n} was great\n" for n in range(40))
    data = write(tmp_path / "a.csv", f"bad,good\n{rows}")
    dataset = {"name": "table", "path": "a.csv", "columns": ["bad", "good"]}
    rerank = {"discriminator": {"steps": 5, "hidden": 8}}
    result = stylekit.run(TOY, overrides={"dataset": dataset, "rerank": rerank})
    data.unlink()
    monkeypatch.setenv("STYLEKIT_CACHE", str(tmp_path / "empty"))
    again = cli(
        "transfer",
        result.folder,
        result.folder / "outputs/test.bad-good.source.txt",
        "--to",
        "good",
    )
    assert again.stdout.splitlines() == result.outputs("bad-good")
    assert "Training" not in again.stderr
