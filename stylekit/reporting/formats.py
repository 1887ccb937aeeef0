"""Tables of scores as Markdown, CSV and LaTeX, with users' text escaped for each format."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any

from stylekit.evaluation.comparison import Cell, Column, Row, Table
from stylekit.evaluation.significance import LEVEL
from stylekit.reporting.console import printable

LATEX = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\textquotedbl{}"},
    # After the \\ that ends a row, these two would be read as its arguments.
    **{"[": "{[}", "*": "{*}"},
    **{"→": r"$\to$", "±": r"$\pm$", "↑": r"$\uparrow$", "↓": r"$\downarrow$", "†": r"$\dagger$"},
}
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


def score_text(cell: Cell) -> str:
    """Format a score, with its standard deviation over seeds if it has one."""
    return f"{cell.mean:.2f}" + ("" if cell.spread is None else f" ± {cell.spread:.2f}")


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
        lines.append("best")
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
            "The best is among the systems, without copying. Tests against it are corrected for "
            "their number."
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
    return re.sub(r"[\\`*\[\]<>|&~$#@]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _one_line(value))


def markdown(tables: Sequence[Table]) -> str:
    """Format tables as Markdown, each with its title, verdicts, legend and footnotes."""

    def cell(table: Table, row: Row, column: Column) -> str:
        score, *others = (line.replace("*", r"\*") for line in cell_lines(table, row, column))
        return "<br>".join([f"**{score}**" if "best" in others else score, *others])

    text = markdown_text
    blocks = []
    for table in tables:
        rows = [["system", *(text(heading(column)) for column in table.columns)]]
        rows.append([":--", *["--:"] * len(table.columns)])
        for row in table.rows:
            cells = (cell(table, row, column) for column in table.columns)
            rows.append([text(row_name(row)), *cells])
        blocks += [f"### {text(table.title)}", "\n".join(f"| {' | '.join(row)} |" for row in rows)]
        blocks += [f"**{text(verdict)}**" for verdict in table.verdicts]
        blocks += [
            text(f"{against(table)} {legend(table)}"),
            "\n".join(f"- {text(note)}" for note in footnotes(table)),
        ]
    return "\n\n".join(blocks) + "\n"


def latex(tables: Sequence[Table]) -> str:
    """Format tables as LaTeX `table` environments, which need the booktabs package."""

    def text(value: str) -> str:
        return re.sub("-(?=-)", "-{}", _one_line(value).translate(str.maketrans(LATEX)))

    def number(column: Column, cell: Cell | None) -> str:
        if cell is None:
            return "n/a"
        score = score_text(cell).replace("±", r"\pm")
        score = rf"\mathbf{{{score}}}" if cell.best else score
        mark = {"better": "^{*}", "worse": r"^{\dagger}", "": ""}[outcome(column, cell)]
        return r"${}{}$ {{\scriptsize $[{:.2f}, {:.2f}]$}}".format(score, mark, *cell.interval)

    lines = [r"% Needs \usepackage{booktabs}."]
    for table in tables:
        caption = (
            f"{table.title}. Brackets hold 95% bootstrap intervals. * is better than "
            f"{table.baseline} and † worse, by a paired test (p < {LEVEL})."
        )
        if any(cell.best for row in table.rows for cell in row.cells.values()):
            caption += " The best system is in bold."
        lines += [
            r"\begin{table}",
            r"\centering",
            rf"\begin{{tabular}}{{l{'r' * len(table.columns)}}}",
        ]
        header = " & ".join(["system", *(text(heading(column)) for column in table.columns)])
        lines += [r"\toprule", rf"{header} \\", r"\midrule"]
        for row in table.rows:
            cells = (number(column, row.cells.get(column)) for column in table.columns)
            lines.append(" & ".join([text(row_name(row)), *cells]) + r" \\")
        lines += [r"\bottomrule", r"\end{tabular}"]
        lines += [
            f"% {_one_line(f'{column.label}: {column.signature}')}" for column in table.columns
        ]
        lines += [
            rf"\caption{{{text(' '.join([caption, *table.verdicts, *table.notes]))}}}",
            r"\end{table}",
        ]
    return "\n".join(lines) + "\n"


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
        value = _one_line(value)
        return f"'{value}" if value.lstrip().startswith(tuple("=+-@")) else value

    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerows(
        [escape(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    # Without a byte-order mark, Excel misreads anything beyond ASCII.
    return ("" if buffer.getvalue().isascii() else "\ufeff") + buffer.getvalue()


def _one_line(text: str) -> str:
    return printable(text).replace("\n", " ").replace("\t", " ")


FORMATS = {"markdown": markdown, "csv": as_csv, "latex": latex}
