import json

import pytest
import torch
from forking import forked
from helpers import TOY, assert_same_run, cli, refusal, sets, toy_with, write
from safetensors.torch import load_file

import stylekit
from stylekit.recipe.settings import LossSettings


def log_of(folder):
    return [json.loads(line) for line in (folder / "log.jsonl").read_text().splitlines()]


def test_the_model_learns_both_directions(trained):
    result = stylekit.Result(trained)
    for direction in ("new-old", "old-new"):
        assert result.scores[direction]["bleu"] > 90 > 60 > result.copy_scores[direction]["bleu"]
    losses = {"transfer", "reconstruction", "content_alignment", "style_alignment"}
    assert set(log_of(trained)[0]["losses"]) == losses


@pytest.mark.slow
def test_as_printed_alpha_is_learnt_and_the_kept_weights_own_is_reported():
    result = stylekit.run(TOY, overrides={"model.steer": False, "train.max_steps": 30})
    balance = load_file(result.folder / "model.safetensors")["heads.balance"]
    assert abs(balance) > 0.05  # it starts at 0
    assert result.training["statistics"]["alpha"] == pytest.approx(0.5 + balance.sigmoid() / 2)


@pytest.mark.slow
def test_the_seed_decides_the_result_and_not_the_test_set():
    first, again, other = (
        stylekit.run(TOY, o, overrides={"seed": len(o)}) for o in ("a", "b", "cc")
    )
    assert_same_run(first.folder, again.folder)
    assert log_of(first.folder) != log_of(other.folder)
    assert first.copy_scores == other.copy_scores


def test_the_best_weights_on_dev_are_kept(tmp_path):
    plugin = """
@stylekit.metrics.register("peak")
class Peak(stylekit.Metric):
    def __init__(self):
        self.scores = iter([0, 1, 9, 2, 0, 0])  # a trial, and then the dev scores

    def statistics(self, task, outputs):
        return [next(self.scores)] * len(outputs)
"""
    toml = "[metrics.peak]\n[train]\nkeep_best = 'peak'\ndev_steps = 2\ndirections = ['new-old']"
    recipe = toy_with(tmp_path, toml + "\nwarmup_steps = 0\nschedule = 'constant'", plugin)
    whole = stylekit.run(recipe, "whole")
    stylekit.run(recipe, "short", overrides={"train.max_steps": 4})
    assert whole.training["best_step"] == 4
    torch.testing.assert_close(*(load_file(f"{o}/model.safetensors") for o in ("whole", "short")))


def test_a_loss_that_stops_being_finite_is_named_with_its_step(tmp_path):
    plugin = """
@stylekit.losses.register("cliff")
class Cliff(stylekit.Loss):
    def forward(self, step):
        return step.encoded.content.mean() / (4 - step.number)
"""
    message = refusal("run", toy_with(tmp_path, "[losses.cliff]", plugin))
    assert "The loss 'cliff' became" in message
    assert "at step 4." in message


def test_a_loss_trains_its_own_parameters(tmp_path):
    plugin = """
@stylekit.losses.register("own")
class Own(stylekit.Loss):
    def prepare(self, data, model):
        self.value = torch.nn.Parameter(torch.tensor(float(len(data.corpus.styles))))

    def forward(self, step):
        return self.value**2
"""
    result = stylekit.run(toy_with(tmp_path, "train.log_steps = 1\n[losses.own]", plugin))
    values = [line["losses"]["own"] for line in log_of(result.folder) if "losses" in line]
    assert values[0] == 4 > values[-1]


def test_each_loss_counts_by_its_weight(tmp_path):
    plugin = """
class Own(stylekit.Loss):
    def __init__(self):
        super().__init__()
        self.value = torch.nn.Parameter(torch.zeros(()))

    def forward(self, step):
        return self.value

stylekit.losses.register("three")(Own)
stylekit.losses.register("four")(Own)
"""
    others = "transfer = false, reconstruction = false, content_alignment = false"
    toml = f"losses = {{ {others}, style_alignment = false, three.weight = 3, four.weight = 4 }}"
    result = stylekit.run(toy_with(tmp_path, toml, plugin))
    assert log_of(result.folder)[0]["gradient_norm"] == pytest.approx(5)


@pytest.mark.slow
def test_a_loss_with_no_gradient_is_pointed_out(tmp_path):
    plugin = """
@stylekit.losses.register("cut")
class Cut(stylekit.Loss):
    def forward(self, step):
        return step.encoded.content.mean().detach()
"""
    assert "'cut' has no gradient" in cli("run", toy_with(tmp_path, "[losses.cut]", plugin)).stderr


@pytest.mark.parametrize("share", [1, 0.5, 0.3, 0.0625])
def test_a_share_of_the_steps(share):
    assert sum(map(LossSettings(share=share).applies_at, range(1, 801))) == 800 * share


@pytest.mark.slow
def test_init_from_starts_from_a_runs_weights(trained):
    overrides = {"train.init_from": str(trained), "train.learning_rate": 1e-6, "dataset.draw": 1}
    assert stylekit.run(TOY, overrides=overrides).scores["new-old"]["bleu"] > 90


@pytest.mark.slow
def test_no_steps_keep_a_runs_weights_as_they_are(trained, tmp_path):
    longer = write(tmp_path / "long.toml", f'extends = "{TOY}"\ntrain.epochs = 5')
    overrides = {"train.init_from": str(trained), "train.max_steps": 0}
    assert stylekit.run(longer, out=tmp_path / "same", overrides=overrides).training["steps"] == 0
    ours, theirs = (load_file(run / "model.safetensors") for run in (tmp_path / "same", trained))
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
    assert "init_from" in refusal("check", TOY, *sets("train.max_steps=0"))


def test_init_from_needs_the_same_tokens_and_tags(trained):
    for setting in ("tagger=lexicon", "tokenizer=character"):
        assert "must match" in refusal("check", TOY, *sets(f"train.init_from={trained}", setting))


@pytest.mark.slow
def test_precision_asks_the_hardware(monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    brief = sets("train.device=cpu", "train.max_steps=1", "train.dev_size=1", "test_sample=1")
    assert "on cpu in fp32" in forked("run", TOY, *brief).stderr
    asked = [*brief, *sets("train.precision=bf16")]
    assert "no native bf16" in forked("run", TOY, *asked, "--out", "other").stderr


def test_a_missing_device_is_refused():
    assert "CUDA devices here" in refusal("run", TOY, *sets("train.device=cuda:99"))
