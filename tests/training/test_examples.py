"""Styles that are given by examples, and styles that are held out of training."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import (
    FIXTURES,
    SIZES,
    TOY,
    assert_same_run,
    config_of,
    refusal,
    sets,
    succeeds,
    training_data,
    write,
)

import stylekit
from stylekit.data.batches import Batches
from stylekit.neural.examples import ExampleDraws
from stylekit.neural.training.preferences import _encoded

VOICES = f"""
extends = "{TOY}"
plugins = ["{FIXTURES / "voices.py"}"]
dataset = "voices"
model.adjuster = {{ name = "from_examples", examples = 8 }}
losses = {{ reconstruction = false, content_alignment = false, style_alignment = false }}
search.beam = 1

[train]
held_out = ["ba"]
directions = ["plain-a", "plain-b", "plain-c", "plain-ab", "plain-bc", "plain-ba"]
unknown_rate = 0
unknown_count = 0
"""
SPY = """
import json, pathlib, stylekit

@stylekit.systems.register("spy")
class Spy(stylekit.System):
    def __init__(self, context): pass
    def check_examples(self): pass
    def fit(self, corpus, training):
        styles = {style for row in [*corpus.train, *corpus.dev] for style in row.texts}
        seen = [corpus.styles, sorted(styles), [str(way) for way in training.directions]]
        pathlib.Path("seen.json").write_text(json.dumps(seen))
    def rewrite(self, texts, to):
        return [f"{to.source}>{to.name}:{'|'.join(to.examples)}" for _ in texts]
"""
SPYING_METRIC = """
@stylekit.metrics.register("spy")
class SpyingMetric(stylekit.Metric):
    needs_references = False
    def prepare(self, corpus):
        with open("prepared.txt", "a") as file:
            print(*corpus.styles, file=file)
    def statistics(self, task, outputs):
        return [0.0] * len(outputs)
"""


@pytest.fixture
def voices():
    return write("voices.toml", VOICES)


@pytest.mark.slow
def test_a_model_writes_a_held_out_style_from_its_examples(voices):
    result = stylekit.run(voices, "run", overrides={"train.max_steps": 200})
    assert result.scores["plain-ba"]["bleu"] > 90 > result.copy_scores["plain-ba"]["bleu"]
    line = "you has the bread to king"
    model = stylekit.load("run", trust_plugins=True)
    assert model.transfer([line], "bc") == ["you hath the bread unto king"]
    like = ["thou hath bread to the king", "king gave thou to hath", "the hath thou gave"]
    assert model.transfer([line], stylekit.Style(examples=like)) == ["thou hath the bread to king"]
    file = write("like.txt", "\n".join(like))
    assert (
        succeeds("transfer", "run", "--like", file, stdin=line) == "thou hath the bread to king\n"
    )

    assert "does not write 'ba'" in refusal("transfer", "run", "--to", "ba", stdin=line)
    many = write("many.txt", "thou gave\n" * 1001)
    assert "at most 1,000 examples" in refusal("transfer", "run", "--like", many, stdin=line)
    succeeds("evaluate", "run", "--out", "again", "--trust-plugins")
    assert stylekit.Result("again").outputs("plain-ba") == result.outputs("plain-ba")
    assert [*json.loads(Path("run/style_vectors.json").read_text())] == ["a", "b", "c", "ab", "bc"]
    assert 'id="styles"' in Path("run/report.html").read_text()


def test_a_paused_run_draws_the_same_examples(voices):
    stylekit.run(voices, "whole")
    stylekit.run(voices, "paused", overrides={"train.max_minutes": 1e-9})
    stylekit.run(voices, "paused", resume=True)
    assert_same_run(Path("whole"), Path("paused"))


def test_an_example_is_never_of_the_batchs_verses_nor_worded_as_they_are(voices):
    data = training_data(voices)
    draws = ExampleDraws(data, count=50)
    batches = Batches(data, seed=0, tokens=0, size=30)
    styles = len(data.corpus.styles)
    for step in range(1, 20):
        batch = batches.at(step)
        in_batch = data.pairs[batch.rows].ravel()
        wordings = {tuple(data.texts[row]) for row in in_batch}
        for style, rows in draws.draw(batch).items():
            assert (data.styles[rows] == style).all()
            assert not np.isin(rows // styles, in_batch // styles).any()
            assert not {tuple(data.texts[row]) for row in rows} & wordings


def test_a_system_sees_nothing_of_a_held_out_style_but_its_examples_at_the_test(voices):
    write("spy.py", SPY)
    recipe = write("spy.toml", 'extends = "voices.toml"\nplugins = ["spy.py"]\nsystem = "spy"')
    result = stylekit.run(recipe, "run")
    styles, with_text, directions = json.loads(Path("seen.json").read_text())
    assert "ba" not in styles + with_text
    assert directions == ["plain-a", "plain-b", "plain-c", "plain-ab", "plain-bc"]
    assert result.outputs("plain-ab")[0] == "plain>ab:"
    told, examples = result.outputs("plain-ba")[0].split(":")
    corpus = config_of(recipe).load_corpus()
    assert (told, len(examples.split("|"))) == ("plain>ba", 16)
    assert {*examples.split("|")} <= {*corpus.texts("train", "ba")}

    transfer = ["transfer", "run", "--trust-plugins", "--to", "a"]
    assert succeeds(*transfer, stdin="hi") == "plain>a:\n"
    assert succeeds(*transfer, "--from", "b", stdin="hi") == "b>a:\n"


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("model.adjuster=vector", "Only a model whose adjuster reads examples"),
        ("system=lexicon", "writes only the styles that it is trained on"),
        ("model.style_input=true", "told the target style by its adjusters alone"),
        ("train.held_out=['ca']", "The data has no style 'ca'"),
        ("train.held_out=['plain']", "leaves no direction to train on"),
        ("train.batch_size=5000", "lower train.batch_size"),
    ],
)
def test_what_cannot_work_is_refused_before_training(voices, setting, message):
    assert message in refusal("run", voices, *sets(setting), "--out", "run")
    assert not Path("run/manifest.json").exists()


def test_the_kit_refuses_an_adjuster_that_reads_both_examples_and_the_index():
    class Peeking(stylekit.adjusters.get("from_examples")):
        def forward(self, states, mask, previous, style):
            return super().forward(states, mask, previous, style) + style[:, None, None]

    class Several(stylekit.adjusters.get("from_examples")):
        def forward(self, states, mask, previous, style):
            examples = self.examples_of(style)
            spread = examples.sum(1, keepdim=True) / (examples.size(1) - 1)
            return super().forward(states, mask, previous, style) + spread

    with pytest.raises(stylekit.StylekitError, match="reads the style's index"):
        stylekit.testing.check(Peeking)
    with pytest.raises(stylekit.StylekitError, match="With 1 examples"):
        stylekit.testing.check(Several)


def test_a_target_that_only_a_held_out_source_leads_to_is_refused(voices):
    message = refusal("run", voices, *sets("train.directions=['plain-a', 'ba-b']"))
    assert "ba-b is tested, and no direction is left that trains its target" in message


def test_a_finished_run_offers_only_the_directions_that_it_learnt(voices):
    stylekit.run(voices, "run", overrides={"train.directions": ["plain-ba", "ba-a", "plain-a"]})
    assert stylekit.load("run", trust_plugins=True)._run.style("a").source == "plain"
    succeeds("export", "run", "--out", "shared", "--trust-plugins", "--with-sentences")
    assert stylekit.load("shared").styles == ["a"]

    stylekit.run(voices, "further", overrides={"train.init_from": "run"})
    everything = sets("train.init_from=run", "train.held_out=false")
    assert "That run has the styles" in refusal("run", voices, *everything)


def test_prepare_keeps_a_held_out_style_out_of_the_vocabulary(voices):
    def vocabulary(*held_out):
        directions = "train.directions=['plain-b']"
        shown = succeeds("prepare", voices, *sets(directions, f"train.held_out={[*held_out]}"))
        return int(re.search(r"vocabulary has (\d+)", shown)[1])

    assert vocabulary("a", "ab", "ba") == vocabulary("ba") - 1  # for "thou"


def test_a_reranker_learns_nothing_of_a_held_out_style(voices):
    write("spy.py", SPY + SPYING_METRIC)
    recipe = write("spy.toml", 'extends = "voices.toml"\nplugins = ["spy.py"]\nsystem = "spy"')
    stylekit.run(recipe, "run", overrides={"rerank.spy.weight": 1})
    succeeds("evaluate", "run", "--out", "again", "--trust-plugins")
    assert Path("prepared.txt").read_text() == "plain a b c ab bc\n" * 2

    message = refusal("run", recipe, *sets("rerank.accuracy.weight=1"), "--out", "refused")
    assert "Rerankers are given no text in 'ba'" in message


def test_examples_and_a_source_that_say_nothing_are_refused(voices):
    stylekit.run(voices, "run")
    model = stylekit.load("run", trust_plugins=True)
    for style, message in [
        (stylekit.Style(examples=["", " "]), "needs a name, a description or some examples"),
        (stylekit.Style(examples=["thou gave", None]), r"examples\[1\]"),
        (stylekit.Style(examples=["Ο βασιλιάς", "..."]), "knows no word of the examples"),
        (stylekit.Style("a", source="plane"), "no style 'plane' to rewrite from"),
    ]:
        with pytest.raises(stylekit.StylekitError, match=message):
            model.transfer(["you gave"], style)


def test_the_protocol_changes_the_examples_too(voices):
    lowered = {"name": "protocol", "source": "voices", "lowercase": True}
    stylekit.run(voices, "run", overrides={"dataset": lowered})
    model = stylekit.load("run", trust_plugins=True)
    loud, quiet = (stylekit.Style(examples=[text]) for text in ("THOU GAVE", "thou gave"))
    assert model.transfer(["you gave"], loud, protocol=True) == model.transfer(["you gave"], quiet)


def test_an_ensemble_reads_examples_in_all_its_models_or_none(voices):
    every = ["train.held_out=false", "train.directions=['plain-a']"]
    succeeds("run", voices, *sets(*every), "--out", "reader")
    mixed = sets(*every, "model.adjuster=vector", "search.ensemble=['reader']")
    assert "all must or none" in refusal("run", voices, *mixed)


def test_preference_training_shows_the_examples_that_sampling_does(voices):
    stylekit.run(voices, "run")
    generator = stylekit.load("run", trust_plugins=True).trainable().generator
    to = stylekit.Style("a")
    pairs = [stylekit.PreferencePair(f"you {w}", to, f"thou {w}", w) for w in ("gave", "has", "to")]
    data = _encoded(pairs, generator, max_length=10)
    batch = Batches(data, seed=0, tokens=0, size=1).at(1)
    rows = ExampleDraws(data, count=50).draw(batch)[generator.styles.index("a")]
    shown = {" ".join(generator.features.source_tokens(data.texts, row)) for row in rows}
    assert shown <= {*generator.examples["a"]}


@pytest.mark.slow
def test_rewards_train_a_model_that_is_then_tested_on_a_held_out_style(voices):
    start = write("start.toml", f'extends = "{TOY}"\nmodel.adjuster = "from_examples"')
    system = {"name": "preference", "start": str(start), "rewards": ["chrf"], "margin": 0}
    system |= {"size": 2, "samples": 3, "rounds": 1}
    result = stylekit.run(voices, "run", overrides={"system": system, "test_sample": 2})
    assert result.training["statistics"]["preference_pairs"] > 0
    assert len(result.outputs("plain-ba")) == 2


def test_from_examples_tells_a_style_alike_whichever_others_its_batch_has():
    adjuster = stylekit.adjusters.get("from_examples")(SIZES).train()
    adjuster.encoded_examples = torch.randn(SIZES.styles, 16, SIZES.hidden)
    previous = torch.zeros(2, 1, SIZES.embedding)
    alone, mixed = (adjuster(None, None, previous, torch.tensor([1, n]))[0] for n in (1, 2))
    assert alone.abs().max() > 0.01
    torch.testing.assert_close(alone, mixed)
