"""Turning the arguments of `init` into a recipe's [dataset] table."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from stylekit.data.corpus import MAX_STYLE, Corpus, check_style_name
from stylekit.data.text import OPENERS, read_aligned
from stylekit.errors import StylekitError
from stylekit.evaluation.alignment import are_related
from stylekit.init.splits import split_column_of, split_sheets_of
from stylekit.recipe.keys import Source
from stylekit.recipe.recipe import recipe_from_table
from stylekit.tables import demonstrated_styles

LINES = 200  # the lines that are read to tell whether text files are pairs
SLIPS = 10  # the most lines by which two files are checked for being out of step
UNNAMED = ("source", "target")  # the styles' names, if the data suggests none
MOST_WORDS = 6  # in a heading. One with more is a sentence
TABLE = re.compile(r"\.([ct]sv|xls[xmb]?|ods|parquet|jsonl?)$", re.I)


@dataclass(frozen=True)
class Given:
    """What the user told `init` about their data.

    `source` and `targets` name columns of `file`, or its style labels if `labelled` is set. With no
    `file`, they name text files.
    """

    file: Path | None  # the table, if the data is in one
    source: str  # --from
    targets: Sequence[str]  # each --to, if any: the target, and then further references
    demonstrations: Path | None  # a table of a few pairs, whose headings name the styles
    controls: Sequence[str]  # the columns that say how to rewrite each row
    labelled: tuple[str, str] | None  # the columns of the text and its style, in an unpaired table
    header: bool  # whether the table has a header; if not, columns go by number
    pairs: bool | None  # whether text files match line by line, or None to tell by their words
    sheet: str | None  # the sheet to read, in a workbook
    encoding: str  # the files' text encoding
    both_ways: bool  # whether to learn the reverse direction too
    language: str | None  # its code, or None to detect it
    # The files of any held-out split, by its name: a table, or one for --from and for each --to.
    splits: Mapping[str, Sequence[Path]]
    split_column: str | bool  # its name, True to look for one, or False if there is none
    styles: Sequence[str]  # the two styles' names, or none to take them from the data
    base: str | None  # the pretrained model to train, or None to choose one

    def __post_init__(self) -> None:
        if not self.file and (self.controls or self.labelled or self.sheet or not self.header):
            raise StylekitError(
                "--control, --text, --sheet and --no-header are for a table: give FILE."
            )
        if self.file and self.pairs is not None:
            raise StylekitError(
                "A table's columns are pairs. For one with none, give --text and --style."
            )
        if not self.targets and (self.pairs or self.both_ways):
            raise StylekitError("--pairs and --both-ways need text in the target style: give --to.")
        named = [name.strip().casefold() for name in (self.source, *self.targets)]
        if len(set(named)) < len(named):
            raise StylekitError("--from and each --to must all be different.")
        columns = [*(self.labelled or (self.source, *self.targets)), *self.controls]
        if not self.header and not all(name.isdecimal() and int(name) for name in columns):
            raise StylekitError("With --no-header, columns go by number, from 1.")
        self._check_splits()
        distinct = {name.casefold() for name in self.styles}
        if self.styles and not len(distinct) == len(self.styles) == 2:
            raise StylekitError("--styles takes two different names, as in toxic,neutral.")
        for name in self.styles:
            check_style_name(name)

    def _check_splits(self) -> None:
        if isinstance(self.split_column, str) and not self.file:
            raise StylekitError("--split-column is for a table: give FILE.")
        training = [self.file] if self.file else list(map(Path, (self.source, *self.targets)))
        taken = {file.expanduser().resolve() for file in training}
        for split, files in self.splits.items():
            if self.file and len(files) > 1:
                raise StylekitError(f"--{split} takes one table, with the columns of {self.file}.")
            if not self.file and any(TABLE.search(file.name) for file in files):
                raise StylekitError(f"--{split} takes text files, as --from does, and no table.")
            if not self.file and len(files) < 1 + bool(self.targets) and split == "dev":
                raise StylekitError("Give --dev twice: a file for --from, and then one for --to.")
            if _are_swapped(files, training):
                raise StylekitError(f"The files of --{split} are the wrong way round.")
            for file in files:
                if file.expanduser().resolve() in taken:
                    raise StylekitError(f"--{split}: {file} is given twice.")
                taken.add(file.expanduser().resolve())


def read_dataset(given: Given, folder: Path) -> tuple[dict[str, Any], Corpus]:
    """Return a recipe's [dataset] table, with paths relative to its `folder`, and the corpus."""
    table = _for_table(given, given.file, folder) if given.file else _for_text_files(given, folder)
    if given.encoding != "utf-8":
        table["encoding"] = given.encoding
    if given.demonstrations:
        table["demonstrations"] = relative_path(given.demonstrations, folder)

    def load_corpus() -> Corpus:
        source = Source("init", folder.resolve())
        return recipe_from_table("init", {"dataset": table}, source).resolve().load_corpus()

    corpus = load_corpus()
    is_sought = given.split_column is True and not isinstance(table.get("sheet"), dict)
    if is_sought and (column := split_column_of(corpus)):
        table["split_column"] = column
        corpus = load_corpus()
    if given.file and _repeats_sources(corpus):
        table["merge_rows"] = True
        corpus = load_corpus()
    return table, corpus


def _repeats_sources(corpus: Corpus) -> bool:
    """Return whether sources repeat so often that their rows seem to be further references."""
    task = corpus.task("train", corpus.directions[0])
    distinct = {(source, str(task.controls_of(row))) for row, source in enumerate(task.sources)}
    return task.has_references and len(distinct) < 0.95 * len(task.sources)


def _for_table(given: Given, file: Path, folder: Path) -> dict[str, Any]:
    def column(name: str) -> str | int:
        return int(name) if name.isdecimal() and not given.header else name

    table: dict[str, Any] = {"name": "table", "path": relative_path(file, folder)}
    table |= {split: relative_path(files[0], folder) for split, files in given.splits.items()}
    names = [given.source, *given.targets, UNNAMED[1]][:2]
    source, target = _styles(given, names if given.header or given.labelled else UNNAMED)
    if given.labelled:
        table["text_column"], table["style_column"] = map(column, given.labelled)
        table["styles"] = {source: given.source, target: _one_or_all(given.targets)}
    else:
        references = list(map(column, given.targets))
        table["columns"] = {source: column(given.source), target: _one_or_all(references)}
    if isinstance(given.split_column, str):
        table["split_column"] = column(given.split_column)
    sheet = given.sheet or ("split_column" not in table and split_sheets_of(file))
    further = {"controls": list(map(column, given.controls)), "sheet": sheet}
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
    if not given.targets and TABLE.search(given.source):
        raise StylekitError(
            f"{given.source} seems to be a table. Name it first, and then its column: "
            f"stylekit init {given.source} --from COLUMN."
        )
    pairs = given.pairs
    if pairs is None and given.targets and not given.demonstrations:
        pairs = _are_pairs(files[:2], given.encoding)
    if given.targets:
        names = _distinguishing_parts(*files[:2])
    else:
        names = [files[0].name.partition(".")[0], UNNAMED[1]]
    source, target = _styles(given, names)

    def by_style(files: Sequence[Path]) -> dict[str, Any]:
        first, *others = (relative_path(file, folder) for file in files)
        return {source: first, target: _one_or_all(others)}

    splits = {split: by_style(own) for split, own in given.splits.items()}
    return {"name": "aligned" if pairs else "unpaired", "files": by_style(files), **splits}


def _styles(given: Given, names: Sequence[str]) -> Sequence[str]:
    """Return the styles' names: the demonstrations' headings, --styles, or the data's `names`."""
    own = given.styles or _style_names(names)
    if not given.demonstrations:
        return own
    headings = demonstrated_styles(given.demonstrations)[:2]
    for heading in headings:
        is_sentence = len(heading.split()) > MOST_WORDS or heading.endswith(tuple(".!?。"))
        if is_sentence and heading not in own:  # a survey's column may be headed by its question
            raise StylekitError(
                f"{given.demonstrations} starts with {heading!r:.80}, which is no name for a "
                "style. Put a row of headings above it, such as blunt,polite."
            )
        check_style_name(heading)
    first, second = (heading.casefold() for heading in headings)
    if second == own[0].casefold() or first == own[1].casefold():
        raise StylekitError(
            f"The columns of {given.demonstrations} are the wrong way round: the first is headed "
            f"{headings[0]!r}, and must be in the style of --from, {own[0]!r}. Swap them."
        )
    if given.styles and list(headings) != list(given.styles):
        raise StylekitError(
            f"The headings of {given.demonstrations} name the styles {' and '.join(headings)}. "
            "Change those, or leave out --styles."
        )
    return headings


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
    return next(([a, b] for a, b in zip(first, second, strict=False) if a != b), [*UNNAMED])


def _are_swapped(files: Sequence[Path], training: Sequence[Path]) -> bool:
    """Return whether a split's first two files are named as the training files, but reversed."""
    if len(files) < 2 or len(training) < 2:
        return False
    return _distinguishing_parts(*files[:2]) == _distinguishing_parts(*training[:2])[::-1]


def _style_names(names: Sequence[str]) -> list[str]:
    """Make two style names safe to use in file names, or else call them source and target."""
    safe = (re.sub(r'[\x00-\x1f/\\:*?"<>|]', " ", name) for name in names)
    styles = [" ".join(name.split())[:MAX_STYLE].rstrip() for name in safe]
    usable = all(styles) and styles[0].casefold() != styles[1].casefold()
    return styles if usable else [*UNNAMED]


def _one_or_all(items: Sequence[Any]) -> Any:
    return items[0] if len(items) == 1 else list(items)


def relative_path(file: Path, folder: Path) -> str:
    """Return a file's path relative to the recipe's folder, so that both can be moved together.

    A file that is far from the folder keeps its absolute path.
    """
    file = file.expanduser().resolve()
    folder = folder.resolve()
    near = file.is_relative_to(folder.parent) and folder.parent != Path(folder.anchor)
    return Path(
        os.path.relpath(file, folder) if near or file.is_relative_to(folder) else file
    ).as_posix()
