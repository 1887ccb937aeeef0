"""Reading Excel and OpenDocument workbooks. Every value is read as text."""

import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

from stylekit.data.text import MAX_FILE, TOO_LARGE
from stylekit.tables import workbook_process
from stylekit.tables.structured import as_text, reading

WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}


def sheets(path: Path, hidden: bool = False) -> dict[str, list[list[str]]]:
    """Read a workbook, and return each sheet's rows by name, down to the last that has a value.

    A formula is read as its result, and a cell that is merged over several rows is in each of them.

    Args:
        path: The workbook.
        hidden: Whether to read its hidden sheets too.
    """
    with reading(path, "a workbook"):
        _check_unpacked_size(path)
        printed = _run_reader(path, hidden)
    grids: dict[str, list[list[str]]] = {}
    for item in map(json.loads, io.BytesIO(printed)):
        if isinstance(item, str):
            grid = grids[item] = []
            continue
        index, cells = item
        # The empty rows of a gap are all one list, since a gap may be a million rows long.
        grid += [[""] * len(cells)] * (index - len(grid))
        grid.append(list(map(as_text, cells)))
    return grids


def _check_unpacked_size(path: Path) -> None:
    if zipfile.is_zipfile(path):  # every format is, except the old .xls
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_FILE:
                raise ValueError(TOO_LARGE)


def _run_reader(path: Path, hidden: bool) -> bytes:
    """Return what `workbook_process.py` prints, or raise a `ValueError` that says why it failed."""
    # -P keeps this folder off its import path. A warning would be read as a failure's reason.
    python = [sys.executable, "-P", "-X", "utf8", "-W", "ignore"]
    arguments = [str(path), str(MAX_FILE), "all" if hidden else "visible"]
    command = [*python, workbook_process.__file__, *arguments]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    reason = done.stderr.decode(errors="replace").strip()
    if done.returncode == workbook_process.BAD_FILE and not reason.startswith("Cell limit"):
        raise ValueError(reason)
    if done.returncode:
        raise ValueError(
            f"It needs too much memory. The limit is {MAX_FILE / 10**9:g} GB. Delete any stray "
            "cell far below or beside the table, or save the sheet as CSV."
        )
    return done.stdout
