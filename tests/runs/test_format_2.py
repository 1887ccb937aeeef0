"""Runs, a search and an export that were stored in format 2. They are never remade."""

import shutil
from pathlib import Path

import pytest
import torch
from helpers import FIXTURES, succeeds
from safetensors.torch import load_file

import stylekit


@pytest.fixture(autouse=True)
def _copies():
    shutil.copytree(FIXTURES / "run_format_2", ".", dirs_exist_ok=True)


@pytest.mark.parametrize("folder", ["finished", "exported"])
def test_it_rewrites_as_it_did(folder):
    sources = Path("finished/outputs/test.new-old.source.txt").read_text().splitlines()
    expected = stylekit.Result("finished").outputs("new-old")
    assert stylekit.load(folder).transfer(sources, "old") == expected


def test_its_scores_are_broken_down():
    assert "length = short: 30 test" in succeeds("compare", "finished", "--by=length")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["run", "search"])
def test_what_was_cut_off_ends_as_the_unbroken_run_did(kind, caplog):
    caplog.set_level("INFO", "stylekit")
    if kind == "run":
        resumed = stylekit.run("staged.toml", "cut_off", resume=True)
    else:
        resumed = stylekit.tune("search.toml", "cut_off_search", resume=True, in_process=True)
    assert "Resuming after step 40" in caplog.text
    weights = "system/student/model.safetensors"
    ours, theirs = (load_file(Path(run, weights)) for run in (resumed.folder, "finished"))
    torch.testing.assert_close(
        ours, theirs, rtol=0, atol=2e-3
    )  # another processor rounds otherwise
