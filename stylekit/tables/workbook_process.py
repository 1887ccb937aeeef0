"""A program that prints a workbook's sheets as JSON Lines, for `workbooks.py` to read.

calamine holds every cell between a sheet's corners in memory, with its own copy of any repeated
text, and aborts the process if memory runs out. A small file can ask for any amount, so it is read
here, in a process of its own whose memory is limited. This file imports nothing from stylekit.

Usage: python workbook_process.py PATH MOST_BYTES visible|all
"""

import json
import sys
import zipfile
from bisect import bisect_right
from collections import defaultdict
from typing import Any
from xml.etree.ElementTree import iterparse

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

BAD_FILE = 10  # the exit status when the reason is on standard error
TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"  # OpenDocument's XML namespace
Merge = tuple[tuple[int, int], tuple[int, int]]  # the row and column of its first and last cell


def filled_rows(sheet: CalamineSheet, merges: list[Merge]) -> dict[int, list[Any]]:
    """Return the rows that hold any value, by their index from 0, each starting at column A.

    A cell that is merged over several rows gives its value to each. One that is merged over several
    columns, as a title is, belongs to the first.
    """
    if sheet.start is None:
        return {}
    margin = [""] * sheet.start[1]  # calamine leaves out the empty columns on the left
    rows = {
        index: margin + row for index, row in enumerate(sheet.iter_rows()) if any(row) or 0 in row
    }
    indices = list(rows)
    for (top, left), (bottom, _) in merges:
        if top in rows and left < len(rows[top]):
            for index in indices[bisect_right(indices, top) : bisect_right(indices, bottom)]:
                rows[index][left] = rows[top][left]
    return rows


def opendocument_merges(path: str) -> dict[str, list[Merge]]:
    """Find the cells that span several rows in each sheet of an .ods file. calamine does not."""
    merges = defaultdict(list)
    with zipfile.ZipFile(path) as archive, archive.open("content.xml") as content:
        for event, element in iterparse(content, events=("start", "end")):
            if event == "start" and element.tag == f"{TABLE}table":
                sheet = element.get(f"{TABLE}name", "")
                row = 0
            elif event == "end" and element.tag == f"{TABLE}table-row":
                column = 0
                for cell in element:
                    height = int(cell.get(f"{TABLE}number-rows-spanned", 1))
                    if height > 1:
                        merges[sheet].append(((row, column), (row + height - 1, column)))
                    column += int(cell.get(f"{TABLE}number-columns-repeated", 1))
                row += int(element.get(f"{TABLE}number-rows-repeated", 1))
                element.clear()
    return merges


def print_sheets(path: str, hidden: bool) -> None:
    """Print each sheet's name, and then each of its filled rows as [index, cells]."""
    is_ods = path.lower().endswith(".ods")
    ods_merges = opendocument_merges(path) if is_ods else {}
    with CalamineWorkbook.from_path(path) as book:
        for about in book.sheets_metadata:
            is_wanted = hidden or about.visible == SheetVisibleEnum.Visible
            if is_wanted and about.typ == SheetTypeEnum.WorkSheet:
                print(json.dumps(about.name))
                sheet = book.get_sheet_by_name(about.name, load_merged_cells=not is_ods)
                merges = ods_merges.get(about.name, []) if is_ods else sheet.merged_cell_ranges
                for row in filled_rows(sheet, merges).items():
                    print(json.dumps(row, default=str, ensure_ascii=False))


def limit_memory(most_bytes: int) -> None:
    """Make this process fail, leaving no core dump, if it asks for more memory than this."""
    if sys.platform == "linux":  # macOS does not enforce the limit, and Windows has none
        import resource

        inherited, _ = resource.getrlimit(resource.RLIMIT_AS)
        if inherited == resource.RLIM_INFINITY or inherited > most_bytes:
            resource.setrlimit(resource.RLIMIT_AS, (most_bytes, most_bytes))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


if __name__ == "__main__":
    _, workbook, most, which = sys.argv
    limit_memory(int(most))
    try:
        print_sheets(workbook, hidden=which == "all")
    except MemoryError:
        raise
    except BaseException as error:  # a panic in Rust is not an Exception
        print(error, file=sys.stderr)
        sys.exit(BAD_FILE)
