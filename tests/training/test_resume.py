"""Real processes, stopped by real signals and real write failures."""

import resource
import signal
import subprocess

import pytest
from helpers import COMMAND, TOY, assert_same_run, process, refusal, sets, succeeds, toy_with, write

import stylekit
from stylekit.runs.folder import RunFolder

OPTIONS = sets(
    *("train.max_steps=24", "train.checkpoint_steps=5", "train.dev_steps=8", "train.log_steps=3")
)
# Sends itself a signal just before its n-th replacement of a file, or its n-th training step.
SABOTEUR = """
import os, pathlib, sys
from stylekit.cli import main
from stylekit.training.learner import Learner

where, count, signal = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
owner = Learner if where == "learn" else pathlib.Path
original, calls = getattr(owner, where), iter(range(1, 10**6))

def sabotaged(*arguments):
    if next(calls) == count:
        os.kill(os.getpid(), signal)
    return original(*arguments)

setattr(owner, where, sabotaged)
main(sys.argv[4:])
"""


def sabotaged(where, count, number):
    arguments = [where, count, int(number), "run", TOY, *OPTIONS, "--out", "run", "--resume"]
    command = [COMMAND[0], "-c", SABOTEUR, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    succeeds("run", TOY, *OPTIONS, "--out", folder)
    return folder


@pytest.mark.parametrize(
    ("where", "count"),
    [("learn", 4), ("learn", 19), *(("replace", n) for n in (1, 2, 5, 8, 11, 14))],
)
def test_resuming_after_kill_equals_an_unbroken_run(unbroken, tmp_path, where, count):
    assert sabotaged(where, count, signal.SIGKILL).returncode == -signal.SIGKILL
    succeeds("run", TOY, *OPTIONS, "--out", "run", "--resume")
    assert_same_run(unbroken, tmp_path / "run")
    assert not list(tmp_path.rglob("*.partial"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_first(unbroken, tmp_path, number):
    stopped = sabotaged("learn", 13, number)
    assert stopped.returncode == 128 + number
    assert "saved at step 13" in stopped.stderr
    assert "after step 13" in process("run", TOY, *OPTIONS, "--out", "run", "--resume").stderr
    assert_same_run(unbroken, tmp_path / "run")


def test_a_failed_write_leaves_the_last_checkpoint_whole(unbroken, tmp_path):
    sabotaged("learn", 7, signal.SIGTERM)
    checkpoint = RunFolder("run").checkpoint
    before = checkpoint.read_bytes()

    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2,) * 2)

    failed = process("run", TOY, *OPTIONS, "--out", "run", "--resume", preexec_fn=little_room)
    assert "Cannot write run/checkpoint.safetensors" in failed.stderr
    assert checkpoint.read_bytes() == before
    succeeds("run", TOY, *OPTIONS, "--out", "run", "--resume")
    assert_same_run(unbroken, tmp_path / "run")


def test_a_run_out_of_minutes_goes_on_when_given_more(unbroken, tmp_path):
    succeeds("run", TOY, *OPTIONS, "--out", "run", *sets("train.max_minutes=1e-9"))
    assert stylekit.Result("run").training["steps"] == 1
    succeeds("run", TOY, *OPTIONS, "--out", "run", "--resume")
    assert_same_run(unbroken, tmp_path / "run")


def test_a_finished_run_is_skipped_and_never_overwritten(unbroken):
    written = (unbroken / "model.safetensors").stat().st_mtime_ns
    assert "already holds a run" in refusal("run", TOY, *OPTIONS, "--out", unbroken)
    assert "copy" in succeeds("run", TOY, *OPTIONS, "--out", unbroken, "--resume")
    assert (unbroken / "model.safetensors").stat().st_mtime_ns == written


def test_a_users_own_files_are_not_replaced(tmp_path):
    recipe = write(tmp_path / "recipe.toml", f'extends = "{TOY}"')
    assert "would replace recipe.toml" in refusal("run", recipe, "--out", ".", "--resume")


def test_two_processes_cannot_share_a_folder():
    with RunFolder("run").locked():
        assert "Another process is using run" in process("run", TOY, "--out", "run").stderr


def test_resuming_says_what_has_changed(tmp_path):
    recipe = toy_with(tmp_path, plugin="# first")
    succeeds("run", recipe)
    toy_with(tmp_path, "model.hidden = 8\ndataset.draw = 1", plugin="# second")
    message = refusal("run", recipe, "--resume")
    assert "model.hidden was 32 and is now 8." in message
    assert "The train data has changed." in message
    assert "The plugin file mine.py has changed." in message
