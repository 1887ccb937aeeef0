"""A result as tables and examples in the terminal."""

from rich import box
from rich.console import Console
from rich.table import Table

from stylekit.reporting.console import make_console, printable
from stylekit.reporting.progress import numbers
from stylekit.runs.result import Result

EXAMPLES = 3


def make_table(*headers: str, labels: int = 1) -> Table:
    """A table whose first `labels` columns are words, and whose others are numbers."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, header in enumerate(headers):
        justify = "left" if index < labels else "right"
        table.add_column(printable(header), justify=justify, overflow="fold")  # type: ignore[arg-type]
    return table


def show_result(result: Result) -> None:
    console = make_console()
    for direction, scores in result.scores.items():
        task = result._task(direction)
        source, target = task.direction
        console.print(f"\n{source} → {target}: {len(task.sources):,} test sentences", style="bold")
        table = make_table("system", *scores)
        for name, row in ((result.name, scores), ("copy", result.copy_scores[direction])):
            table.add_row(printable(name), *(f"{score:.2f}" for score in row.values()))
        console.print(table)
        for metric, signature in result.signatures[direction].items():
            console.print(printable(f"{metric}: {signature}"), style="dim")
        _show_examples(console, result, direction)
    training = result.training
    kept = f"Weights of step {training['best_step']} of {training['steps']}"
    dev = numbers(training["dev"], digits=2)
    console.print(f"\n{kept}: dev {dev}  {numbers(training['statistics'])}".rstrip())
    console.print(printable(f"Saved in {result.folder}"), soft_wrap=True)


def _show_examples(console: Console, result: Result, direction: str) -> None:
    """Evenly spaced ones, so that they are not chosen for being good."""
    task, outputs = result._task(direction), result.outputs(direction)
    for index in sorted({len(outputs) * i // EXAMPLES for i in range(EXAMPLES)}):
        rows = [("source", task.sources[index]), ("output", outputs[index])]
        rows += [("reference", text) for text in task.references[index][:1]]
        console.print()
        for label, text in rows:
            console.print(f"  {label:<9}  {printable(text)}", soft_wrap=True)
