"""The command `stylekit compare`, which sets results side by side."""

import sys
from pathlib import Path
from typing import Any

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
    "--direction",
    "directions",
    multiple=True,
    metavar="A-B",
    help="Only these tables. `all` is every direction together.",
)
@click.option(
    "--name", "names", multiple=True, metavar="OLD=NEW", help="Rename a row, by its name or folder."
)
@click.option("--digits", type=int, help="LaTeX: digits after the point.  [default: 2]")
@click.option("--intervals/--no-intervals", default=None, help="LaTeX: show the intervals.")
@click.option("--caption", help="LaTeX: your own caption, which is not escaped.")
@click.option("--label", help="LaTeX: the table's label.")
@click.option("--span", is_flag=True, default=None, help="LaTeX: all test sets in one table.")
@click.option(
    "--group", "groups", multiple=True, metavar="HEADING", help="LaTeX: each test set's, in order."
)
def command(
    results: tuple[Path, ...],
    baseline: Path | None,
    form: str,
    html: Path | None,
    by: str | None,
    metrics: tuple[str, ...],
    directions: tuple[str, ...],
    names: tuple[str, ...],
    **layout: Any,
) -> None:
    """Compare systems, with intervals and paired tests. Seeds of one recipe are one system.

    RESULT is a folder written by run, score or evaluate, or a folder of such folders.
    """
    from stylekit.api.results import Comparison
    from stylekit.experiments.comparing import compared
    from stylekit.reporting.terminal import show_tables

    layout = {name: value for name, value in layout.items() if value not in (None, ())}
    if layout and form != "latex":
        raise click.UsageError(f"The table's {min(layout)} can be set only with --format latex.")
    # At the last =, since the name of a varied run has one.
    renamed = {old: new for old, _, new in (flag.rpartition("=") for flag in names)}
    if not all([*renamed, *renamed.values()]):
        raise click.UsageError("--name takes OLD=NEW, as in bible_kjv_asv=Ours.")
    tables = compared(results, baseline, renamed, metrics, directions, by)
    comparison = Comparison(tables)
    if html:
        comparison.save_page(html)
    if form == "terminal":
        show_tables(tables)
    else:
        text = comparison.latex(**layout) if layout else comparison.text(form)
        sys.stdout.buffer.write(text.encode())
