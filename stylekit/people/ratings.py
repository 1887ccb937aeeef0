"""People's ratings of rewrites, from a user's table."""

import logging
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from stylekit.errors import StylekitError
from stylekit.tables import RowReader, Skipped

TEXTS, OPTIONAL = ("source", "output"), ("to", "reference")
# Columns that hold numbers and are no rating.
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
    """One rewrite. It keeps no trace of who rated it."""

    source: str
    output: str
    to: str
    references: Sequence[str] = ()
    ratings: dict[str, list[float]] = field(default_factory=dict)  # by aspect, one for each rater


def number_in(cell: str) -> float | None:
    """A spreadsheet may write 3.5 as 3,5."""
    if not re.fullmatch(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?", cell := cell.strip(), re.I):
        return None
    return number if math.isfinite(number := float(cell.replace(",", "."))) else None


def read_ratings(path: Path, encoding: str = "utf-8") -> list[Item]:
    """With a column `rater`, the rows of one rewrite are one item. Otherwise each row is."""
    reader = RowReader(TEXTS, OPTIONAL, encoding, others=True, encoding_option="--encoding")
    skipped, rows = Skipped(path), {}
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
                if (rating := number_in(cell)) is not None:
                    item.ratings.setdefault(aspect, []).append(rating)
                elif cell.casefold() not in MISSING:
                    raise skipped.error(place, f"The {aspect} {cell!r:.40} is not a number.")
        if not item.ratings:
            skipped.add(place, "with no rating")
    skipped.show()
    return [item for item in items.values() if item.ratings]


def _aspects(rows: Mapping[int, dict[str, list[str]]], skipped: Skipped) -> list[str]:
    """The columns whose cells are mostly numbers."""
    cells: dict[str, list[str]] = {}
    for row in rows.values():
        for name in row:
            if name not in (*TEXTS, *OPTIONAL) and not (
                _is_reference(name) or RATER.fullmatch(name)
            ):
                cells.setdefault(name, []).extend(
                    c for c in row[name] if c.casefold() not in MISSING
                )
    aspects = [
        name
        for name, own in cells.items()
        if 2 * sum(number_in(cell) is not None for cell in own) > len(own) and can_be_rated(name)
    ]
    if not aspects:
        raise StylekitError(
            f"{skipped.file} has no column of ratings, such as `meaning` from 1 to 5."
        )
    if unread := [name for name in cells if name not in aspects]:
        log.info("Not read as ratings: %s.", ", ".join(unread))
    return aspects


def can_be_rated(name: str) -> bool:
    """Whether a column of that name would be read as ratings."""
    words = re.sub("(?<=[a-z])(?=[A-Z])", " ", name)
    other = NO_RATING.fullmatch(words) or RATER.fullmatch(name) or _is_reference(name)
    return not other and name not in (*TEXTS, *OPTIONAL)


def _text(cell: str) -> str:
    """Without the mark by which `rate` keeps a spreadsheet from running it as a formula."""
    return re.sub("^'(?=[-=+@])", "", cell)


def _is_reference(name: str) -> bool:
    return bool(re.fullmatch(r"reference[\s_]?\d*", name, re.IGNORECASE))
