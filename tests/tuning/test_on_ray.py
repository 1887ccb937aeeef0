"""Whole searches, on real Ray. Each test also checks that it leaves no process behind."""

import csv
import ipaddress
import json
import os
import re
import shlex
import shutil
import signal
import sys
import time
from collections import Counter
from pathlib import Path

import pytest
import torch
from helpers import (
    COMMAND,
    FIXTURES,
    TOY,
    assert_same_run,
    cli,
    code_blocks,
    config_of,
    refusal,
    sets,
    succeeds,
    write,
)

import stylekit
from stylekit.recipe.recipe import read_recipe
from stylekit.tuning.cluster import scratch_folder
from stylekit.tuning.study import Study, on_this_machine
from stylekit.tuning.trials import Trial

pytestmark = pytest.mark.slow
SEARCHED = FIXTURES / "searched.toml"
OUT = Path("out")
STYLEKIT = ["-m", "stylekit"]
PROGRAM = ["-c", "import os, sys; os.execvp(sys.argv[1], sys.argv[1:])"]
CALLS = "trace=connect,bind,sendto,sendmsg,sendmmsg,execve"
STRACE = ["strace", "-f", "--seccomp-bpf", "-s", "300", "-e", CALLS, "-o", "calls.txt"]


def recipe(toml):
    return write(Path("mine.toml"), f'extends = "{SEARCHED}"\n{toml}')


def tune(toml, *options):
    return ["tune", recipe(toml), "--out", OUT, *options]


def trials():
    stored = OUT / "search.json"
    return json.loads(stored.read_text())["trials"] if stored.exists() else []


def workers():
    return [trial["worker"] for trial in trials() if trial.get("worker")]


def wait_for(condition, search):
    deadline = time.monotonic() + 300
    while not (found := condition()):
        assert search.process.is_alive(), search.wait().stderr
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def test_a_local_search_over_a_local_plugins_option_sends_nothing_beyond_loopback(guarded):
    command = tune("""
tagger = "counted"
train = { max_steps = 120, dev_steps = 60, checkpoint_steps = 200 }
[tune]
algorithm = "grid"
constraints.pinc.min = 5  # a model that has learnt nothing copies its input
concurrent = 1
[tune.space]
"train.learning_rate" = { choice = [0.02, 1e-6, 1e30] }
"model.adjuster.scale" = { choice = [1.0, -1.0] }
""")
    watch = STRACE if shutil.which("strace") else []
    done = guarded.run(*PROGRAM, *watch, *COMMAND, *command)  # a new interpreter, as a user's is
    assert done.returncode == 0, done.stderr
    rows = list(csv.DictReader((OUT / "trials.csv").read_text().splitlines()))
    found = {(row["train.learning_rate"], row["model.adjuster.scale"]): row for row in rows}
    assert len(found) == 6
    winner, slow, diverged = (found[rate, "1.0"] for rate in ("0.02", "1e-06", "1e+30"))
    assert [row["status"] for row in (winner, slow, diverged)] == ["done", "pruned", "failed"]
    assert float(winner["pinc"]) > 5 > float(slow["pinc"])
    assert winner["objective"] == winner["bleu"]
    assert int(slow["steps"]) < int(winner["steps"])
    assert "became nan" in diverged["cause"]
    assert re.match("The adjuster 'scaled' failed at .*negative", found["0.02", "-1.0"]["cause"])
    assert "a [b]negative[/b] <i>scale</i>" in done.stderr
    assert "&lt;i&gt;scale" in (OUT / "report.html").read_text()
    assert "30 test sentences" in done.stdout

    # The training text is tagged once, and only the winner meets the test set.
    sizes = Counter(Path("tagged.txt").read_text().split())
    assert (sizes["1200"], sizes["20"], sizes["30"]) == (1, 2, 2)
    assert not list((OUT / "trials").rglob("outputs"))
    data = json.loads(next((OUT / "trials").glob("data/*/text.json")).read_text())
    assert list(map(len, data["splits"])) == [600, 20]

    assert "already holds a search" in refusal(*command)
    assert "seed was 1 and is now 2" in refusal(*command, "--resume", *sets("seed=2"))

    if not watch:
        pytest.skip("strace is not on the PATH, so the search's connections were not watched")
    traced = Path("calls.txt").read_text()
    assert "raylet" in traced
    assert "dashboard/dashboard.py" not in traced  # which would ask the metadata addresses
    sent = "\n".join(line for line in traced.splitlines() if not re.match(r"\d+ +bind", line))
    found = re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"(?:::ffff:)?([^"]+)"', sent)
    assert found
    assert [each for each in set(found) if not ipaddress.ip_address(each).is_loopback] == []


def test_a_search_fails_if_all_its_trials_do():
    command = tune('tune.space."model.adjuster.scale" = { choice = [-1.0] }', "--in-process")
    result = cli(*command)
    assert result.exit_code == 1
    assert "No trial trained to the end" in result.stderr
    assert "Traceback" not in result.stderr


def test_trials_get_their_shares_of_two_nodes_and_their_own_copies_of_files(guarded, tmp_path):
    write(Path("notes.txt"), "break CUDA")
    command = tune("""
tagger = "counted"
model.adjuster.notes = "notes.txt"
[tune]
trials = 2
asha = false
resources = { cpu = 1, gpu = 0.5 }
storage = "shared"
""")
    with guarded.start(FIXTURES / "two_nodes.py", *command) as search:
        # Later the nodes may be the same, since a trial that starts again takes any free worker.
        first_workers = wait_for(lambda: len(found := workers()) == 2 and found, search)
        done = search.wait()
    assert done.returncode == 0, done.stderr
    assert "Halves at a time: 4" in done.stdout
    assert "Too many CPUs: 1" in done.stdout
    assert "A trial needs cpu = 10000" in done.stderr
    assert "Trials at a time: 2" in done.stderr
    assert len({each["node"] for each in first_workers}) == 2
    assert [trial["status"] for trial in trials()] == ["done", "done"]
    shares = [(each["resources"], len(each["gpus"])) for each in workers()]
    assert shares == [({"CPU": 1, "GPU": 0.5}, 1)] * 2
    assert int(Path("broken").readlink().name) not in [each["pid"] for each in workers()]
    assert ("trains on the CPU" in done.stderr) == (not torch.cuda.is_available())
    theirs = next(Path("shared").glob("*/trial-1/recipe.toml")).read_text()
    assert f'notes = "{tmp_path}/shared/' in theirs
    assert f'notes = "{tmp_path}/notes.txt"' in (OUT / "best.toml").read_text()
    assert Path("tagged.txt").read_text().split().count("1200") == 1


def test_asha_spares_a_trial_that_is_catching_up(guarded):
    script = """
from types import SimpleNamespace
from stylekit.tuning.dispatch import make_asha
from stylekit.recipe.settings import TuneSettings
from stylekit.tuning.objective import Objective

asha = make_asha(TuneSettings(), Objective("bleu", True, {}), [])
for name, scores in enumerate([(20, 24), (20, 23), (22, 22.2), (19, 22)]):
    asha.on_trial_add(None, trial := SimpleNamespace(trial_id=name))
    for share, score in zip((0.25, 0.5), scores):
        verdict = asha.on_trial_result(None, trial, {"progress": share, "value": score})
    print(verdict)
"""
    done = guarded.run("-c", script)
    assert done.stdout.split() == ["CONTINUE", "CONTINUE", "STOP", "CONTINUE"], done.stderr


def test_the_winner_is_finished_on_a_device_that_the_head_has():
    assert on_this_machine(config_of(TOY, ["train.device=cuda:99"]))["train.device"] == "auto"
    assert on_this_machine(config_of(TOY, ["train.device=cpu"])) == {}


def test_a_worker_without_the_storage_stops_the_search_and_the_process_is_left_as_it_was(guarded):
    script = f"""
import os, signal, stylekit

os.environ["RAY_AUTH_TOKEN"] = "mine"
signal.signal(signal.SIGTERM, print)
try:
    stylekit.tune("{recipe("tune.concurrent = 1")}", "{OUT}")
finally:
    print(os.environ["RAY_AUTH_TOKEN"], signal.getsignal(signal.SIGTERM) is print)
"""
    with guarded.start("-c", script) as search:
        wait_for(lambda: any(OUT.glob("trials/ray/*/")), search)  # a trial is on its way
        shutil.rmtree(OUT / "trials/data")
        done = search.wait()
    assert "Set tune.storage" in done.stderr
    assert (done.returncode, done.stdout) == (1, "mine True\n")
    assert [trial["status"] for trial in trials()] == ["running"]  # it has cost no trial


def test_on_windows_ray_gets_the_usual_temporary_folder(monkeypatch, tmp_path):
    monkeypatch.delenv("RAY_TMPDIR", raising=False)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with monkeypatch.context() as windows:
        windows.setattr(sys, "platform", "win32")
        with scratch_folder() as scratch:
            parent = Path(scratch).parent
    assert parent == tmp_path


def test_ctrl_c_waits_for_the_report_that_is_being_drawn(monkeypatch, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    drawn = []

    def draw(title, *_):
        if not drawn:
            signal.raise_signal(signal.SIGINT)
        drawn.append(title)

    monkeypatch.setattr("stylekit.reporting.charts.image", draw)
    OUT.mkdir()
    study = Study(read_recipe(SEARCHED), config_of(SEARCHED), OUT)
    with pytest.raises(KeyboardInterrupt):
        study.on_result(Trial(1, {}), {"status": "failed"})
    assert drawn == ["dev bleu", "model.adjuster.scale"]


def test_a_killed_worker_a_killed_search_and_a_stopped_one_all_go_on(guarded):
    command = tune(
        "train = { max_steps = 80, device = 'cpu' }\n"
        "tune = { trials = 2, asha = false, concurrent = 1 }",
        "--resume",
    )

    def midway(number):
        saved = (OUT / f"trials/trial-{number}/work/checkpoint.safetensors").exists()
        return (
            saved and trials()[number - 1]["steps"] >= 20 and trials()[number - 1]["worker"]["pid"]
        )

    with guarded.start(*STYLEKIT, *command) as search:
        killed = wait_for(lambda: midway(1), search)
        os.kill(killed, signal.SIGKILL)
        wait_for(lambda: midway(2), search)
        search.process.kill()
        messages = search.wait().stderr
    assert guarded.survivors() == []
    first, second = trials()
    assert (first["status"], second["status"]) == ("done", "running")
    assert first["worker"]["pid"] != killed
    assert messages.count("Trial 1, running, step 10:") == 1

    scratch = Path(guarded.environment["RAY_TMPDIR"])
    left_by_the_kill = set(scratch.glob("ray-*"))
    with guarded.start(*STYLEKIT, *command) as search:
        wait_for(lambda: trials()[1]["steps"] > second["steps"], search)
        search.process.terminate()
        stopped = search.wait()
    assert "Trial 1 starts" not in stopped.stderr
    assert "Trial 2, running, step 10:" not in stopped.stderr
    assert stopped.stderr.endswith("Continue the search with --resume.\n")
    assert stopped.returncode == 128 + signal.SIGTERM
    assert set(scratch.glob("ray-*")) == left_by_the_kill
    assert "running" in (OUT / "trials.csv").read_text()
    assert guarded.survivors() == []

    succeeds(*command, "--in-process")
    assert trials()[0] == first
    assert (trials()[1]["status"], trials()[1]["point"]) == ("done", second["point"])
    stylekit.run(OUT / "best.toml", "unbroken")
    assert_same_run(OUT / "best", Path("unbroken"))

    scored = (OUT / "best/metrics.json").stat().st_mtime_ns
    assert "30 test sentences" in succeeds(*command)  # with nothing left to do, it starts no Ray
    assert (OUT / "best/metrics.json").stat().st_mtime_ns == scored


def test_the_tutorial():
    # A local recipe comes before a shipped one of its name, so the tutorial runs on the toy data.
    small = TOY.read_text().replace("toy.py", str(FIXTURES / "toy.py"))
    write(Path("frozen_styles.toml"), small)
    search = code_blocks("docs/first-search.md", "toml")[0]
    write(Path("search.toml"), search.replace("= 6", "= 2"))
    pages = ("docs/first-adjuster.md", "docs/first-search.md")
    for line in "".join(block for page in pages for block in code_blocks(page, "sh")).splitlines():
        _, *arguments = shlex.split(line)
        printed = succeeds(*arguments, *(["--in-process"] if arguments[0] == "tune" else []))
    assert "search-trial-" in printed
    assert "paired test against gated,model.adjuster=vector" in printed
