"""Trackers inside a program that tracks a run of its own."""

from pathlib import Path

import pytest
from forking import python

PROGRAM = """
import pathlib, stylekit, wandb

own = wandb.init(project="mine", dir="mine", settings=wandb.Settings(console="off"))
tracker = stylekit.trackers.get("wandb")()
tracker.start("ours", pathlib.Path("ours"), {})
tracker.log(1, {"our_loss": 1.0})
tracker.finish()
assert wandb.run is own
own.log({"my_loss": 2.0})
own.finish()
wandb.teardown()
"""


@pytest.mark.slow
def test_wandb_leaves_the_callers_run_alone(monkeypatch):
    offline = {"MODE": "offline", "ERROR_REPORTING": "false", "CACHE_DIR": "c", "CONFIG_DIR": "c"}
    for name, value in offline.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    Path("mine").mkdir()
    done = python("-c", PROGRAM)
    assert done.returncode == 0, done.stderr
    (mine,) = Path("mine").glob("wandb/offline-run-*/*.wandb")
    (ours,) = Path("ours").glob("wandb/offline-run-*/*.wandb")
    assert b"my_loss" in mine.read_bytes()
    assert b"our_loss" not in mine.read_bytes()
    assert b"our_loss" in ours.read_bytes()
