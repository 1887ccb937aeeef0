"""Tables of scores in words, and as Markdown and CSV, with users' text escaped for each."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any

from stylekit.evaluation.comparison import COPY, Cell, Column, Row, Table
from stylekit.evaluation.significance import LEVEL
from stylekit.reporting.console import printable

MARKS = {"better": "*", "worse": "†", "": ""}


def row_name(row: Row) -> str:
    """Return a system's name, with its number of seeds if it has several."""
    return f"{row.name} ({len(row.runs)} seeds)" if row.runs[1:] else row.name


def heading(column: Column) -> str:
    """Return a metric's label, with an arrow that points in its better direction."""
    return column.label + {True: " ↑", False: " ↓", None: ""}[column.higher_is_better]


def outcome(column: Column, cell: Cell | None) -> str:
    """Return "better" or "worse" if a score differs significantly from the baseline's, or "".

    A metric with no better direction always gives "".
    """
    gain = column.gain(cell.difference or 0) if cell and cell.significant else 0
    return "better" if gain > 0 else "worse" if gain < 0 else ""


def score_text(cell: Cell, digits: int = 2) -> str:
    """Format a score, with its standard deviation over seeds if it has one."""
    spread = "" if cell.spread is None else f" ± {cell.spread:.{digits}f}"
    return f"{cell.mean:.{digits}f}{spread}"


def winner(table: Table) -> str:
    """Say which system is best on the headline metric, and how sure that is. One alone gives ""."""
    ranked = [
        column
        for column in table.columns
        if any(column in row.cells and row.cells[column].best for row in table.rows)
    ]
    if not ranked:
        return ""
    headline = table.verdict.remark.metric if table.verdict.remark else ""
    column = next((column for column in ranked if column.metric == headline), ranked[0])
    # Two rows may have one name, if two of a run's directions have the very same sentences.
    cells = [(row.name, row.cells[column]) for row in table.rows if column in row.cells]
    best = [name for name, cell in cells if cell.best]
    mean = next(cell.mean for _, cell in cells if cell.best)
    score = f"the best {column.label} ({mean:.2f})"
    if column.gain(mean - dict(cells)[COPY].mean) < 0:
        return f"No system beats copying on {column.label}. The best is {' or '.join(best)}."
    if best[1:]:
        return f"{' and '.join(best)} tie exactly for {score}."
    close = [name for name, cell in cells if cell.p_best and cell.p_best >= LEVEL]
    if close:
        return f"{best[0]} has {score}, but its lead is not significant over {' or '.join(close)}."
    return f"{best[0]} has {score}, and is significantly ahead of every other system."


def cell_lines(table: Table, row: Row, column: Column) -> list[str]:
    """Return a cell's lines: the score, its interval, and its tests against baseline and best."""
    cell = row.cells.get(column)
    if cell is None:
        return ["n/a"]
    lines = [score_text(cell), "[{:.2f}, {:.2f}]".format(*cell.interval)]
    if cell.p is not None:
        lines.append(f"{cell.difference:+.2f}, p = {cell.p:.3f}{MARKS[outcome(column, cell)]}")
    elif row.name == table.baseline:
        lines.append("baseline")
    if cell.best:
        lines.append("tied for best" if cell.tied else "clearly best" if cell.leads else "best")
    elif cell.p_best is not None:
        lines.append(f"vs best, p = {cell.p_best:.3f}")
    return lines


def legend(table: Table) -> str:
    """Explain how to read a table. It does not name the baseline, so tables can share it."""
    parts = [
        "↑ higher is better, ↓ lower. Brackets hold 95% bootstrap intervals.",
        f"* is better than the baseline and † worse, by a paired test at p < {LEVEL}.",
    ]
    if any(cell.best for row in table.rows for cell in row.cells.values()):
        parts.append(
            "The best is among the systems, without copying. It is clearly best if it is "
            "significantly ahead of each, by tests that are corrected for their number."
        )
    if any(row.runs[1:] for row in table.rows):
        parts.append("Scores are the mean ± the standard deviation over seeds.")
    return " ".join(parts)


def against(table: Table) -> str:
    """Return the sentence that names a table's baseline."""
    return f"Each signed difference, and its p, is from a paired test against {table.baseline}."


def footnotes(table: Table) -> list[str]:
    """Return each metric's signature, and then the table's notes."""
    return [*(f"{column.label}: {column.signature}" for column in table.columns), *table.notes]


def markdown_text(value: str) -> str:
    """Escape text so that Markdown shows it literally, on one line."""
    return re.sub(r"[\\`*\[\]<>|&~$#@]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", one_line(value))


def markdown(tables: Sequence[Table]) -> str:
    """Format tables as Markdown, each with its title, verdicts, legend and footnotes."""

    def cell(table: Table, row: Row, column: Column) -> str:
        score, *others = (line.replace("*", r"\*") for line in cell_lines(table, row, column))
        is_best = column in row.cells and row.cells[column].best
        return "<br>".join([f"**{score}**" if is_best else score, *others])

    text = markdown_text
    blocks = []
    for table in tables:
        rows = [["system", *(text(heading(column)) for column in table.columns)]]
        rows.append([":--", *["--:"] * len(table.columns)])
        for row in table.rows:
            cells = (cell(table, row, column) for column in table.columns)
            rows.append([text(row_name(row)), *cells])
        blocks += [f"### {text(table.title)}", "\n".join(f"| {' | '.join(row)} |" for row in rows)]
        blocks += filter(None, [text(winner(table))])
        blocks += [f"**{text(verdict)}**" for verdict in table.verdicts]
        blocks += [
            text(f"{against(table)} {legend(table)}"),
            "\n".join(f"- {text(note)}" for note in footnotes(table)),
        ]
    return "\n\n".join(blocks) + "\n"


def records(tables: Sequence[Table]) -> list[dict[str, Any]]:
    """Return a flat dict for each score in the tables, with its interval and tests."""
    return [
        {
            "direction": table.direction,
            "split": table.split,
            "test_set": f"sha256:{table.task.identity()[:8]}",
            "system": row.name,
            "seeds": len(row.runs),
            "metric": column.metric,
            "score": cell.mean,
            "spread": cell.spread,
            "low": cell.interval[0],
            "high": cell.interval[1],
            "baseline": table.baseline,
            "p": cell.p,
            "signature": column.signature,
            "notes": " ".join([*table.verdicts, *table.notes]),
            "subset": table.subset,
            "difference": cell.difference,
            "best": cell.best,
            "p_best": cell.p_best,
        }
        for table in tables
        for row in table.rows
        for column in table.columns
        if (cell := row.cells.get(column))
    ]


def as_csv(tables: Sequence[Table]) -> str:
    """Format tables as CSV, with a row for each score."""
    scores = records(tables)
    header = [list(record) for record in scores[:1]]
    rows = (
        [round(value, 4) if isinstance(value, float) else value for value in record.values()]
        for record in scores
    )
    return spreadsheet([*header, *rows])


def spreadsheet(rows: Iterable[Iterable[Any]]) -> str:
    """Format rows as CSV that a spreadsheet opens safely, with no text read as a formula."""

    def escape(value: str) -> str:
        value = one_line(value)
        return f"'{value}" if value.lstrip().startswith(tuple("=+-@")) else value

    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerows(
        [escape(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    # Without a byte-order mark, Excel misreads anything beyond ASCII.
    return ("" if buffer.getvalue().isascii() else "\ufeff") + buffer.getvalue()


def one_line(text: str) -> str:
    """Return a text with no line break, tab or control character."""
    return printable(text).replace("\n", " ").replace("\t", " ")
