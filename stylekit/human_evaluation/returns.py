"""Reading back the sheets that raters have filled in."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from stylekit.errors import StylekitError
from stylekit.human_evaluation.ratings import TEXTS, number_in
from stylekit.human_evaluation.sheets import FORMAT, HIGHEST, KEY, LOWEST, SHEETS
from stylekit.reporting.formats import spreadsheet
from stylekit.runs.migrate import read_numbered
from stylekit.tables import WORKBOOKS, RowReader, Skipped

# Only codes and numbers are read. So any encoding that extends ASCII will do, as Excel's many do.
ANY_BYTES = "latin-1"
LISTED = 20  # the most cells that a warning lists for one fault of one sheet
MOVED = "not the text of its item, as when a column is sorted alone"
Sheet = dict[tuple[str, str], float]  # one rater's ratings, by item code and aspect
log = logging.getLogger(__name__)


class Returns:
    """The ratings in a folder that `rate --out` wrote, with the key that unblinds them.

    Attributes:
        aspects: What was rated, such as "meaning".
        items: The key's entry for each item code, which has the item's texts and systems.
        sheets: Each rater's ratings, for those who have given any.
    """

    def __init__(self, folder: Path) -> None:
        if not (folder / KEY).is_file():
            raise StylekitError(f"{folder} has no {KEY}. Name the folder that `rate --out` wrote.")
        key = read_numbered(folder / KEY, FORMAT)
        self.aspects: list[str] = key["aspects"]
        self.items: dict[str, dict[str, Any]] = key["items"]
        self.sheets: dict[str, Sheet] = {}
        files = sorted((folder / SHEETS).iterdir()) if (folder / SHEETS).is_dir() else []
        files = [
            file
            for file in files
            if file.suffix.lower() in {".csv", ".tsv", *WORKBOOKS} and file.name[0] not in ".~"
        ]
        for rater in key["raters"]:
            rater_files = [
                file for file in files if re.match(rf"{rater}(?!\d)", file.name, re.IGNORECASE)
            ]
            files = [file for file in files if file not in rater_files]
            sheet = self._filled(rater, rater_files)
            if not sheet:
                continue
            # Each sheet has an order of its own, so one in another's order is a copy of it.
            for other, other_sheet in self.sheets.items():
                if [*other_sheet.items()] == [*sheet.items()]:
                    log.warning("The sheets of %s and %s are the same, row by row.", other, rater)
            self.sheets[rater] = sheet
        for file in files:
            log.warning("%s is not read, since its name starts with no rater's.", file)
        if not self.sheets:
            raise StylekitError(f"No sheet in {folder / SHEETS} has a rating yet.")

    def units(self, aspect: str) -> dict[str, list[float]]:
        """Return all the ratings that each item got for one aspect, by item code."""
        sheets = self.sheets.values()
        return {
            code: [sheet[code, aspect] for sheet in sheets if (code, aspect) in sheet]
            for code in self.items
        }

    def by_system(self, aspect: str) -> dict[str, np.ndarray]:
        """Return each system's mean rating for each sentence [N], with NaN where there is none."""
        count = 1 + max(item["sentence"] for item in self.items.values())
        means: dict[str, np.ndarray] = {}
        for code, ratings in self.units(aspect).items():
            for system in self.items[code]["systems"]:
                row = means.setdefault(system, np.full(count, np.nan))
                row[self.items[code]["sentence"]] = fmean(ratings or [np.nan])
        return dict(sorted(means.items()))

    def as_csv(self) -> str:
        """Return the table that `stylekit correlate` reads, with a row for each item and rater."""
        width = max(len(item["references"]) for item in self.items.values())
        headings = ["reference", *(f"reference{n}" for n in range(2, width + 1))][:width]
        rows: list[list[Any]] = [
            ["source", "output", "to", *headings, "system", "rater", *self.aspects]
        ]
        for code, item in self.items.items():
            padding = [""] * (width - len(item["references"]))
            texts = [item["source"], item["output"], item["to"], *item["references"], *padding]
            for rater, sheet in self.sheets.items():
                ratings = [sheet.get((code, aspect)) for aspect in self.aspects]
                if any(ratings):
                    rows.append([*texts, "; ".join(item["systems"]), rater, *ratings])
        return spreadsheet(rows)

    def _filled(self, rater: str, files: list[Path]) -> Sheet:
        """Return a rater's ratings from whichever of their files is filled in.

        There may be several, since saving in another format leaves the blank sheet behind.
        """
        read = {file: self._read(file) for file in files}
        filled = [
            file for file, (sheet, faults) in read.items() if sheet or faults.keys() - {"blank"}
        ]
        if any(read[file][0] != read[filled[0]][0] for file in filled):
            raise StylekitError(f"{filled[0]} and {filled[1]} have different ratings. Remove one.")
        if not filled:
            log.warning("The sheet of %s is %s.", rater, "blank" if files else "missing")
            return {}
        sheet, faults = read[filled[0]]
        for fault, cells in faults.items():
            more = f"; and {len(cells) - LISTED:,} more" if cells[LISTED:] else ""
            log.warning(
                "%s: left out as %s: %s%s.", filled[0], fault, "; ".join(cells[:LISTED]), more
            )
        return sheet

    def _read(self, file: Path) -> tuple[Sheet, dict[str, list[str]]]:
        """Read one sheet, and return its ratings and the cells that have each kind of fault."""
        sheet: Sheet = {}
        faults: dict[str, list[str]] = {}
        unseen = dict.fromkeys(self.items)
        for where, code, row in self._rows(file):
            if code not in unseen:
                problem = "is there twice" if code in self.items else "is not in the key"
                raise StylekitError(f"{file}, {where}: The item {code!r:.40} {problem}.")
            del unseen[code]
            if not _has_texts_of(self.items[code], row):
                faults.setdefault(MOVED, []).append(where)
                continue
            for aspect in self.aspects:
                cell = "".join(row.get(aspect, ()))
                rating = number_in(cell)
                if rating is not None and LOWEST <= rating <= HIGHEST:
                    sheet[code, aspect] = rating
                elif cell:
                    fault = f"not a number from {LOWEST} to {HIGHEST}"
                    faults.setdefault(fault, []).append(f"{where}, {aspect} ({cell!r:.20})")
                else:
                    faults.setdefault("blank", []).append(f"{where}, {aspect}")
        return sheet, faults | ({"missing": list(unseen)} if unseen else {})

    def _rows(self, file: Path) -> Iterator[tuple[str, str, dict[str, list[str]]]]:
        skipped = Skipped(file)
        advice = "a spreadsheet's Save As, or choose CSV there"
        reader = RowReader(["item", *self.aspects], TEXTS, ANY_BYTES, encoding_option=advice)
        for place, row in reader.rows(file, skipped):
            code = "".join(row["item"]).lower()
            if not code:
                if any(cell for cells in row.values() for cell in cells):
                    skipped.add(place, "with no item")
                continue
            yield f"row {place}", code, row
        skipped.show()


def _has_texts_of(item: dict[str, Any], row: dict[str, list[str]]) -> bool:
    """Return whether a sheet's row still has the texts of its item.

    Only lower-case ASCII letters are compared, since no spreadsheet or encoding changes those.
    """
    pairs = ((item[name], "".join(row[name])) for name in TEXTS if name in row)
    return all(len({re.sub("[^a-z]", "", text) for text in pair}) == 1 for pair in pairs)
