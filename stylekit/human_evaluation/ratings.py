"""Reading human ratings of rewrites from a user's table."""

import logging
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from stylekit.errors import StylekitError
from stylekit.tables import RowReader, Skipped

TEXTS = ("source", "output")  # the columns that a table must have
OPTIONAL = ("to", "reference")
# The names of columns that hold numbers but not ratings.
NO_RATING = re.compile(
    r"(.*[\s_.])?(id|index|item|row|line|no|nr|number|seed|system)|unnamed.*|#",
    re.IGNORECASE,
)
RATER = re.compile(r"(rater|annotator|worker|judge|participant)[\s_.]?(id)?", re.IGNORECASE)
SUMMARY = re.compile(r"(grand )?(total|sum|mean|average)s?:?", re.IGNORECASE)
MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Item:
    """One rewrite with its ratings. It keeps no trace of who rated it."""

    source: str  # the text that was rewritten
    output: str  # the rewrite
    to: str  # the name of the target style
    references: Sequence[str] = ()  # the source's reference rewrites, if any
    # For each aspect, such as "meaning", one rating from each rater.
    ratings: dict[str, list[float]] = field(default_factory=dict)


def number_in(cell: str) -> float | None:
    """Return the finite number in a cell, or None. A spreadsheet may write 3.5 as 3,5."""
    cell = cell.strip()
    if not re.fullmatch(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?", cell, re.I):
        return None
    number = float(cell.replace(",", "."))
    return number if math.isfinite(number) else None


def read_ratings(path: Path, encoding: str = "utf-8") -> list[Item]:
    """Read a table of rewrites, in which each column of numbers rates one aspect.

    If the table has a column `rater`, the rows of one rewrite form one item. Otherwise each row is
    an item.
    """
    reader = RowReader(TEXTS, OPTIONAL, encoding, others=True, encoding_option="--encoding")
    skipped = Skipped(path)
    rows = {}
    for place, row in reader.rows(path, skipped):
        if not any(row.get("source", ())):
            skipped.add(place, "with no source")
        elif SUMMARY.fullmatch(row["source"][0]) and not any(row.get("output", ())):
            skipped.add(place, "of totals")
        else:
            rows[place] = row
    if not rows:
        raise StylekitError(f"{path} has no row with a source.")
    items: dict[object, Item] = {}
    aspects = _aspects(rows, skipped)
    for place, row in rows.items():
        source, output, to = (
            _text(" ".join(row.get(name, ()))) for name in ("source", "output", "to")
        )
        references = [
            _text(text) for name in row if _is_reference(name) for text in row[name] if text
        ]
        key = (source, output, to) if any(map(RATER.fullmatch, row)) else place
        item = items.setdefault(key, Item(source, output, to or "output", references))
        for aspect in aspects:
            for cell in row.get(aspect, ()):
                rating = number_in(cell)
                if rating is not None:
                    item.ratings.setdefault(aspect, []).append(rating)
                elif cell.casefold() not in MISSING:
                    raise skipped.error(place, f"The {aspect} {cell!r:.40} is not a number.")
        if not item.ratings:
            skipped.add(place, "with no rating")
    skipped.show()
    return [item for item in items.values() if item.ratings]


def _aspects(rows: Mapping[int, dict[str, list[str]]], skipped: Skipped) -> list[str]:
    """Return the names of the columns of ratings: those whose cells are mostly numbers."""
    cells: dict[str, list[str]] = {}
    for row in rows.values():
        for name in row:
            if name not in (*TEXTS, *OPTIONAL) and not (
                _is_reference(name) or RATER.fullmatch(name)
            ):
                cells.setdefault(name, []).extend(
                    cell for cell in row[name] if cell.casefold() not in MISSING
                )
    aspects = [
        name
        for name, column in cells.items()
        if 2 * sum(number_in(cell) is not None for cell in column) > len(column)
        and can_be_rated(name)
    ]
    if not aspects:
        raise StylekitError(
            f"{skipped.file} has no column of ratings, such as `meaning` from 1 to 5."
        )
    unread = [name for name in cells if name not in aspects]
    if unread:
        log.info("Not read as ratings: %s.", ", ".join(unread))
    return aspects


def can_be_rated(name: str) -> bool:
    """Return whether a column with this name would be read as ratings."""
    words = re.sub("(?<=[a-z])(?=[A-Z])", " ", name)
    other = NO_RATING.fullmatch(words) or RATER.fullmatch(name) or _is_reference(name)
    return not other and name not in (*TEXTS, *OPTIONAL)


def _text(cell: str) -> str:
    """Remove the apostrophe with which `rate` stops a spreadsheet running a cell as a formula."""
    return re.sub("^'(?=[-=+@])", "", cell)


def _is_reference(name: str) -> bool:
    return bool(re.fullmatch(r"reference[\s_]?\d*", name, re.IGNORECASE))
