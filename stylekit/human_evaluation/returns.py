"""Reading back the sheets that raters have filled in."""

import codecs
import logging
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import regex

from stylekit.data.text import WINDOW, opened
from stylekit.errors import StylekitError
from stylekit.human_evaluation.columns import TEXTS, number_in
from stylekit.human_evaluation.sheets import FORMAT, HIGHEST, KEY, LOWEST, SHEETS
from stylekit.reporting.console import printable
from stylekit.reporting.formats import spreadsheet
from stylekit.runs.migrate import read_numbered
from stylekit.tables import WORKBOOKS, RowReader, Skipped

# A spreadsheet saves CSV in its computer's own code page, which the rater does not know.
ENCODINGS = (
    *("utf-8", "utf-16", "cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256"),
    *("cp1257", "cp1258", "cp874", "cp932", "gb18030", "cp949", "cp950", "big5", "big5hkscs"),
    *("euc_jp", "koi8_r", "mac_roman", "cp850", "cp437", "cp866"),
)
# Letters, digits and marks, but not the accents that a code page may drop from a Latin letter.
LETTER = regex.compile(r"[[\p{L}\p{N}\p{M}]--[\u0300-\u036f]]", regex.V1)
LISTED = 20  # the most cells that a warning lists for one fault of one sheet
MOVED = "not the text of its item, as in another study's sheet, or when a column is sorted alone"
Sheet = dict[tuple[str, str], float]  # one rater's ratings, by item code and aspect
log = logging.getLogger(__name__)


class Returns:
    """The ratings in a folder that `rate --out` wrote, with the key that unblinds them.

    Attributes:
        aspects: What was rated, such as "meaning".
        items: The key's entry for each item code, which has the item's texts and systems.
        failed: The codes of the items whose output is empty.
        sheets: Each rater's ratings, for those who have given any.
    """

    def __init__(self, folder: Path) -> None:
        if not (folder / KEY).is_file():
            raise StylekitError(f"{folder} has no {KEY}. Name the folder that `rate --out` wrote.")
        key = read_numbered(folder / KEY, FORMAT)
        self.aspects: list[str] = key["aspects"]
        self.items: dict[str, dict[str, Any]] = key["items"]
        self.failed = [code for code, item in self.items.items() if not item["output"]]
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
        if self.failed:
            count = sum(len(self.items[code]["systems"]) for code in self.failed)
            log.warning("Outputs that are empty, and get the lowest rating: %d.", count)

    def units(self, aspect: str) -> dict[str, list[float]]:
        """Return all the ratings that each item got for one aspect, by item code."""
        sheets = self.sheets.values()
        return {
            code: [sheet[code, aspect] for sheet in sheets if (code, aspect) in sheet]
            for code in self.items
        }

    def by_system(self, aspect: str) -> dict[str, np.ndarray]:
        """Return each system's mean rating for each sentence [N], with NaN where there is none.

        An empty output gets the lowest rating. If it were left out, a system would gain by failing.
        """
        count = 1 + max(item["sentence"] for item in self.items.values())
        means: dict[str, np.ndarray] = {}
        for code, ratings in self.units(aspect).items():
            mean = LOWEST if code in self.failed else fmean(ratings or [np.nan])
            for system in self.items[code]["systems"]:
                row = means.setdefault(system, np.full(count, np.nan))
                row[self.items[code]["sentence"]] = mean
        return dict(sorted(means.items()))

    def as_csv(self) -> str:
        """Return the table that `stylekit correlate` reads, with a row for each item and rater."""
        width = max(len(item["references"]) for item in self.items.values())
        headings = ["reference", *(f"reference{n}" for n in range(2, width + 1))][:width]
        has_controls = any(item.get("controls") for item in self.items.values())
        columns = ["source", "output", "to", *["controls"] * has_controls]
        rows: list[list[Any]] = [[*columns, *headings, "system", "rater", *self.aspects]]
        for code, item in self.items.items():
            padding = [""] * (width - len(item["references"]))
            texts = [*(item[name] for name in columns), *item["references"], *padding]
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
        rows = list(self._rows(file))
        written = {letter for *_, row in rows for name in TEXTS for letter in _cell(row, name)}
        for where, code, row in rows:
            if code not in self.items:
                raise StylekitError(
                    f"{file}, {where}: The item {code!r:.40} is not in the key. "
                    "Is the sheet from another study?"
                )
            if code not in unseen:
                raise StylekitError(f"{file}, {where}: The item {code!r} is there twice.")
            del unseen[code]
            if not _has_texts_of(self.items[code], row, written):
                faults.setdefault(MOVED, []).append(where)
                continue
            for aspect in self.aspects:
                cell = _cell(row, aspect)
                rating = number_in(cell)
                if rating is not None and LOWEST <= rating <= HIGHEST:
                    sheet[code, aspect] = rating
                elif cell:
                    fault = f"not a number from {LOWEST} to {HIGHEST}"
                    faults.setdefault(fault, []).append(f"{where}, {aspect} ({cell!r:.20})")
                else:
                    faults.setdefault("blank", []).append(f"{where}, {aspect}")
        missing = [code for code in unseen if code not in self.failed]
        return sheet, faults | ({"missing": missing} if missing else {})

    def _rows(self, file: Path) -> Iterator[tuple[str, str, dict[str, list[str]]]]:
        skipped = Skipped(file)
        advice = "a spreadsheet's Save As, or choose CSV there"
        encoding = self._encoding_of(file)
        reader = RowReader(["item", *self.aspects], TEXTS, encoding, encoding_option=advice)
        for place, row in reader.rows(file, skipped):
            code = _cell(row, "item").lower()
            if not code:
                if any(cell for cells in row.values() for cell in cells):
                    skipped.add(place, "with no item")
                continue
            yield f"row {place}", code, row
        skipped.show()

    def _encoding_of(self, file: Path) -> str:
        """Return the encoding in which a sheet has most of the characters that the key has."""
        if file.suffix.lower() in WORKBOOKS:
            return ENCODINGS[0]
        expected = {char for item in self.items.values() for name in TEXTS for char in item[name]}
        with opened(file) as stream:
            start = stream.read(WINDOW)
        found = {}
        for encoding in ENCODINGS:
            with suppress(UnicodeError):
                # An incremental decoder allows the last character to be cut short.
                text = codecs.getincrementaldecoder(encoding)().decode(start)
                found[encoding] = len(expected.intersection(text))
        return max(found, key=found.__getitem__)


def _cell(row: dict[str, list[str]], name: str) -> str:
    return "".join(row.get(name, ()))


def _has_texts_of(item: dict[str, Any], row: dict[str, list[str]], written: set[str]) -> bool:
    """Return whether a sheet's row still has the letters and digits of its item's texts.

    Args:
        item: The key's entry for the row's code.
        row: The row's cells.
        written: Every character in the sheet's texts. One that is nowhere in the sheet may have
            been saved as "?", by an encoding that lacks it.
    """
    for name in row.keys() & TEXTS:
        whole = printable(item[name])
        saved = "".join(char for char in whole if char.isascii() or char in written)
        if _letters(_cell(row, name)) not in (_letters(whole), _letters(saved)):
            return False
    return True


def _letters(text: str) -> list[str]:
    return LETTER.findall(unicodedata.normalize("NFKD", text).casefold())
