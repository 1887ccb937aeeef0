"""Results as tables and examples in the terminal."""

import io
from collections.abc import Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as Grid

from stylekit.contracts.system import NoRewrite
from stylekit.evaluation.comparison import Column, Table
from stylekit.evaluation.scoring import ALL, Scored
from stylekit.reporting.console import make_console, printable
from stylekit.reporting.formats import (
    against,
    cell_lines,
    footnotes,
    heading,
    legend,
    row_name,
    winner,
)
from stylekit.reporting.progress import numbers
from stylekit.runs.result import StoredResult

EXAMPLES = 3
COLUMN_WIDTH = 21  # a test and the gap before it


def make_table(*headers: str, labels: int = 1) -> Grid:
    """Return a table whose first `labels` columns are words, and whose others are numbers."""
    table = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, header in enumerate(headers):
        justify = "left" if index < labels else "right"
        table.add_column(printable(header), justify=justify, overflow="fold")  # type: ignore[arg-type]
    return table


def show_tables(tables: Sequence[Table], examples: bool = False) -> None:
    """Print tables of scores, and with `examples` a few of the first system's rewrites."""
    _show(make_console(), tables, examples)


def tables_as_text(tables: Sequence[Table]) -> str:
    """Return the tables as `show_tables` prints them, 100 columns wide."""
    text = io.StringIO()
    _show(
        Console(
            file=text, width=100, markup=False, emoji=False, highlight=False, force_jupyter=False
        ),
        tables,
    )
    return text.getvalue().strip("\n")


def _show(console: Console, tables: Sequence[Table], examples: bool = False) -> None:
    for table in tables:
        console.print(f"\n{printable(table.title)}", style="bold")
        console.print(printable(against(table)), soft_wrap=True)
        names = min(30, max(cell_len(row_name(row)) for row in table.rows))
        across = max(1, (console.width - names) // COLUMN_WIDTH)
        for first in range(0, len(table.columns), across):
            console.print(_grid(table, table.columns[first : first + across]))
            console.print()
        if sentence := winner(table):
            console.print(printable(sentence), soft_wrap=True)
        for verdict in table.verdicts:
            console.print(printable(verdict), style="bold yellow", soft_wrap=True)
        if examples and table.direction != ALL:
            _show_examples(console, table.rows[0].runs[0])
    console.print()
    for line in dict.fromkeys(
        line for shown in tables for line in (legend(shown), *footnotes(shown))
    ):
        console.print(printable(line), style="dim", soft_wrap=True)


def show_result(result: StoredResult) -> None:
    """Print a result's tables, some of its rewrites, and how its training went."""
    show_tables(result.tables(), examples=True)
    console = make_console()
    console.print()
    training = result.training
    if "best_step" in training:
        kept = f"Weights of step {training['best_step']} of {training['planned_steps']}"
        dev = numbers(training["dev"], digits=2)
        console.print(f"{kept}: greedy dev {dev}  {numbers(training['statistics'])}".rstrip())
        if (heeds := training.get("heeds_style")) is not None:
            console.print(
                f"The output depends on the style asked for in {heeds:.0f}% of dev sentences."
            )
    elif result.statistics:
        console.print(printable(numbers(result.statistics)), soft_wrap=True)
    console.print(printable(f"Saved in {result.folder}, with report.html."), soft_wrap=True)


def _grid(table: Table, columns: Sequence[Column]) -> Grid:
    grid = make_table("system", *map(heading, columns))
    for row in table.rows:
        cells = ("\n".join(cell_lines(table, row, column)) for column in columns)
        grid.add_row(printable(row_name(row)), *cells)
    return grid


def _show_examples(console: Console, scored: Scored) -> None:
    """Evenly spaced ones, so that they are not chosen for being good."""
    task, outputs = scored.task, scored.outputs
    for index in sorted({len(outputs) * i // EXAMPLES for i in range(EXAMPLES)}):
        output = outputs[index]
        shown = ("failed", output.reason) if isinstance(output, NoRewrite) else ("output", output)
        rows = [("source", task.sources[index]), shown]
        rows += [("reference", text) for text in task.references[index][:1]]
        if index:
            console.print()
        for label, text in rows:
            console.print(f"  {label:<9}  {printable(text)}", soft_wrap=True)
