"""Tables of scores as Markdown, CSV and LaTeX. In each, a user's text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any

from stylekit.evaluation.comparison import Cell, Row, Table
from stylekit.evaluation.significance import LEVEL
from stylekit.reporting.console import printable

LATEX = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\textquotedbl{}"},
    # After the \\ that ends a row, these two would be read as its arguments.
    **{"[": "{[}", "*": "{*}"},
    **{"→": r"$\to$", "±": r"$\pm$"},
}


def row_name(row: Row) -> str:
    return f"{row.name} ({len(row.runs)} seeds)" if row.runs[1:] else row.name


def cell_lines(cell: Cell | None) -> list[str]:
    """The score, its interval and its test."""
    if cell is None:
        return ["n/a"]
    spread = "" if cell.spread is None else f" ± {cell.spread:.2f}"
    lines = [f"{cell.mean:.2f}{spread}", "[{:.2f}, {:.2f}]".format(*cell.interval)]
    return (
        lines
        if cell.p is None
        else [*lines, f"p = {cell.p:.3f}" + ("*" if cell.significant else "")]
    )


def legend(table: Table) -> str:
    seeds = " Scores are the mean ± the standard deviation over seeds."
    return (
        f"Brackets hold 95% bootstrap intervals. p is from a paired test against {table.baseline}, "
        f"and * marks p < {LEVEL}." + (seeds if any(row.runs[1:] for row in table.rows) else "")
    )


def footnotes(table: Table) -> list[str]:
    return [*(f"{column.label}: {column.signature}" for column in table.columns), *table.notes]


def markdown_text(value: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&~$#@]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _one_line(value))


def markdown(tables: Sequence[Table]) -> str:
    text, blocks = markdown_text, []
    for table in tables:
        rows = [["system", *(text(column.label) for column in table.columns)]]
        rows.append([":--", *["--:"] * len(table.columns)])
        for row in table.rows:
            cells = (" ".join(cell_lines(row.cells.get(column))) for column in table.columns)
            rows.append([text(row_name(row)), *(cell.replace("*", r"\*") for cell in cells)])
        blocks += [f"### {text(table.title)}", "\n".join(f"| {' | '.join(row)} |" for row in rows)]
        blocks += [f"**{text(verdict)}**" for verdict in table.verdicts]
        blocks += [text(legend(table)), "\n".join(f"- {text(note)}" for note in footnotes(table))]
    return "\n\n".join(blocks) + "\n"


def latex(tables: Sequence[Table]) -> str:
    def text(value: str) -> str:
        return re.sub("-(?=-)", "-{}", _one_line(value).translate(str.maketrans(LATEX)))

    def number(cell: Cell | None) -> str:
        if cell is None:
            return "n/a"
        score, interval = cell_lines(cell)[:2]
        score = score.replace("±", r"\pm") + ("^{*}" if cell.significant else "")
        return rf"${score}$ {{\scriptsize ${interval}$}}"

    lines = [r"% Needs \usepackage{booktabs}."]
    for table in tables:
        caption = (
            f"{table.title}. Brackets hold 95% bootstrap intervals. * marks a difference from "
            f"{table.baseline} in a paired test (p < {LEVEL})."
        )
        lines += [
            r"\begin{table}",
            r"\centering",
            rf"\begin{{tabular}}{{l{'r' * len(table.columns)}}}",
        ]
        header = " & ".join(["system", *(text(column.label) for column in table.columns)])
        lines += [r"\toprule", rf"{header} \\", r"\midrule"]
        for row in table.rows:
            cells = (number(row.cells.get(column)) for column in table.columns)
            lines.append(" & ".join([text(row_name(row)), *cells]) + r" \\")
        lines += [r"\bottomrule", r"\end{tabular}"]
        lines += [f"% {_one_line(f'{each.label}: {each.signature}')}" for each in table.columns]
        lines += [
            rf"\caption{{{text(' '.join([caption, *table.verdicts, *table.notes]))}}}",
            r"\end{table}",
        ]
    return "\n".join(lines) + "\n"


def as_csv(tables: Sequence[Table]) -> str:
    """A row for each score."""
    header = "direction,split,test_set,system,seeds,metric,score,spread,low,high,baseline,p"
    rows: list[list[Any]] = [[*header.split(","), "signature", "notes", "subset"]]
    for table in tables:
        test_set = f"sha256:{table.task.identity()[:8]}"
        notes = " ".join([*table.verdicts, *table.notes])
        for row in table.rows:
            for column, cell in row.cells.items():
                which = table.direction, table.split, test_set, row.name, len(row.runs)
                *scores, p = (
                    each and round(each, 4)
                    for each in (cell.mean, cell.spread, *cell.interval, cell.p)
                )
                rows.append(
                    [
                        *which,
                        column.metric,
                        *scores,
                        table.baseline,
                        p,
                        column.signature,
                        notes,
                        table.subset,
                    ]
                )
    return spreadsheet(rows)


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
