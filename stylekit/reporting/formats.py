"""Tables of scores as Markdown, CSV and LaTeX. In each, a user's text stays text."""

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
    return f"{row.name} ({len(row.runs)} seeds)" if row.runs[1:] else row.name


def heading(column: Column) -> str:
    return column.label + {True: " ↑", False: " ↓", None: ""}[column.higher_is_better]


def outcome(column: Column, cell: Cell | None) -> str:
    """Whether it is better or worse than the baseline, if the test says so and the metric ranks."""
    gain = column.gain(cell.difference or 0) if cell and cell.significant else 0
    return "better" if gain > 0 else "worse" if gain < 0 else ""


def score_text(cell: Cell) -> str:
    return f"{cell.mean:.2f}" + ("" if cell.spread is None else f" ± {cell.spread:.2f}")


def cell_lines(table: Table, row: Row, column: Column) -> list[str]:
    """The score, its interval, its test against the baseline, and that against the best."""
    if (cell := row.cells.get(column)) is None:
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
    """How to read it. It is the same for tables that have different baselines."""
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
    return f"Each signed difference, and its p, is from a paired test against {table.baseline}."


def footnotes(table: Table) -> list[str]:
    return [*(f"{column.label}: {column.signature}" for column in table.columns), *table.notes]


def markdown_text(value: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&~$#@]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _one_line(value))


def markdown(tables: Sequence[Table]) -> str:
    def cell(table: Table, row: Row, column: Column) -> str:
        score, *others = (line.replace("*", r"\*") for line in cell_lines(table, row, column))
        return "<br>".join([f"**{score}**" if "best" in others else score, *others])

    text, blocks = markdown_text, []
    for table in tables:
        rows = [["system", *(text(heading(column)) for column in table.columns)]]
        rows.append([":--", *["--:"] * len(table.columns)])
        for row in table.rows:
            rows.append([text(row_name(row)), *(cell(table, row, each) for each in table.columns)])
        blocks += [f"### {text(table.title)}", "\n".join(f"| {' | '.join(row)} |" for row in rows)]
        blocks += [f"**{text(verdict)}**" for verdict in table.verdicts]
        blocks += [
            text(f"{against(table)} {legend(table)}"),
            "\n".join(f"- {text(note)}" for note in footnotes(table)),
        ]
    return "\n\n".join(blocks) + "\n"


def latex(tables: Sequence[Table]) -> str:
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
        lines += [f"% {_one_line(f'{each.label}: {each.signature}')}" for each in table.columns]
        lines += [
            rf"\caption{{{text(' '.join([caption, *table.verdicts, *table.notes]))}}}",
            r"\end{table}",
        ]
    return "\n".join(lines) + "\n"


def records(tables: Sequence[Table]) -> list[dict[str, Any]]:
    """A row for each score."""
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
    found = records(tables)
    rows = ([round(v, 4) if isinstance(v, float) else v for v in row.values()] for row in found)
    return spreadsheet([*found[:1], *rows])


def spreadsheet(rows: Iterable[Iterable[Any]]) -> str:
    def text(value: str) -> str:  # a spreadsheet would run it as a formula
        value = _one_line(value)
        return f"'{value}" if value.lstrip().startswith(tuple("=+-@")) else value

    written = io.StringIO()
    writer = csv.writer(written, lineterminator="\n")
    writer.writerows(
        [text(each) if isinstance(each, str) else each for each in row] for row in rows
    )
    # Without a byte-order mark, Excel misreads anything beyond ASCII.
    return ("" if written.getvalue().isascii() else "\ufeff") + written.getvalue()


def _one_line(text: str) -> str:
    return printable(text).replace("\n", " ").replace("\t", " ")


FORMATS = {"markdown": markdown, "csv": as_csv, "latex": latex}
