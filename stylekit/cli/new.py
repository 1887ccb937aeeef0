"""The command `stylekit new`, which writes a starter plugin with its recipe and test."""

import importlib.util
import keyword
import re
from pathlib import Path

import click

from stylekit.errors import StylekitError

STARTERS = Path(__file__).parent / "starters"
BENCH = "frozen_styles"  # the recipe on which adjusters are compared
# What the recipe extends, if not the main one, whose network is sized for its own verses.
PARENTS = {"adjuster": BENCH, "dataset": "models/lstm"}
# How the recipe uses a plugin of each kind.
TABLES = {
    "model": '[model]\nname = "{name}"\n\n# These read states that only the paper\'s model gives.\n'
    "[losses]\ncontent_alignment = false\nstyle_alignment = false",
    "dataset": '[dataset]\nname = "{name}"\n\n[metrics.bleu]',
    "loss": "[losses.{name}]\nweight = 0.1",
    "metric": "[metrics.{name}]",
    "tracker": "[trackers.{name}]",
    **dict.fromkeys(["encoder", "adjuster", "decoder"], '[model.{kind}]\nname = "{name}"'),
    **dict.fromkeys(["system", "tokenizer", "tagger"], '[{kind}]\nname = "{name}"'),
}
TEST = """from {module} import {cls}

import stylekit


def test_it_keeps_its_contract():
    stylekit.testing.check({cls})
"""
PROJECT = """[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "{module}"
version = "0.1.0"
dependencies = ["stylekit"]

[project.entry-points."stylekit.{plural}"]
{name} = "{module}:{cls}"
"""


@click.command("new")
@click.argument("kind")
@click.argument("name")
@click.option("--package", is_flag=True, help="Write an installable package in the folder NAME.")
def command(kind: str, name: str, package: bool) -> None:
    """Write a working plugin of one KIND, a recipe that uses it, and its test."""
    from stylekit.registry import find_registry

    registry = find_registry(kind)
    module = f"stylekit_{name}" if package else name
    cls = name.title().replace("_", "")
    if not re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", name) or keyword.iskeyword(name):
        raise StylekitError(f"{name!r} cannot be a name. Use lower case and _, as in my_idea.")
    if name in registry.names():
        raise StylekitError(f"The {registry.kind} {name!r} exists, from {registry.source(name)}.")
    code = (STARTERS / f"{registry.kind}.py").read_text(encoding="utf-8")
    if keyword.iskeyword(cls) or re.search(rf"(import|class) .*(?<!\.)\b{cls}\b", code):
        cls += registry.kind.title()
    code = code.replace('"starter"', f'"{name}"').replace("Starter", cls)
    names = {"name": name, "module": module, "cls": cls, "plural": registry.plural}
    table = TABLES[registry.kind].format(name=name, kind=registry.kind)
    plugins_line = "" if package else f'plugins = ["{name}.py"]\n'
    base = PARENTS.get(registry.kind, "bible_kjv_asv")
    files = {
        f"{name}.toml": f'extends = "{base}"\n{plugins_line}\n{table}\n',
        f"test_{name}.py": TEST.format(**names),
    }
    if package:  # its entry point takes the decorator's place
        files[f"{module}/__init__.py"] = re.sub(r"@stylekit\.\w+\.register.*\n", "", code)
        files["pyproject.toml"] = PROJECT.format(**names)
    else:
        files[f"{name}.py"] = code

    folder = Path(name if package else "")
    for file in files:
        if (folder / file).exists():
            raise StylekitError(f"{folder / file} exists already. Choose another name.")
    existing = importlib.util.find_spec(module)
    if existing and existing.origin:
        raise StylekitError(f"Python has a module called {module!r}. Choose another name.")
    for file, content in files.items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_text(content, encoding="utf-8")
        click.echo(folder / file)
    install = f"pip install -e ./{name} && " if package else ""
    click.echo(f"Next: {install}stylekit check {folder / name}.toml", err=True)
    if base == BENCH:
        sweep = f"--vary model.adjuster={name},vector,low_rank --baseline vector"
        click.echo("Then, to train it beside the baseline and the adjuster to beat:", err=True)
        click.echo(f"stylekit run {folder / name}.toml {sweep}", err=True)
