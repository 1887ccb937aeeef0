import json
import os
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from forking import forked, python
from helpers import ROOT, cli, config_of, on_toy_data, refusal, sets, succeeds, write

import stylekit
from stylekit.registry import REGISTRIES


@pytest.mark.slow
@pytest.mark.parametrize("registry", REGISTRIES, ids=lambda registry: registry.kind)
def test_a_new_plugin_passes_its_test_and_trains(registry, monkeypatch, tmp_path):
    name = f"my_{registry.kind}"
    written = succeeds("new", registry.kind, name).split()
    assert written == [f"{name}.toml", f"test_{name}.py", f"{name}.py"]
    checked = cli("check", on_toy_data(Path(f"{name}.toml")))
    assert f"{name!r} from {tmp_path / name}.py keeps its contract" in checked.stderr
    step = "After a dry run" if registry.kind == "system" else "One training step: transfer"
    assert step in checked.stderr
    assert "does not depend on the style" not in checked.stderr
    result = stylekit.run(f"{name}.toml", overrides={"test_sample": 3, "train.dev_size": 3})
    manifest = json.loads((result.folder / "manifest.json").read_text())
    assert manifest["origins"][registry.kind][name] == f"{tmp_path / name}.py"
    monkeypatch.syspath_prepend(tmp_path)
    try:
        runpy.run_path(f"test_{name}.py")["test_it_keeps_its_contract"]()
    finally:
        registry.forget(name)


@pytest.mark.slow
def test_a_new_adjuster_is_on_the_bench_with_a_command_that_compares_it(hub):
    command = cli("new", "adjuster", "gated").stderr.splitlines()[-1]
    assert config_of("gated.toml").dataset.name == config_of("frozen_styles").dataset.name
    on_toy_data(Path("gated.toml"))
    arguments = shlex.split(command)[1:]
    assert "Name one of the systems" in refusal(*arguments, "--baseline", "vectro")
    printed = succeeds(*arguments)
    for adjuster in ("gated", "vector", "low_rank"):
        assert f"\ngated,model.adjuster={adjuster} " in printed
    assert "paired test against gated,model.adjuster=vector" in printed


def test_names_that_would_not_work_are_refused_and_no_file_is_replaced():
    assert "lower case" in refusal("new", "adjuster", "My-Gate")
    assert "exists, from stylekit" in refusal("new", "adjuster", "film")
    assert "has a module called" in refusal("new", "adjuster", "random")
    write(Path("test_mine.py"), "kept")
    assert "test_mine.py exists already" in refusal("new", "loss", "mine")
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [
        ("test_mine.py", "kept")
    ]


@pytest.mark.slow
def test_packages_install_and_train(tmp_path):
    succeeds("new", "loss", "focal", "--package")
    shutil.copytree(ROOT / "plugins/example", "example")
    offline = ["--no-deps", "--no-build-isolation", "--no-index", "--no-compile"]
    pip = [sys.executable, "-m", "pip", "install", *offline]
    subprocess.run([*pip, "--target", "site", "./focal", "./example"], check=True)
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    tested = python("-m", "pytest", "--import-mode=importlib", "focal", "example", env=environment)
    assert tested.returncode == 0, tested.stdout
    recipe = on_toy_data(Path("example/prototypes.toml"))
    done = forked("run", recipe, *sets("losses.focal.weight=0.1"), env=environment)
    assert done.returncode == 0, done.stderr
    assert "focal" in done.stderr
    assert "stylekit_prototypes" in Path("runs/prototypes/manifest.json").read_text()
