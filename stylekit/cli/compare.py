"""The command `stylekit compare`, which sets results side by side."""

import sys
from pathlib import Path

import click

from stylekit.cli import options


@click.command("compare")
@click.argument(
    "results", metavar="RESULT...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@click.option(
    "--baseline", type=click.Path(path_type=Path), metavar="RESULT", help="[default: copying]"
)
@click.option(
    "--format",
    "form",
    type=click.Choice(["terminal", "markdown", "csv", "latex"]),
    default="terminal",
)
@click.option("--html", type=options.FILE, help="Also write a page with the systems side by side.")
@click.option("--by", metavar="COLUMN", help="A table for each value of this column of the data.")
@click.option(
    "--metric",
    "metrics",
    multiple=True,
    metavar="NAME[=HEADING]",
    help="Only these columns, in this order.",
)
@click.option(
    "--direction", metavar="A-B", help="Only this table. `all` is every direction together."
)
@click.option(
    "--name", "names", multiple=True, metavar="OLD=NEW", help="Rename a row, by its name or folder."
)
def command(
    results: tuple[Path, ...],
    baseline: Path | None,
    form: str,
    html: Path | None,
    by: str | None,
    metrics: tuple[str, ...],
    direction: str | None,
    names: tuple[str, ...],
) -> None:
    """Compare systems, with intervals and paired tests. Seeds of one recipe are one system.

    RESULT is a folder written by run, score or evaluate, or a folder of such folders.
    """
    from stylekit.experiments.comparing import compared
    from stylekit.reporting.formats import FORMATS
    from stylekit.reporting.page import write_comparison
    from stylekit.reporting.terminal import show_tables

    # At the last =, since the name of a varied run has one.
    renamed = {old: new for old, _, new in (flag.rpartition("=") for flag in names)}
    if not all([*renamed, *renamed.values()]):
        raise click.UsageError("--name takes OLD=NEW, as in bible_kjv_asv=Ours.")
    tables = compared(results, baseline, renamed, metrics, direction, by)
    if html:
        write_comparison(tables, html)
    if form == "terminal":
        show_tables(tables)
    else:
        sys.stdout.buffer.write(FORMATS[form](tables).encode())
