"""Options that several commands share."""

from pathlib import Path
from typing import Any

import click


def _by_name(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> Any:
    values: dict[str, list[str]] = {}
    for name, equals, value in (flag.partition("=") for flag in given):
        if not equals:
            raise click.BadParameter(f"Expected NAME=VALUE, as in strategy=optimism, not {name!r}.")
        values.setdefault(name.strip(), []).append(value)
    return values


controls = click.option(
    "--control",
    "controls",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_by_name,
    help="How to rewrite, for a run whose data has controls. May be repeated.",
)
overrides = click.option(
    "--set",
    "overrides",
    multiple=True,
    metavar="KEY=VALUE",
    help="Change a recipe key. The value is TOML, or else a string.",
)
trust_plugins = click.option(
    "--trust-plugins",
    is_flag=True,
    help="Run the plugin files that a run folder keeps, and use the addresses in it.",
)
device = click.option("--device", default="auto", help="auto, cpu, cuda or cuda:N.")
FOLDER = click.Path(file_okay=False, path_type=Path)
FILE = click.Path(dir_okay=False, path_type=Path)
