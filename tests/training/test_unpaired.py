"""Training with no pairs."""

import json

import pytest
import torch
from helpers import (
    COUNTS,
    REVIEWS,
    TOY,
    assert_same_run,
    config_of,
    refusal,
    sentences,
    sets,
    succeeds,
    training_data,
    write,
)

import stylekit
from stylekit.neural.decoding.search import search
from stylekit.neural.training.step import LENGTH_RATIO, SharedStep
from stylekit.recipe.settings import SearchSettings


@pytest.mark.slow
@pytest.mark.parametrize("styles", [2, 3])
def test_every_direction_is_learnt(styles):
    overrides = {"dataset.styles": styles, "train.max_steps": 80 * styles}
    result = stylekit.run(REVIEWS, overrides=overrides)
    assert len(result.scores) == styles * (styles - 1) + 1
    for direction, scores in result.scores.items():
        assert scores["bleu"] > 90 > 70 > result.copy_scores[direction]["bleu"]
    first = json.loads((result.folder / "log.jsonl").read_text().splitlines()[0])
    assert len(first["losses"]) == 5


@pytest.mark.slow
def test_a_warm_cache_and_a_pause_change_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("STYLEKIT_CACHE", str(tmp_path / "cold"))
    every_step = sets("losses.policy_gradient.share=1", "losses.style_alignment.share=1")
    every_step += sets("losses.policy_gradient.helper_steps=10")
    succeeds("run", REVIEWS, *every_step, "--out", "cold-run")
    succeeds("run", REVIEWS, *every_step, *sets("train.max_minutes=1e-9"), "--out", "warm")
    assert stylekit.Result("warm").training["steps"] == 1
    succeeds("run", REVIEWS, *every_step, "--out", "warm", "--resume")
    assert_same_run(tmp_path / "cold-run", tmp_path / "warm")


def test_losses_and_their_helpers_get_no_dev_or_test_sentence():
    data = training_data(REVIEWS)
    corpus = config_of(REVIEWS).load_corpus()
    assert (data.corpus.dev, data.corpus.test, len(data.texts)) == ([], [], len(corpus.train))
    names = {text.split()[0] for row in corpus.dev + corpus.test for text in row.texts.values()}
    assert len(names) == 60
    assert names.isdisjoint([*data.texts.rare, *data.vocabulary.tokens])
    assert len(data.texts.rare) == len(corpus.train)


@pytest.mark.slow
def test_the_last_weights_can_be_kept_whatever_dev_says():
    overrides = {"train.dev_steps": 1, "train.keep_best": "accuracy", "train.learning_rate": 1.0}
    assert stylekit.run(REVIEWS, overrides=overrides).training["best_step"] == 4


@pytest.mark.parametrize("autocast", [False, True])
def test_the_rewrite_is_freely_decoded_and_has_a_gradient(autocast):
    if autocast and not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        pytest.skip("this processor has no bf16")
    model, source = (
        stylekit.models.get("dual_encoder")(COUNTS, dropout=0.5),
        sentences([5, 6, 7], [8]),
    )
    styles = torch.tensor([0, 1]), torch.tensor([1, 0])
    step = SharedStep(1, model, stylekit.Batch(source, None, *styles, range(2)))
    settings = SearchSettings(max_length_ratio=LENGTH_RATIO)
    greedy = [each[0].ids for each in search(model.eval(), source, styles[1], settings, [])]
    model.train()
    with torch.autocast("cpu", enabled=autocast):
        rewrite = step.transfer.rewrite
        step.transfer.encoded_rewrite.content.sum(2).square().sum().backward()
    assert torch.equal((rewrite.ids * rewrite.weights).sum(2), sentences(*greedy).ids.float())
    assert model.heads.content.output.weight.grad.any()
    assert model.training


@pytest.mark.slow
def test_a_loss_that_reads_answers_is_named(tmp_path):
    plugin = """import stylekit
@stylekit.losses.register("nosy")
class Nosy(stylekit.Loss):
    def forward(self, step):
        return step.transfer.prediction.distribution().mean()
"""
    write(tmp_path / "nosy.py", plugin)
    message = refusal("run", REVIEWS, *sets("plugins=['nosy.py']", "losses.nosy.weight=1"))
    assert "'nosy' reads each sentence's right answer" in message


def test_a_recipe_for_pairs_says_what_data_without_them_needs():
    plugins = f"plugins=['{REVIEWS.with_suffix('.py')}']"
    assert "add a metric that needs none" in refusal("run", TOY, *sets(plugins, "dataset=reviews"))
