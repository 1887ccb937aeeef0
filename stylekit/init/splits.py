"""Finding the splits that a user's table has already. The dataset itself finds those of JSON."""

import logging
from collections import Counter
from pathlib import Path

from stylekit.data.corpus import Corpus
from stylekit.errors import StylekitError
from stylekit.tables import WORKBOOKS, sheets, split_named

MOST_STRAYS = 0.02  # the share of a split column's cells that may name no split
log = logging.getLogger(__name__)


def split_sheets_of(file: Path) -> dict[str, str]:
    """Return each split's sheet, if a workbook has one named for train and one for another."""
    if file.suffix.lower() not in WORKBOOKS:
        return {}
    filled = [name for name, rows in sheets(file).items() if rows]
    found: dict[str, str] = {}
    for name in filled:
        if split := split_named(name):
            found.setdefault(split, name)
    if "train" not in found or len(found) == 1:
        return {}
    if unread := [repr(name) for name in filled if name not in found.values()]:
        log.warning(f"{file}: these sheets are not read: {', '.join(unread)}. See dataset.sheet.")
    return found


def split_column_of(corpus: Corpus) -> str | None:
    """Return the column whose cells name the rows' splits, if there is one.

    One that only partly does is refused, since to ignore it would train on the corpus's test rows.
    """
    counts: dict[str, Counter[str]] = {}
    for row in (*corpus.train, *corpus.dev, *corpus.test):
        for name, values in row.columns.items():
            counts.setdefault(name, Counter())[" ".join(values).lower()] += 1
    for name, cells in counts.items():
        named = [split for cell in cells if (split := split_named(cell))]
        is_marked = len(set(named)) > 1 or (named and len(cells) == 2)
        if not (is_marked and {"dev", "test"} & set(named)):
            continue
        strays = sum(count for cell, count in cells.items() if not split_named(cell))
        has_one_name_each = len(set(named)) == len(named)
        if "train" in named and has_one_name_each and strays <= max(1, MOST_STRAYS * cells.total()):
            return name
        listed = ", ".join(f"{cell!r:.30} ({count:,})" for cell, count in cells.most_common(8))
        raise StylekitError(
            f"The column {name!r} seems to name splits, beyond train, dev and test: {listed}. "
            "Mend it, or give --split-column with its name to skip the other rows. To draw new "
            "splits, give --no-split-column."
        )
    return None
