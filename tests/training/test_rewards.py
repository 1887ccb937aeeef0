"""What a loss is given to train by rewards: samples, text, scores, a reference model and a log."""

import gc
import json
import weakref
from pathlib import Path

import pytest
import torch
from helpers import (
    REVIEWS,
    TOY,
    assert_same_run,
    code_blocks,
    config_of,
    experiment_and_trainer,
    succeeds,
    write,
)

import stylekit
from stylekit.neural.training.step import NoPairs, SharedStep, frozen_copy
from stylekit.neural.training.trainer import Trainer

(GRPO,) = code_blocks("docs/preference.md", "python")
SPARING = """
@stylekit.metrics.register("sparing")
class Sparing(stylekit.Metric):
    def statistics(self, task, outputs):
        return [100.0 * 0.5 ** output.count("th") for output in outputs]
"""


def grpo_recipe(trained, **train):
    write("grpo.py", GRPO + SPARING)
    own = ("transfer", "reconstruction", "content_alignment", "style_alignment")
    return {
        "extends": str(TOY),
        "plugins": ["grpo.py"],
        "test_sample": 2,
        "losses": dict.fromkeys(own, False) | {"grpo": {"reward": "sparing"}},
        "train": {"init_from": str(trained), "batch_size": 8, "dev_size": 1, "keep": "last"}
        | {"directions": ["new-old"], "warmup_steps": 0, **train},
    }


def test_the_manuals_grpo_is_short_and_raises_its_reward(trained):
    assert len(GRPO.splitlines()) <= 40
    stylekit.run(grpo_recipe(trained, max_steps=24, log_steps=8, learning_rate=0.002), "run")
    lines = map(json.loads, Path("run/log.jsonl").read_text().splitlines())
    first, _, last = (line for line in lines if "losses" in line)
    assert list(first["losses"]) == ["grpo"]
    assert last["statistics"]["grpo.reward"] > first["statistics"]["grpo.reward"] + 15
    assert last["statistics"]["grpo.kl"] > first["statistics"]["grpo.kl"] > 0


def test_a_resumed_run_has_the_same_reference_model(trained, monkeypatch):
    recipe = grpo_recipe(trained, max_steps=4, checkpoint_steps=2, log_steps=3)
    stylekit.run(recipe, "whole")
    learn = Trainer.train_step
    monkeypatch.setattr(Trainer, "train_step", lambda own, n: learn(own, n) if n < 3 else 1 / 0)
    with pytest.raises(ZeroDivisionError):
        stylekit.run(recipe, "cut")
    monkeypatch.setattr(Trainer, "train_step", learn)
    stylekit.run(recipe, "cut", resume=True)
    assert_same_run(Path("whole"), Path("cut"))


def test_the_manuals_grpo_recipe_passes_the_contract_kit(trained):
    write("grpo.py", GRPO)
    recipe = code_blocks("docs/preference.md", "toml")[-1].replace("runs/first", str(trained))
    recipe = recipe.replace('"discriminator"', '{ name = "discriminator", steps = 2, hidden = 4 }')
    assert "grpo" in succeeds("check", write("grpo.toml", recipe))


def first_step(recipe, *settings):
    _, trainer = experiment_and_trainer(config_of(recipe, [*settings, "train.device=cpu"]))
    model = trainer.model.eval()
    return SharedStep(1, model, trainer.batches.at(1), trainer.objective.text, frozen_copy(model))


class Recording(stylekit.Metric):
    def __init__(self):
        self.seen = []

    def statistics(self, task, outputs):
        rows = zip(task.sources, task.references, outputs, strict=True)
        self.seen += [(task.direction, *row) for row in rows]
        return list(map(len, outputs))


def test_a_pass_gives_the_corpus_own_text_with_its_rare_words():
    step = first_step(TOY, "train.batch_size=16", "train.unknown_rate=0.5")
    corpus = step.given.text.data.corpus
    metric = Recording()
    assert step.transfer.scores(metric).tolist() == list(map(len, step.transfer.texts))
    assert any("N" in text for text in step.transfer.texts)
    assert len({direction for direction, *_ in metric.seen}) == 2
    for direction, source, references, output in metric.seen:
        assert {direction.source: source, direction.target: output} in [
            row.texts for row in corpus.train
        ]
        assert references == [output]
    assert step.reconstruction.texts == step.reconstruction.sources == step.transfer.sources


@pytest.mark.parametrize("temperature", [0, 1])
def test_several_samples_of_a_source_are_in_neighbouring_rows(temperature):
    step = first_step(REVIEWS, "losses.policy_gradient=false")
    sampled = step.sample(2, temperature, count=3)
    first, second = step.transfer.sources[:2]
    assert sampled.sources == [first] * 3 + [second] * 3
    assert len(set(sampled.texts[:3])) == (3 if temperature else 1)

    step.model.eval()
    ids = sampled.target.ids
    source = step.batch.source
    alone = step.model.encode(stylekit.Sentences(source.ids[1:2], source.tags[1:2]))
    expected = step.model.score(alone, ids[4:5], step.batch.target_style[1:2]).log_probs(ids[4:5])
    for prediction in (sampled.prediction, sampled.reference):
        torch.testing.assert_close(prediction.log_probs(ids)[4:5], expected)
    assert not sampled.reference.log_probs(ids).requires_grad
    with pytest.raises(NoPairs):
        sampled.scores(stylekit.metrics.get("chrf")())


def test_a_steps_tensors_are_freed_with_it():
    step = first_step(TOY)
    prediction = weakref.ref(step.transfer.prediction)
    gc.disable()
    try:
        del step
        assert prediction() is None
    finally:
        gc.enable()
