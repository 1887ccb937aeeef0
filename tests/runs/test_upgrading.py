"""A stored run keeps its settings when a shipped recipe changes, but refuses a user's changes."""

import shutil
from pathlib import Path

import pytest
from helpers import FIXTURES, assert_same_run, cli, refusal, sets, succeeds, write

import stylekit
from stylekit.recipe import files
from stylekit.runs import migrate

PAUSE = "train.max_minutes=1e-9"
MINE = f"""
extends = "small"
plugins = ["{FIXTURES / "toy.py"}"]
dataset = "toy"
metrics.bleu = true
model.embedding = 8
"""
SMALL = """
model = { name = "dual_encoder", hidden = 16, adjuster = "vector" }
losses = { transfer = true, reconstruction = true }
train = { max_steps = 4, batch_tokens = 100, dev_size = 2 }
search = { dial_size = false, max_length_ratio = 0.1 }
"""
UPGRADED = """
model = { name = "dual_encoder", hidden = 24, adjuster = "film" }
losses = { transfer = true, content_alignment = true }
train = { epochs = 0.1, batch_tokens = 100, dev_size = 2 }
search = { dial_size = false, max_length_ratio = 0.1 }
"""


@pytest.fixture
def shipped(tmp_path, monkeypatch):
    """The file of the one shipped recipe, which the user's mine.toml extends."""
    monkeypatch.setattr(files, "SHIPPED", tmp_path / "shipped")
    write("mine.toml", MINE)
    return write(tmp_path / "shipped/small.toml", SMALL)


@pytest.mark.slow
@pytest.mark.parametrize("upgraded", [UPGRADED, 'system = "lexicon"'])
def test_a_run_resumes_with_the_command_that_began_it(shipped, upgraded):
    stylekit.run("mine.toml", "whole")
    stylekit.run("mine.toml", "cut", overrides=[PAUSE])
    write(shipped, upgraded)
    assert "keeps the old ones" in cli("run", "mine.toml", "--out=cut", "--resume").stderr
    assert_same_run(Path("whole"), Path("cut"))


def test_the_users_own_changes_are_refused_whether_added_or_taken_away(shipped):
    succeeds("run", "mine.toml", *sets("train.learning_rate=0.01"))
    write(shipped, UPGRADED)
    message = refusal("run", "mine.toml", "--resume", *sets("model.hidden=24"))
    changes = message.partition("not the same run:\n")[2].splitlines()[:-1]
    assert changes == [
        "  model.hidden was 16 and is now 24.",
        "  train.learning_rate was 0.01 and is now 0.001.",
    ]


def test_extending_another_shipped_recipe_is_the_users_change(shipped):
    succeeds("run", "mine.toml")
    write(shipped.with_name("other.toml"), UPGRADED)
    write("mine.toml", MINE.replace('"small"', '"other"'))
    assert "model.adjuster was 'vector' and is now 'film'" in refusal(
        "run", "mine.toml", "--resume"
    )


@pytest.mark.slow
def test_a_further_seed_and_a_run_from_its_weights_keep_its_settings(shipped):
    stylekit.sweep("mine.toml", seeds=[1])
    write(shipped, UPGRADED)
    swept = stylekit.sweep("mine.toml", seeds=[1, 2], resume=True)
    assert {row["seeds"] for row in swept.comparison.rows() if row["system"] == "mine"} == {2}
    child = stylekit.run("mine.toml", "child", overrides={"train.init_from": "runs/mine/seed-1"})
    recipe = (child.folder / "recipe.toml").read_text()
    assert "hidden = 16" in recipe
    assert "[losses.content_alignment]" in recipe


def test_a_search_keeps_its_settings(shipped):
    space = {"train.learning_rate": [0.01, 0.02]}
    stylekit.tune("mine.toml", space=space, overrides={"tune.trials": 1}, in_process=True)
    write(shipped, UPGRADED)
    stylekit.tune("mine.toml", space=space, resume=True, in_process=True)
    assert "hidden = 16" in Path("searches/mine/trials/trial-2/recipe.toml").read_text()
    with pytest.raises(stylekit.StylekitError, match="not the same search"):
        stylekit.tune("mine.toml", space={"seed": [1, 2]}, resume=True, in_process=True)


def test_a_key_that_came_later_has_its_old_value_in_a_stored_run(shipped, monkeypatch):
    recipe = stylekit.run("mine.toml", "cut", overrides=[PAUSE]).folder / "recipe.toml"
    write(recipe, recipe.read_text().replace("weight_decay = 0.0\n", ""))
    write(shipped, SMALL.replace("max_steps = 4", "max_steps = 4, weight_decay = 9"))
    monkeypatch.setitem(migrate.ADDED_KEYS["train"], "weight_decay", 0.5)
    printed = cli("run", "mine.toml", "--out=cut", "--resume").stderr
    assert "train.weight_decay was 0.5 and is now 9" in printed


def test_a_run_resumes_from_its_own_recipe(shipped):
    stylekit.run("mine.toml", "cut", overrides=[PAUSE])
    shutil.rmtree(shipped.parent)
    resumed = stylekit.run("cut/recipe.toml", "cut", overrides=["train.max_minutes=9"], resume=True)
    assert resumed.training["steps"] == 4
