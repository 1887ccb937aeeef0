"""Reading human ratings of rewrites from a user's table."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from stylekit.errors import StylekitError
from stylekit.human_evaluation.columns import (
    MISSING,
    Columns,
    Row,
    cells_of,
    columns_of,
    headings_to_find,
    number_in,
)
from stylekit.tables import RowReader, Skipped

SUMMARY = re.compile(r"(grand )?(total|sum|mean|average)s?:?", re.IGNORECASE)
NOT_ACCEPTED = {"rejected", "returned", "timed-out"}  # as Mechanical Turk and Prolific say


@dataclass(frozen=True)
class Item:
    """One rewrite with its ratings. It keeps no trace of who rated it."""

    source: str  # the text that was rewritten
    output: str  # the rewrite
    to: str  # the name of the target style
    references: Sequence[str] = ()  # the source's reference rewrites, if any
    # For each aspect, such as "meaning", one rating from each rater.
    ratings: dict[str, list[float]] = field(default_factory=dict)


def read_ratings(
    path: Path, encoding: str = "utf-8", named: Sequence[tuple[str, str]] = ()
) -> list[Item]:
    """Read a table of rated rewrites, leaving out any work that was rejected.

    If the table has a column of raters, the rows of one rewrite form one item. Otherwise each row
    is an item.

    Args:
        path: The table, in any format that `RowReader` reads.
        encoding: The text encoding of a text file.
        named: Pairs of a name and a heading, as `--column NAME=HEADING` gives them.
    """
    required, optional = headings_to_find(named)
    reader = RowReader(required, optional, encoding, others=True, encoding_option="--encoding")
    skipped = Skipped(path)
    rows = dict(reader.rows(path, skipped))
    if not rows:
        raise StylekitError(f"{path} has no row with a source.")
    columns = columns_of(path, list(rows.values()), named)
    items: dict[object, Item] = {}
    for place, row in rows.items():
        source = _text(row, columns.source)
        output = _text(row, columns.output)
        to = _text(row, columns.to) or "output"
        if not source:
            skipped.add(place, "with no source")
        elif SUMMARY.fullmatch(source) and not output:
            skipped.add(place, "of totals")
        elif _text(row, columns.status).casefold() in NOT_ACCEPTED:
            skipped.add(place, "of rejected work")
        else:
            references = [_unescaped(text) for text in cells_of(row, columns.references) if text]
            shown = "\n".join([source, output, to, _text(row, columns.controls)])
            key = unicodedata.normalize("NFKC", shown) if columns.rater else place
            item = items.setdefault(key, Item(source, output, to, references))
            _add_ratings(item, row, columns, place, skipped)
    skipped.show()
    rated = [item for item in items.values() if item.ratings]
    if not rated:
        raise StylekitError(f"{path} has no row with a source and a rating that can be used.")
    return rated


def _add_ratings(item: Item, row: Row, columns: Columns, place: int, skipped: Skipped) -> None:
    """Add the ratings in one row to its item. `place` is the row's, for messages."""
    for aspect, headings in columns.aspects.items():
        for cell in cells_of(row, headings):
            rating = number_in(cell)
            if rating is not None:
                item.ratings.setdefault(aspect, []).append(rating)
            elif cell.casefold() not in MISSING:
                raise skipped.error(place, f"The {aspect} {cell!r:.40} is not a number.")
    if not item.ratings:
        skipped.add(place, "with no rating")


def _text(row: Row, headings: Sequence[str]) -> str:
    return _unescaped(" ".join(cells_of(row, headings)))


def _unescaped(cell: str) -> str:
    """Remove the apostrophe with which `rate` stops a spreadsheet running a cell as a formula."""
    return re.sub("^'(?=[-=+@])", "", cell)
