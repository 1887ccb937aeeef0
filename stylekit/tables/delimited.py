"""Reading the cells of CSV and TSV files, as people and programs really save them."""

import csv
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from stylekit.data.text import MAX_LINE
from stylekit.errors import StylekitError
from stylekit.tables.lines import filled_lines
from stylekit.tables.skipped import log

Record = tuple[int, list[str]]  # the line that a row starts on, and the row's cells
QUOTED_CELL = re.compile(r'(?<![^\t\r\n])"((?:[^"]|"")*+)"(?![^\t\r\n])')


def records(
    path: Path, text: str, delimiter: str, quoted: bool | None, start: int | None = None
) -> Iterator[Record]:
    """Yield each row of a delimited file that has any text, with the line that it starts on.

    Args:
        path: The file, which error messages name.
        text: The file's text.
        delimiter: The character between cells.
        quoted: Whether quotes wrap cells. If it is None, they do in CSV, and in TSV it is guessed.
        start: The line that the table starts on. With None, every line is read and a misplaced
            quote is no error, since a title above the table may use quotes freely.
    """
    quoted = (delimiter != "\t" or _uses_quotes(text)) if quoted is None else quoted
    taken: list[int] = []  # the numbers of the lines that make up the current row

    def lines() -> Iterator[str]:
        for number, line in filled_lines(text):
            if number >= (start or 1):
                taken.append(number)
                yield line

    reader = csv.reader(
        lines(),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=start is not None,
    )
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield taken[0], cells
            taken.clear()
    except csv.Error as error:
        problem = (
            f"A cell is over {MAX_LINE:,} characters, or a quote is not closed."
            if "field limit" in str(error)
            else "A cell that opens with a quote must close with one, and double those "
            "inside it. If quotes are just text in this file, set dataset.quoted = false."
        )
        raise StylekitError(f"{path}, line {taken[0]}: {problem}") from error


def check_widths(
    path: Path, text: str, delimiter: str, header: Record, rows: Sequence[Record]
) -> None:
    """Refuse a row whose text an unquoted delimiter has split, and warn of one that may be split.

    The surplus cell may be empty, as in `1,hi, there,Good morning,` under four headings. A row with
    a stray last comma is just as long, but only prose has a space after its commas.
    """
    lines = dict(filled_lines(text))

    def has_prose(line: int) -> bool:
        unquoted = re.sub(r'"[^"]*("|$)', "", lines[line]).rstrip()
        return delimiter != "\t" and f"{delimiter} " in unquoted

    header_line, names = header
    prose_lines = {line for line, _ in rows if has_prose(line)}
    widths = [len(cells) for _, cells in rows]
    mostly_spaced = len(prose_lines) > max(1, len(widths) / 2) and len(set(widths)) == 1
    if mostly_spaced or (header_line and has_prose(header_line)):  # a space follows every delimiter
        prose_lines = set()
    last_named = max(index for index, name in enumerate(names, 1) if name.strip())
    # Some programs end every row with a delimiter, but not the header.
    plain_widths = (
        len(cells)
        for line, cells in rows
        if line not in prose_lines and all(cells[:2]) and cells[1:]
    )
    usual_width = max(len(names), min(plain_widths, default=0))
    doubtful = []
    for line, cells in rows:
        spills = any(map(str.strip, cells[last_named:]))
        too_wide = len(cells) > usual_width
        if (len(cells) > len(names) and spills) or (too_wide and line in prose_lines):
            raise StylekitError(
                f"{path}, line {line}: The row has {len(cells)} cells, and the table {len(names)} "
                f"columns. Put a text that contains {delimiter!r} in double quotes."
            )
        if spills or line in prose_lines or too_wide:
            doubtful.append(line)
    if doubtful:
        log.warning(
            f"{path}: in {len(doubtful)} of the rows, from line {doubtful[0]}, a {delimiter!r} may "
            "have cut a text in two. If it has, put the text in double quotes."
        )


def warn_of_wrapping_quotes(path: Path, text: str) -> None:
    """Warn if a TSV file's quotes are read as text although some seem to wrap a cell.

    This is for a file whose recipe does not say what its quotes mean.
    """
    wrapped = any(re.search('""|\n', cell) for cell in QUOTED_CELL.findall(text))
    if wrapped and not _uses_quotes(text):
        log.warning(
            f"{path}: quotes are read as text, though some seem to wrap a cell. "
            "Set dataset.quoted to true or false to say which is meant."
        )


def _uses_quotes(text: str) -> bool:
    """Whether a TSV file's quotes wrap its cells, as a spreadsheet's do, or are part of the text.

    They wrap if they stand only around whole cells, and either those cells need them or the file
    quotes everything.
    """
    cells = QUOTED_CELL.findall(text)
    if '"' in QUOTED_CELL.sub("", text) or any("\t" in cell and "\n" in cell for cell in cells):
        return False
    return text.lstrip().startswith('"') or all(re.search('^$|[",;\t\r\n]', cell) for cell in cells)
