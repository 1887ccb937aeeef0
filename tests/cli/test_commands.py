import os
import pty
import re
import subprocess
import sys
from functools import partial
from multiprocessing.connection import wait
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from forking import Python, redirect
from helpers import TOY, cli, refusal, sets, succeeds, toy_with

from stylekit.cli import main
from stylekit.recipe.schema import options_of
from stylekit.registry import REGISTRIES, built_ins


@pytest.mark.slow
def test_run_prints_results_on_stdout_and_plain_progress_on_stderr():
    result = cli("run", TOY, *sets("model.steer=false"))
    for expected in ("new → old", "old → new", "copy", "nrefs:1", "reference", "α"):
        assert expected in result.stdout
    for expected in ("step 6/6", "left", "transfer", "dev bleu", "α"):
        assert expected in result.stderr
    assert "\x1b" not in result.output


@pytest.mark.slow
def test_a_terminal_gets_a_live_bar():
    reader, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    command = ["-m", "stylekit", "run", TOY, *sets("model.steer=false")]
    to_terminal = partial(redirect, 2, os.ttyname(terminal))
    shown = b""
    with Python(*command, env=environment, before=to_terminal) as started:
        while b"Rewriting" not in shown:
            assert reader in wait([reader, started.process.sentinel]), shown
            shown += os.read(reader, 4096)
    os.close(reader)
    os.close(terminal)
    for expected in ("━", "step 6/6", "dev bleu", "α"):
        assert expected.encode() in shown


@pytest.mark.parametrize("command", ["run", "prepare"])
def test_users_text_stays_text(tmp_path, command):
    plugin = """
@stylekit.datasets.register("marked")
class Marked(stylekit.Dataset):
    def load(self):
        rows = [stylekit.Example({"[b]": "[red] :smile: [/x] \\x1b[2J", "c": "plain"})] * 4
        return stylekit.Corpus(["[b]", "c"], rows, rows, rows)
"""
    shown = succeeds(command, toy_with(tmp_path, "dataset = 'marked'", plugin))
    assert "[red] :smile: [/x] \\x1b[2J" in shown
    assert "[b]" in shown


def test_a_file_gets_utf_8_whatever_the_systems_code_page():
    result = CliRunner(charset="cp1252").invoke(main, ["run", str(TOY), *sets("system=lexicon")])
    assert "new → old" in result.stdout_bytes.decode()


def test_list():
    assert "style_matrix" in succeeds("list")
    assert succeeds("list", "loss") == succeeds("list", "losses")
    assert "Did you mean 'adjusters'" in refusal("list", "ajusters")
    assert "no adjuster called 'flim'" in refusal("list", "adjuster", "flim")


@pytest.mark.parametrize("registry", REGISTRIES, ids=lambda registry: registry.kind)
def test_list_explains_every_option_of_every_built_in(registry):
    for name in built_ins(registry):
        explained = succeeds("list", registry.kind, name).partition("Options:")[2]
        keys = re.findall(r"^ {8}(\w+): ", explained, flags=re.M)
        assert sorted(keys) == sorted(options_of(registry.get(name))), name


@pytest.mark.parametrize("argument", ["--help", "list"])
def test_quick_commands_import_no_torch(argument):
    command = [sys.executable, "-X", "importtime", "-m", "stylekit", argument]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert " click" in imported
    assert " torch" not in imported


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["run", "--seeds", "1,x"], "--seeds: seed: "),
        (["run", "--vary", "model.hiden=1,2"], "--vary: model.hiden: "),
        (["run", "--vary", "a b=1,2"], "--vary: 'a b' is not a key"),
        (["run", *sets("search.length_penalty=1000")], "at most 20"),
        (
            ["run", *sets("model.encoder=transformer", "model.encoder.layers=100000000")],
            "equal to 1000",
        ),
        (["run", *sets("model.hidden=10000000")], "memory"),
        (["check", "--no-step", *sets('train.directions=["new-odl"]')], "Did you mean 'new-old'"),
    ],
)
def test_a_mistake_is_refused_at_once_and_blamed_on_its_flag(arguments, expected):
    assert expected in refusal(*arguments, TOY)


def test_weights_that_would_fill_the_memory_are_refused_before_they_do(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=10**6))
    assert "weights alone need more" in refusal("check", TOY, *sets("model.hidden=512"))


@pytest.mark.parametrize("flag", ["--no-step", "--no-kit"])
def test_check_tries_rerankers(tmp_path, flag):
    plugin = """
@stylekit.metrics.register("broken")
class Broken(stylekit.Metric):
    def statistics(self, task, outputs):
        return [1.0] * (len(outputs) + 1)
"""
    assert "broken" in refusal("check", toy_with(tmp_path, "rerank.broken = true", plugin), flag)
