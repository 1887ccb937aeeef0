"""A table that holds its own splits: under keys of JSON, on sheets, or by a column."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import stylekit
from stylekit.tables import WORKBOOKS, RowReader, Skipped, sheets, split_named

Split = Literal["train", "dev", "test"]
Row = tuple[int, dict[str, list[str]]]  # its place, and the texts under each column's name


@dataclass(frozen=True)
class OwnSplits:
    """Reads one split at a time from a dataset's first file, and any other file whole."""

    path: Path  # the first file
    column: str | None  # the one that names each row's split
    sheets: Mapping[Any, str]  # each `Split`'s sheet

    def names(self, reader: RowReader) -> list[str]:
        """Return the splits that the first file keeps apart, if it does."""
        if self.sheets:
            return list(self.sheets)
        if not self.column:
            return reader.splits_in(self.path)
        return sorted({split for split, _ in self._labelled(reader, Skipped(self.path)) if split})

    def rows(self, reader: RowReader, path: Path, split: str, skipped: Skipped) -> Iterator[Row]:
        """Yield the rows of one split, from the first file or from a file of its own."""
        is_another_workbook = path != self.path and path.suffix.lower() in WORKBOOKS
        if is_another_workbook and reader.sheet and reader.sheet not in sheets(path, hidden=True):
            reader = replace(reader, sheet=None)  # that name is of the first file's sheet alone
        if path != self.path or not (self.sheets or self.column):
            yield from replace(reader, split=split).rows(path, skipped)
        elif self.sheets:
            yield from replace(reader, sheet=self.sheets[split]).rows(path, skipped)
        else:
            # The file is read for each split, and what is left out of them all is reported once.
            left_out = skipped if split == "train" else Skipped(path)
            for own, row in self._labelled(reader, left_out):
                skipped.unit = left_out.unit
                if own == split:
                    yield row
                elif own is None:
                    left_out.add(row[0], f"whose {self.column} is not train, dev or test")

    def _labelled(self, reader: RowReader, skipped: Skipped) -> Iterator[tuple[str | None, Row]]:
        """Yield every row of the first file, after the split that its column names."""
        assert self.column
        if self.column in (*reader.required, *reader.optional):
            raise stylekit.StylekitError(f"The split column {self.column!r} has another use too.")
        reader = replace(reader, required=[*reader.required, self.column], one_will_do=False)
        for place, row in reader.rows(self.path, skipped):
            yield split_named(" ".join(row.pop(self.column, ()))), (place, row)
