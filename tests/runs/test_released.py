"""Runs that the first release stored. They are never remade."""

import shutil
from pathlib import Path

import pytest
import torch
from helpers import FIXTURES, cli, refusal, sets, succeeds
from safetensors.torch import load_file

import stylekit

NAMES = ["lstm", "t5", "plugin"]


@pytest.fixture(autouse=True)
def _copies():
    shutil.copytree(FIXTURES / "run_format_1_released", ".", dirs_exist_ok=True)


@pytest.mark.parametrize("name", NAMES)
def test_a_finished_run_rewrites_as_it_did(name):
    run, moved = Path("finished", name), {"model.base": "base"} if name == "t5" else {}
    model = stylekit.load(run, trust_plugins=True, overrides=moved)
    for direction in ("new-old", "old-new"):
        sources = (run / f"outputs/test.{direction}.source.txt").read_text().splitlines()
        assert model.transfer(sources, direction[-3:]) == stylekit.Result(run).outputs(direction)


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_a_cut_off_run_ends_by_its_old_command_as_the_unbroken_one_did(name):
    resumed = stylekit.run(f"{name}.toml", f"cut_off/{name}", resume=True)
    unbroken = stylekit.Result(f"finished/{name}")
    assert resumed.outputs("all") == unbroken.outputs("all")
    weights = (load_file(run.folder / "model.safetensors") for run in (resumed, unbroken))
    torch.testing.assert_close(*weights, rtol=0, atol=1e-3)  # another processor rounds otherwise
    changed = refusal("run", f"{name}.toml", "--out", resumed.folder, "--resume", *sets("seed=2"))
    assert "the same run:\n  seed was 1 and is now 2.\nUndo" in changed


@pytest.mark.slow
def test_a_new_seed_joins_a_stored_one_whose_base_has_moved():
    name = "t5"
    shutil.copytree(f"finished/{name}", "copy")
    recipe = shutil.copy("copy/recipe.toml", f"copy/{name}.toml")
    moved = {"dataset.path": "pairs.csv", "model.base": "base"}
    # A copy is an ordinary recipe, in which the keys that came later have today's defaults.
    moved |= {
        "dataset.keep_unpaired": False,
        "train.repeat_pairs": False,
        "search.allow_loops": True,
    }
    stylekit.run(recipe, "new", overrides=moved | {"seed": 2})
    assert f"{name} (2 seeds)" in succeeds("compare", f"finished/{name}", "new")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["lstm", "plugin"])
def test_a_seed_added_to_a_stored_sweep_is_of_the_same_system(name):
    shutil.copytree(f"finished/{name}", f"sweep/{name}/seed-1")
    printed = succeeds("run", f"{name}.toml", "--seeds", "1,2", "--out", "sweep", "--resume")
    assert f"{name} (2 seeds)" in printed


def test_a_plugin_whose_name_is_now_a_built_ins_is_never_replaced_by_that():
    assert "--trust-plugins" in refusal("transfer", "finished/plugin", "--to", "old")


def test_a_stored_run_can_start_a_new_one_of_the_same_recipe():
    settings = sets("train.init_from=finished/lstm", "train.max_steps=0")
    assert "model.steer was False and is now True" in cli("run", "lstm.toml", *settings).stderr
    assert stylekit.Result("runs/lstm").scores == stylekit.Result("finished/lstm").scores
    assert "steer = false" in Path("runs/lstm/recipe.toml").read_text()


def test_a_stored_tagger_with_controls_and_a_baseline():
    stored = Path(shutil.copytree(FIXTURES / "run_format_1_edit", "toned"))
    model = stylekit.load(stored / "run", overrides={"system.base": stored / "base"})
    for tone, ending in (("warm", "please"), ("cold", "now")):
        to = stylekit.Style("told", controls={"tone": tone})
        assert model.transfer(["bring oil and salt"], to) == [f"bring oil and salt {ending}"]
    assert "\nlexicon " in succeeds("compare", stored / "run", "--by=tone")
