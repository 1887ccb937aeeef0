"""The command line: one module for each verb. Each imports what it needs only when it runs."""

import click

from stylekit.cli import (
    check,
    compare,
    correlate,
    demo,
    evaluate,
    export,
    init,
    list_plugins,
    new,
    prepare,
    rate,
    run,
    score,
    transfer,
    tune,
)
from stylekit.cli.failures import Commands


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="stylekit")
def main() -> None:
    """Train and compare text style transfer systems from TOML recipes."""


for module in (
    *(init, run, transfer, score, evaluate, compare, tune, export, demo),
    *(rate, correlate, list_plugins, new, check, prepare),
):
    main.add_command(module.command)
