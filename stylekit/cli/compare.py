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
def command(
    results: tuple[Path, ...], baseline: Path | None, form: str, html: Path | None, by: str | None
) -> None:
    """Compare systems, with intervals and paired tests. Seeds of one recipe are one system.

    RESULT is a folder written by run, score or evaluate, or a folder of such folders.
    """
    from stylekit.evaluation.comparison import compare
    from stylekit.experiments.breakdown import broken_down
    from stylekit.experiments.grouping import find_results, read_systems
    from stylekit.reporting.formats import FORMATS
    from stylekit.reporting.page import write_comparison
    from stylekit.reporting.terminal import show_tables

    systems, against = read_systems(results, baseline)
    tables = compare(systems, against)
    if by:
        tables = broken_down(systems, against, [r for p in results for r in find_results(p)], by)
    if form == "terminal":
        show_tables(tables)
    else:
        sys.stdout.buffer.write(FORMATS[form](tables).encode())
    if html:
        write_comparison(tables, html)
