"""Options that several commands share."""

from pathlib import Path

import click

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
