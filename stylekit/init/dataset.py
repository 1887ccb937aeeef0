"""Turning the arguments of `init` into a recipe's [dataset] table."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from stylekit.data.corpus import MAX_STYLE
from stylekit.data.text import OPENERS, read_aligned
from stylekit.errors import StylekitError
from stylekit.evaluation.alignment import are_related

LINES = 200  # the lines that are read to tell whether text files are pairs
SLIPS = 10  # the most lines by which two files are checked for being out of step


@dataclass(frozen=True)
class Given:
    """What the user told `init` about their data.

    `source` and `targets` name columns of `file`, or its style labels if `labelled` is set. With no
    `file`, they name text files.
    """

    file: Path | None  # the table, if the data is in one
    source: str  # --from
    targets: Sequence[str]  # each --to: the target, and then any further references
    controls: Sequence[str]  # the columns that say how to rewrite each row
    labelled: tuple[str, str] | None  # the columns of the text and its style, in an unpaired table
    header: bool  # whether the table has a header; if not, columns go by number
    pairs: bool | None  # whether text files match line by line, or None to tell by their words
    sheet: str | None  # the sheet to read, in a workbook
    encoding: str  # the files' text encoding


def dataset_table(given: Given, folder: Path) -> dict[str, Any]:
    """Return the recipe's [dataset] table, with paths relative to the recipe's `folder`."""
    table = _for_table(given, given.file, folder) if given.file else _for_text_files(given, folder)
    return table if given.encoding == "utf-8" else table | {"encoding": given.encoding}


def _for_table(given: Given, file: Path, folder: Path) -> dict[str, Any]:
    def column(name: str) -> str | int:
        return int(name) if name.isdecimal() and not given.header else name

    table: dict[str, Any] = {"name": "table", "path": _relative(file, folder)}
    names = [given.source, given.targets[0]]
    source, target = _style_names(names) if given.header or given.labelled else ("source", "target")
    if given.labelled:
        table["text_column"], table["style_column"] = map(column, given.labelled)
        table["styles"] = {source: given.source, target: given.targets[0]}
    else:
        references = list(map(column, given.targets))
        table["columns"] = {source: column(given.source), target: _one_or_all(references)}
    further = {"controls": list(map(column, given.controls)), "sheet": given.sheet}
    table |= {key: value for key, value in further.items() if value}
    return table if given.header else table | {"header": False}


def _for_text_files(given: Given, folder: Path) -> dict[str, Any]:
    files = [Path(name).expanduser() for name in (given.source, *given.targets)]
    for file in files:
        if not file.is_file():
            raise StylekitError(
                f"There is no file {file}. If that is a column, name its table first: "
                "stylekit init FILE --from COLUMN --to COLUMN."
            )
    pairs = given.pairs
    if pairs is None:
        pairs = _are_pairs(files[:2], given.encoding)
    source, target = _style_names(_distinguishing_parts(*files[:2]))
    first, *others = (_relative(file, folder) for file in files)
    name = "aligned" if pairs else "unpaired"
    return {"name": name, "files": {source: first, target: _one_or_all(others)}}


def _are_pairs(files: Sequence[Path], encoding: str) -> bool:
    """Return whether two files match line by line. Refuse files that match when shifted."""
    starts = [read_aligned([file], encoding, "--encoding")[0][:LINES] for file in files]
    if are_related(*starts):
        return True
    for slip, (late, other) in product(range(1, SLIPS + 1), [(0, 1), (1, 0)]):
        if len(starts[late]) > 2 * SLIPS and are_related(starts[late][slip:], starts[other]):
            raise StylekitError(
                f"Line {1 + slip} of {files[late]} matches line 1 of {files[other]}. Has one a "
                "heading, or lost a line? If they are not pairs, add --no-pairs."
            )
    return False


def _distinguishing_parts(*files: Path) -> list[str]:
    """Return the first parts in which two files' paths differ, as names for their styles.

    The files may be plain.txt and formal.txt, train.plain and train.formal, or plain/train and
    formal/train.
    """
    names = (file.with_suffix("") if file.suffix in OPENERS else file for file in files)
    first, second = ([*file.name.split("."), file.resolve().parent.name] for file in names)
    return next(
        ([a, b] for a, b in zip(first, second, strict=False) if a != b), ["source", "target"]
    )


def _style_names(names: Sequence[str]) -> list[str]:
    """Make two style names safe to use in file names, or else call them source and target."""
    safe = (re.sub(r'[\x00-\x1f/\\:*?"<>|]', " ", name) for name in names)
    styles = [" ".join(name.split())[:MAX_STYLE].rstrip() for name in safe]
    usable = all(styles) and styles[0].casefold() != styles[1].casefold()
    return styles if usable else ["source", "target"]


def _one_or_all(items: list[Any]) -> Any:
    return items if items[1:] else items[0]


def _relative(file: Path, folder: Path) -> str:
    """Return a file's path relative to the recipe's folder, so that both can be moved together.

    A file that is far from the folder keeps its absolute path.
    """
    file = file.expanduser().resolve()
    folder = folder.resolve()
    near = file.is_relative_to(folder.parent) and folder.parent != Path(folder.anchor)
    return Path(
        os.path.relpath(file, folder) if near or file.is_relative_to(folder) else file
    ).as_posix()
