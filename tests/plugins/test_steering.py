"""The adjuster decides the style, in every model."""

from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from helpers import (
    FIXTURES,
    SIZES,
    TOY,
    cli,
    code_blocks,
    config_of,
    sets,
    succeeds,
    toy_with,
    write,
)

import stylekit
from stylekit.neural.diagnostics import style_sensitivity
from stylekit.recipe.settings import SearchSettings

STORED = FIXTURES / "run_format_1_released"  # it has a tiny T5, and a corpus that fits it
SMALL_TRANSFORMER = [
    f"model.{part}={{name='transformer', layers=1, width=32}}"
    for part in ("encoder", "style_encoder", "decoder")
]
LEARNS = ["train.max_steps=150", "losses.reconstruction.share=0.5"]


def both_styles(run, line="you gave bread to the king."):
    model = stylekit.load(run, trust_plugins=True)
    return [model.transfer([line], style)[0] for style in ("new", "old")]


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        ["plugins=['gated.py']", "model.adjuster=gated"],
        ["plugins=['gated.py']", "model.adjuster=gated", *SMALL_TRANSFORMER],
        ["model.adjuster=false", "losses.style_alignment=false"],
    ],
    ids=["lstm", "transformer", "no adjuster"],
)
def test_a_sentence_is_changed_only_if_the_style_asks_for_it(settings):
    succeeds("new", "adjuster", "gated")
    result = cli("run", TOY, *sets(*LEARNS, *settings), "--out", "run")
    assert both_styles("run") == ["you gave bread to the king.", "thou gave bread unto the king."]
    assert stylekit.Result("run").training["heeds_style"] > 50
    assert "The output depends on the style asked for in" in result.stdout
    assert "hardly heeds" not in result.output


@pytest.mark.slow
def test_with_zeros_both_styles_get_one_text_and_the_run_says_so():
    result = cli("run", TOY, *sets("model.adjuster=zeros", "train.max_steps=60"), "--out", "run")
    assert len(set(both_styles("run"))) == 1
    assert stylekit.Result("run").training["heeds_style"] == 0
    assert "Warning: The model hardly heeds the style" in result.stderr
    assert "of toy: The model hardly heeds the style" in succeeds("compare", "run")
    assert "does not depend on the style" in cli("check", TOY, *sets("model.adjuster=zeros")).stderr


@pytest.mark.parametrize("balanced", [True, False])
def test_only_if_balanced_does_the_style_outlast_a_growing_attention(balanced):
    sizes = stylekit.Sizes(words=9, tags=0, styles=2, embedding=8, features=8, hidden=64)
    adjuster = stylekit.adjusters.get("style_matrix")(sizes, balanced=balanced)
    adjuster.attention.value.weight.data *= 1000
    given = torch.randn(1, 1, 64), torch.ones(1, 1, dtype=torch.bool), torch.randn(1, 1, 8)
    first, second = (adjuster(*given, torch.tensor([style])).flatten() for style in (0, 1))
    assert (torch.cosine_similarity(first, second, dim=0) < 0.8) == balanced


def test_with_more_styles_every_pair_counts_alike():
    @dataclass
    class TwoVoices:
        prefix: str = ""
        targets: str = "abcd"

        def rewrite(self, lines, to, search, cache_tags):
            return [to in "ac"] * len(lines)

    task = stylekit.Task(stylekit.Direction("a", "b"), ["text"] * 60, [[]] * 60)
    assert sum(style_sensitivity(TwoVoices(), [task], SearchSettings())) == 40


def test_an_adjuster_that_a_later_model_drops_is_pointed_out():
    succeeds("new", "adjuster", "gated")
    recipe = write(Path("mine.toml"), f'extends = ["gated.toml", "{STORED}/t5.toml"]')
    assert 'set model.adjuster = "gated"' in cli("check", recipe, "--no-step").stderr


def test_a_run_that_writes_one_style_has_nothing_to_heed():
    result = cli("run", TOY, *sets("train.directions=['new-old']"))
    assert (result.exit_code, "asked for" in result.output) == (0, False)


@pytest.mark.slow
@pytest.mark.parametrize("adjuster", ["gated", "false", "zeros"])
def test_seq2seq_learns_and_its_adjuster_decides_what_it_writes(adjuster):
    succeeds("new", "adjuster", "gated")
    settings = ["plugins=['gated.py']", f"model.adjuster={adjuster}", "losses.reconstruction=true"]
    settings += ["train.max_steps=300", "train.learning_rate=0.02", "search.beam=1"]
    if adjuster == "zeros":
        settings.append("train.max_steps=40")
    result = stylekit.run(STORED / "t5.toml", overrides=settings)
    if adjuster == "zeros":
        assert result.training["heeds_style"] == 0
    else:
        assert both_styles(result.folder, "you gave.") == ["you gave.", "thou gave."]
        assert result.scores["all"]["bleu"] > result.copy_scores["all"]["bleu"] + 10


def test_the_readmes_adjuster_is_the_one_that_was_measured(tmp_path):
    (shown,) = code_blocks("README.md", "python")
    scope = config_of(toy_with(tmp_path, plugin=f"from torch import nn\n{shown}")).scope
    given = (
        torch.randn(2, 3, 5),
        torch.ones(2, 3, dtype=bool),
        torch.randn(2, 4, 4),
        torch.arange(2),
    )
    outputs = []
    for name in ("mine", "low_rank"):
        torch.manual_seed(0)
        outputs.append(stylekit.adjusters.get(name, scope)(SIZES)(*given))
    assert torch.equal(*outputs)
