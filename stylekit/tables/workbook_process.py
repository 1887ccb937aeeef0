"""A program that prints a workbook's sheets as JSON Lines, for `workbooks.py` to read.

calamine holds every cell between a sheet's corners in memory, with its own copy of any repeated
text, and aborts the process if memory runs out. A small file can ask for any amount, so it is read
here, in a process of its own whose memory is limited. This file imports nothing from stylekit.

Usage: python workbook_process.py PATH MOST_BYTES visible|all
"""

import json
import sys
from bisect import bisect_right
from typing import Any

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

BAD_FILE = 10  # the exit status when the reason is on standard error


def filled_rows(sheet: CalamineSheet) -> dict[int, list[Any]]:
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
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        if top in rows and left < len(rows[top]):
            for index in indices[bisect_right(indices, top) : bisect_right(indices, bottom)]:
                rows[index][left] = rows[top][left]
    return rows


def print_sheets(path: str, hidden: bool) -> None:
    """Print each sheet's name, and then each of its filled rows as [index, cells]."""
    with CalamineWorkbook.from_path(path) as book:
        for sheet in book.sheets_metadata:
            is_wanted = hidden or sheet.visible == SheetVisibleEnum.Visible
            if is_wanted and sheet.typ == SheetTypeEnum.WorkSheet:
                print(json.dumps(sheet.name))
                for row in filled_rows(book.get_sheet_by_name(sheet.name)).items():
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
