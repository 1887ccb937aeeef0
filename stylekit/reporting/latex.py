"""Tables of scores for a paper, in LaTeX."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from stylekit.errors import StylekitError
from stylekit.evaluation.comparison import COPY, Column, Row, Table
from stylekit.evaluation.significance import LEVEL
from stylekit.reporting.formats import heading, one_line, outcome, score_text

ESCAPES = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"},
    # After the \\ that ends a row, these two would be read as its arguments.
    **{"[": "{[}", "*": "{*}"},
    **{"→": r"$\to$", "±": r"$\pm$", "↑": r"$\uparrow$", "↓": r"$\downarrow$", "†": r"$\dagger$"},
}
# A paper's systems are often named by their settings, as in "λ ≥ 2".
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau"
_MATHS = zip("αβγδεζηθικλμνξπρστ≥≤×", [*_GREEK.split(), "geq", "leq", "times"], strict=True)
ESCAPES |= {character: f"$\\{name}$" for character, name in _MATHS}
MARKS = {"better": "^{*}", "worse": r"^{\dagger}", "": ""}
# It opens a box that shrinks only if it is too wide, as a table of several test sets often is.
FIT_TO_PAGE = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
MOST_DIGITS = 6


@dataclass(frozen=True)
class Layout:
    """The user's choices for a paper's table."""

    digits: int = 2  # after the point
    intervals: bool = True  # whether each score has its interval
    caption: str | None = None  # LaTeX, in place of the caption that explains the table
    label: str | None = None  # for \ref. Several tables get it with -1, -2 and so on
    span: bool = False  # whether the test sets share one table, with a group of columns for each
    groups: Sequence[str] = ()  # those groups' headings, in place of the directions

    def __post_init__(self) -> None:
        if not isinstance(self.digits, int) or self.digits not in range(MOST_DIGITS + 1):
            raise StylekitError(f"digits must be from 0 to {MOST_DIGITS}, not {self.digits!r}.")
        if self.label and not re.fullmatch(r"[\w:./+-]+", self.label):
            raise StylekitError(f"The label {self.label!r} must be one word, such as tab:main.")


def latex(tables: Sequence[Table], layout: Layout) -> str:
    """Format tables as LaTeX `table` environments, which need the booktabs package."""
    if layout.span or layout.groups:
        floats = [_float(tables, _group_headings(tables, layout.groups), layout, layout.label)]
    else:
        labels = [f"{layout.label}-{n}" if tables[1:] else layout.label for n in _numbers(tables)]
        floats = [
            _float([table], [], layout, layout.label and label)
            for table, label in zip(tables, labels, strict=True)
        ]
    text = "\n".join(floats)
    fonts = "" if text.isascii() else ", and fonts for its letters beyond ASCII"
    packages = "booktabs,graphicx" if FIT_TO_PAGE in text else "booktabs"
    return f"% Needs \\usepackage{{{packages}}}{fonts}.\n{text}\n"


def _float(
    tables: Sequence[Table], groups: Sequence[str], layout: Layout, label: str | None
) -> str:
    """Return one `table`, with a group of columns for each test set."""
    columns = [(table, column) for table in tables for column in table.columns]
    rows = [{row.name: row for row in table.rows} for table, _ in columns]
    names = sorted({name: None for own in rows for name in own}, key=lambda name: name == COPY)
    spans = len(tables) > 1
    kind = "table*" if spans else "table"  # which takes both columns of a page
    lines = [rf"\begin{{{kind}}}", r"\centering", *([FIT_TO_PAGE] if spans else [])]
    lines.append(rf"\begin{{tabular}}{{l{'r' * len(columns)}}}")
    lines += [r"\toprule", *(_group_lines(tables, groups) if groups else [])]
    lines += [_line(["system", *(_text(heading(column)) for _, column in columns)]), r"\midrule"]
    for name in names:
        own = [by_name.get(name) for by_name in rows]
        cells = [_score(row, column, layout) for row, (_, column) in zip(own, columns, strict=True)]
        lines.append(_line([_text(name + _seeds_of(own)), *cells]))
    lines += [r"\bottomrule", r"\end{tabular}" + ("}" if spans else "")]
    signatures = (f"% {one_line(f'{column.label}: {column.signature}')}" for _, column in columns)
    lines += dict.fromkeys(signatures)
    explanation = _explanation(tables, groups, layout)
    caption = _text(explanation)
    if layout.caption is not None:
        lines.append(f"% {one_line(explanation)}")  # its author must still see the warnings
        caption = re.sub(r"(?<!\\)%", r"\\%", layout.caption)  # a comment would swallow the brace
    lines.append(rf"\caption{{{caption}}}")
    lines += [rf"\label{{{label}}}"] if label else []
    return "\n".join([*lines, rf"\end{{{kind}}}"])


def _group_headings(tables: Sequence[Table], given: Sequence[str]) -> Sequence[str]:
    """Return a heading for each test set: the user's, or else one that tells it from the others."""
    if given and len(given) != len(tables):
        titles = "; ".join(f"{table.title}, from {table.task.sources[0]!r:.50}" for table in tables)
        raise StylekitError(f"Give a group's heading for each of these, in order: {titles}.")
    names = [table.name for table in tables]
    numbered = zip(names, _numbers(tables), strict=True)
    return given or [name if names.count(name) == 1 else f"{name} ({n})" for name, n in numbered]


def _group_lines(tables: Sequence[Table], groups: Sequence[str]) -> list[str]:
    """Return the row of the groups' headings, and the rules under them."""
    cells = [""]
    rules = []
    last = 1
    for table, group in zip(tables, groups, strict=True):
        if width := len(table.columns):
            cells.append(rf"\multicolumn{{{width}}}{{c}}{{{_text(group)}}}")
            rules.append(rf"\cmidrule(lr){{{last + 1}-{last + width}}}")
            last += width
    return [_line(cells), " ".join(rules)]


def _seeds_of(rows: Sequence[Row | None]) -> str:
    """Say how many seeds a system has in its test sets, if it has several in any."""
    counts = sorted({len(row.runs) for row in rows if row})
    return f" ({' or '.join(map(str, counts))} seeds)" if max(counts, default=0) > 1 else ""


def _score(row: Row | None, column: Column, layout: Layout) -> str:
    cell = row.cells.get(column) if row else None
    if cell is None:
        return "n/a"
    score = score_text(cell, layout.digits).replace("±", r"\pm")
    score = rf"\mathbf{{{score}}}" if cell.best else score
    score = f"${score}{MARKS[outcome(column, cell)]}$"
    low, high = (f"{end:.{layout.digits}f}" for end in cell.interval)
    return rf"{score} {{\scriptsize $[{low}, {high}]$}}" if layout.intervals else score


def _explanation(tables: Sequence[Table], groups: Sequence[str], layout: Layout) -> str:
    """Say what the test sets are, how to read the marks, and what a reader must not miss."""
    cells = [cell for table in tables for row in table.rows for cell in row.cells.values()]
    named = list(zip(groups or [tables[0].name], tables, strict=True))
    sizes = [
        f"{name}: {len(table.task.sources):,} {table.split} sentences" for name, table in named
    ]
    sentences = ["; ".join(sizes) + "."]
    if layout.intervals:
        sentences.append("Brackets hold 95% bootstrap intervals.")
    if any(cell.spread is not None for cell in cells):
        sentences.append("Scores are the mean ± the standard deviation over seeds.")
    baseline = tables[0].baseline
    if any(table.baseline != baseline for table in tables):
        each = ", ".join(f"{table.baseline} for {name}" for name, table in named)
        baseline = f"the baseline ({each})"
    sentences.append(f"* is better than {baseline} and † worse, by a paired test (p < {LEVEL}).")
    if any(cell.best for cell in cells):
        sentences.append("The best system is in bold.")
    if any(cell.tied for cell in cells):
        sentences.append("Several in bold in one column tie exactly.")
    for name, table in named:
        warnings = [remark.worded(table.headings) for remark in table.warnings]
        sentences += [f"{name}: {warning}" if groups else warning for warning in warnings]
    sentences += dict.fromkeys(note for table in tables for note in table.notes)
    return " ".join(sentences)


def _numbers(tables: Sequence[Table]) -> range:
    return range(1, len(tables) + 1)


def _line(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _text(value: str) -> str:
    """Escape text so that LaTeX prints it as it is."""
    return re.sub("-(?=-)", "-{}", one_line(value).translate(str.maketrans(ESCAPES)))
