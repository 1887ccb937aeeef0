"""Runs and a search that the second release stored, in format 1. They are never remade."""

import csv
import json
import shutil
from pathlib import Path

import pytest
import torch
from helpers import FIXTURES, refusal, sets, succeeds, write
from safetensors.torch import load_file

import stylekit

WEIGHTS = {
    "model": "model.safetensors",
    "plain": "model.safetensors",
    "staged": "system/student/model.safetensors",
    "nested": "system/model.safetensors",
}


@pytest.fixture(autouse=True)
def _copies():
    shutil.copytree(FIXTURES / "run_format_1_second", ".", dirs_exist_ok=True)


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if path.name not in (".lock", "report.html")}


def assert_ends_as(result, name, weights=None):
    assert result.outputs("new-old") == stylekit.Result(f"finished/{name}").outputs("new-old")
    ours = load_file(result.folder / (weights or WEIGHTS[name]))
    theirs = load_file(f"finished/{name}/{WEIGHTS[name]}")
    torch.testing.assert_close(
        ours, theirs, rtol=0, atol=1e-3
    )  # another processor rounds otherwise


@pytest.mark.parametrize("name", ["model", "staged", "nested"])
def test_a_finished_run_rewrites_as_it_did_and_its_folder_is_left_alone(name):
    run = Path("finished", name)
    before = contents(run)
    sources = (run / "outputs/test.new-old.source.txt").read_text().splitlines()
    assert stylekit.load(run).transfer(sources, "old") == stylekit.Result(run).outputs("new-old")
    assert "length = short: 30 test" in succeeds("compare", run, "--by=length")
    again = stylekit.evaluate(run, overrides={"dataset.path": "pairs.csv"})
    assert again.scores == stylekit.run(f"{name}.toml", run, resume=True).scores
    assert contents(run) == before


@pytest.mark.slow
@pytest.mark.parametrize("name", ["model", "staged", "nested"])
def test_a_cut_off_run_ends_by_its_old_command_as_the_unbroken_one_did(name, caplog):
    caplog.set_level("INFO", "stylekit")
    record = Path("cut_off", name, "manifest.json").read_bytes()
    resumed = stylekit.run(f"{name}.toml", f"cut_off/{name}", resume=True)
    assert "Resuming after step 40" in caplog.text
    assert_ends_as(resumed, name)
    assert Path("cut_off", name, "manifest.json").read_bytes() == record
    assert not list(resumed.folder.rglob("checkpoint.safetensors"))
    assert stylekit.load(resumed).transfer(["you"], "old")


@pytest.mark.slow
def test_a_run_that_was_out_of_time_goes_on():
    assert stylekit.load("cut_off/out_of_time").styles == ["old"]
    assert_ends_as(stylekit.run("plain.toml", "cut_off/out_of_time", resume=True), "plain")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["staged", "nested"])
def test_a_stored_recipe_trains_to_the_stored_weights_and_its_seeds_pool(name):
    # A copy is an ordinary recipe, in which the keys that came later would have today's defaults.
    text = Path(f"finished/{name}/recipe.toml").read_text()
    text = text.replace("\nkeep_unknown =", "\nallow_loops = true\nkeep_unknown =")
    text = text.replace("\nunknown_rate =", "\nrepeat_pairs = false\nunknown_rate =")
    recipe = Path(f"{name}.toml")
    recipe.write_text(text)
    swept = stylekit.sweep(recipe, seeds=[1, 2], overrides={"dataset.path": "pairs.csv"})
    assert_ends_as(swept.results[0], name, "model.safetensors" if name == "nested" else None)
    assert f"{name} (2 seeds)" in succeeds("compare", f"finished/{name}", swept.results[1].folder)


def test_a_users_change_is_still_refused():
    message = refusal(
        "run", "model.toml", "--out=cut_off/model", "--resume", *sets("model.hidden=8")
    )
    assert "model.hidden was 12 and is now 8." in message
    assert "not the same run" in refusal("run", "plain.toml", "--out=cut_off/model", "--resume")


def test_a_key_that_the_user_has_taken_away_is_not_taken_for_a_changed_default():
    write("model.toml", Path("model.toml").read_text().replace("train.average = 2", ""))
    message = refusal("run", "model.toml", "--out=cut_off/model", "--resume")
    assert "train.average was 2 and is now 1." in message


def test_a_run_that_starts_from_it_has_its_own_settings():
    recipe = Path("finished/plain/recipe.toml")
    write(recipe, recipe.read_text().replace("temperature_steps = 1000", "temperature_steps = 7"))
    overrides = {"train.init_from": "finished/plain", "train.max_steps": 1}
    child = stylekit.run("plain.toml", overrides=overrides)
    assert "temperature_steps = 7" in recipe.read_text()
    assert "temperature_steps = 7" not in (child.folder / "recipe.toml").read_text()


def test_a_result_of_evaluate_opens():
    assert "10 dev sentences" in succeeds("compare", "finished/evaluated")


@pytest.mark.slow
def test_a_cut_off_search_ends_as_the_unbroken_one_did(caplog):
    caplog.set_level("INFO", "stylekit")
    best = stylekit.tune("search.toml", "cut_off/search", resume=True, in_process=True)
    assert "Resuming after step 40" in caplog.text
    assert "Trial 1 starts" not in caplog.text
    ours, theirs = (
        [(row["status"], row["bleu"]) for row in csv.DictReader(path.read_text().splitlines())]
        for path in (Path("cut_off/search/trials.csv"), Path("finished/search_trials.csv"))
    )
    assert ours == theirs
    assert_ends_as(best, "plain")
    assert json.loads(Path("cut_off/search/search.json").read_text())["format"] == 2
    assert stylekit.load(best).transfer(["you"], "old")


def test_a_stored_recipe_is_still_a_recipe():
    said = succeeds("check", "finished/plain/recipe.toml", "--no-step")
    assert "search.shortlist" not in said
    assert "train.unpaired" not in said
