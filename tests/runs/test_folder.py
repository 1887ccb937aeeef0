import json
import shutil

import pytest
from helpers import FIXTURES, refusal, toy_with, write

import stylekit

STORED = FIXTURES / "run_format_1"


def test_a_run_of_format_1_still_opens():
    result, model = stylekit.Result(STORED), stylekit.load(STORED)
    sources = (STORED / "outputs/test.new-old.source.txt").read_text().splitlines()
    assert model.transfer(sources, to="old") == result.outputs("new-old")
    assert model.transfer(["you gave bread."], to="old") == ["thou gave bread."]
    assert result.scores["new-old"]["bleu"] > result.copy_scores["new-old"]["bleu"]


def test_keys_added_since_a_run_was_stored_do_not_make_it_another_run():
    shutil.copytree(STORED, "run")
    assert "dial_size" not in (STORED / "recipe.toml").read_text()
    resumed = stylekit.run("run/recipe.toml", "run", resume=True)
    assert resumed.scores == stylekit.Result(STORED).scores


def test_the_manifest_records_how_the_run_was_made(trained):
    manifest = json.loads((trained / "manifest.json").read_text())
    assert (manifest["format"], manifest["seed"]) == (2, 1)
    assert {"python", "stylekit", "torch", "sacrebleu"} <= set(manifest["versions"])
    assert set(manifest["data"]) == {"train", "dev", "test"}
    assert list(manifest["plugins"]) == ["plugins/toy.py"]


def test_loading_runs_no_code_from_the_folder(trained, tmp_path):
    shutil.copytree(trained, "run")
    write(tmp_path / "run/plugins/toy.py", "open('ran', 'w').close()")
    stylekit.load("run")
    with pytest.raises(stylekit.StylekitError, match="has changed since"):
        stylekit.load("run", trust_plugins=True)
    assert not (tmp_path / "ran").exists()


def test_a_runs_own_recipe_repeats_it(tmp_path):
    first = stylekit.run(toy_with(tmp_path), "first")
    assert stylekit.run("first/recipe.toml", "second").scores == first.scores


@pytest.mark.parametrize(
    ("file", "content", "expected"),
    [
        ("manifest.json", '{"format": 99}', "Upgrade"),
        ("manifest.json", '{"format": 1}', "manifest.json is damaged: it has no"),
        ("manifest.json", "{", "manifest.json is damaged"),
        ("model.safetensors", "cut", "model.safetensors is damaged"),
    ],
)
def test_a_damaged_or_newer_folder(tmp_path, file, content, expected):
    shutil.copytree(STORED, "run")
    write(tmp_path / "run" / file, content)
    assert expected in refusal("transfer", "run", "--to", "old")
