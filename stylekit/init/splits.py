"""Finding the splits that a user's table has already. The dataset itself finds those of JSON."""

from collections import Counter
from pathlib import Path

from stylekit.data.corpus import Corpus
from stylekit.tables import WORKBOOKS, sheets, split_named

MOST_STRAYS = 0.1  # the share of a split column's cells that may name no split


def split_sheets_of(file: Path) -> dict[str, str]:
    """Return each split's sheet, if a workbook has one named for train and one for another."""
    if file.suffix.lower() not in WORKBOOKS:
        return {}
    filled = [name for name, rows in sheets(file).items() if rows]
    found = {split: name for name in filled if (split := split_named(name))}
    return found if "train" in found and len(found) > 1 else {}


def split_column_of(corpus: Corpus) -> str | None:
    """Return a column whose cells name the training split and another, if the rows have one."""
    counts: dict[str, Counter[str | None]] = {}
    for row in (*corpus.train, *corpus.dev, *corpus.test):
        for name, values in row.columns.items():
            counts.setdefault(name, Counter())[split_named(" ".join(values))] += 1
    for name, splits in counts.items():
        has_splits = splits["train"] and (splits["dev"] or splits["test"])
        if has_splits and splits[None] <= MOST_STRAYS * splits.total():
            return name
    return None
