"""A user's own spreadsheet."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, PositiveInt

import stylekit
from stylekit.tables import RowReader, Skipped
from stylekit_plugins.datasets.columns import Categories, values_in
from stylekit_plugins.datasets.labels import plain, styles_among
from stylekit_plugins.datasets.own_splits import OwnSplits, Split
from stylekit_plugins.datasets.splits import Size, Splits, parallel

Column = str | PositiveInt
Row = tuple[int, dict[str, list[str]]]  # its place, and each style's texts
NoText = Annotated[list[str], Field(max_length=0)]  # for a style that is only a name


class Table(stylekit.Dataset):
    """CSV, TSV, JSON, Parquet or Excel, with a column for each style, or a text and a style one.

    Give `columns` for pairs, or `text_column` and `style_column` for sentences with no pairs.
    Examples that share a sentence are drawn into the same split. In `columns` or `styles`, a style
    with an empty list has no text, and is only a name to rewrite into.

    Options:
        path: One file, to be split. A JSON file may have rows under train, dev and test.
        train: In place of `path`, the training file.
        dev: The dev file. If it is off, dev is drawn from the training examples.
        test: The test file. If it is off, test is drawn from the training examples.
        split_column: A column of that file that says train, dev or test for each row.
        columns: Each style's column, as in { plain = "Plain", formal = "Formal" }, or a list of
            columns that are named as their styles. A list for one style gives further references.
        text_column: The column of the sentences.
        style_column: The column of their labels.
        styles: The labels to keep: ["no", "yes"], or { no = "0", yes = "1" }. If it is off, all are
            kept but missing values and strays.
        controls: Columns that say how each row is to be rewritten. A cell may hold a list.
        other_columns: Columns to keep with the results, for `compare --by`. If it is off, those
            are the columns with up to 50 values that repeat.
        merge_rows: Rows with the same source and controls become one, with several references.
        header: With false, columns go by number, counted from 1.
        sheet: A workbook's sheet. If it is off, the first visible one with the columns is read.
            Each split may have its own: { train = "Train", test = "Test" }.
        keep_unpaired: With false, training rows that have text in one style only are skipped.
        encoding: A text file's encoding. Excel's plain CSV is often "cp1252".
        delimiter: The character between cells. If it is off, tab, |, ; and the comma are tried.
        quoted: Whether double quotes wrap cells. "auto" says yes in CSV, and judges a TSV by where
            its quotes stand.
        split_seed: The seed of drawn splits. It is apart from `seed`, so that runs share a test
            set.
        dev_size: A count, or a share such as 0.2. If it is off: a tenth, and at most 1,000.
        test_size: A count, or a share. If it is off: a tenth, and at most 2,000.
        demonstrations: A table that a chat model is shown. Its sentences stay out of dev and test.
    """

    def __init__(
        self,
        *,
        path: Path | None = None,
        train: Path | None = None,
        dev: Path | None = None,
        test: Path | None = None,
        split_column: Column | None = None,
        columns: dict[str, Column | list[Column]] | list[str] | None = None,
        text_column: Column | None = None,
        style_column: Column | None = None,
        styles: dict[str, str | int | NoText] | list[str] | None = None,
        controls: list[Column] | None = None,
        other_columns: list[Column] | None = None,
        merge_rows: bool = False,
        header: bool = True,
        sheet: str | dict[Split, str] | None = None,
        keep_unpaired: bool = True,
        encoding: str = "utf-8",
        delimiter: Annotated[str, Field(pattern=r'^[^"\r\n ]$')] | None = None,
        quoted: bool | Literal["auto"] = "auto",
        split_seed: int = 0,
        dev_size: Size = None,
        test_size: Size = None,
        demonstrations: Path | None = None,
    ) -> None:
        self.splits = Splits.of(
            "path", path, (train, dev, test), (dev_size, test_size), split_seed, demonstrations
        )
        sheets = sheet if isinstance(sheet, dict) else {}
        if sheets and (split_column or "train" not in sheets):
            raise stylekit.StylekitError(
                "With a sheet for each split, a table needs one for train, and no `split_column`."
            )
        by_column = str(split_column) if split_column else None
        self.own_splits = OwnSplits(self.splits.given["train"], by_column, sheets)
        labelled = [str(name) for name in (text_column, style_column) if name]
        if len(labelled) != (0 if columns else 2) or (columns and styles):
            raise stylekit.StylekitError(
                'A table needs either `columns`, as in { plain = "Plain", formal = "Formal" }, '
                "or `text_column` and `style_column`, which may have `styles`."
            )
        named = columns if isinstance(columns, dict) else {name: name for name in columns or ()}
        self.columns = {
            style: list(map(str, each if isinstance(each, list | tuple) else [each]))
            for style, each in named.items()
        }
        self.labels = styles if isinstance(styles, dict) else {name: name for name in styles or ()}
        required = labelled or [names[0] for names in self.columns.values() if names]
        if len(self.columns) == 1 or len(set(required)) < max(1, len(required)):
            raise stylekit.StylekitError(f"A table needs two or more different columns: {required}")
        # Often only the test file has the columns of further references.
        optional = [name for names in self.columns.values() for name in names[1:]]
        self.controls = list(map(str, controls or ()))
        self.others = list(dict.fromkeys([*self.controls, *map(str, other_columns or ())]))
        if self.controls and not columns:
            raise stylekit.StylekitError("Controls are learnt from pairs, so they need `columns`.")
        if both := [name for name in self.controls if name in required + optional]:
            raise stylekit.StylekitError(
                f"{both[0]!r} cannot be both a style's text and a control."
            )
        optional += self.others
        if not (header or all(map(str.isdecimal, [*required, *optional, by_column or "1"]))):
            raise stylekit.StylekitError(
                "With no header, columns go by number, as in { plain = 1, formal = 2 }."
            )
        quotes = None if quoted == "auto" else quoted
        self.reader = RowReader(
            required,
            optional,
            encoding,
            delimiter,
            quotes,
            header,
            sheet if isinstance(sheet, str) else None,
            extras=other_columns is None,
        )
        self.keep_unpaired = keep_unpaired
        self.merge_rows = merge_rows

    def load(self) -> stylekit.Corpus:
        self.unseen = set(self.reader.optional)
        self.categories = Categories()
        train = self.splits.given["train"]
        own = dict.fromkeys(self.own_splits.names(self.reader), train)
        splits = replace(self.splits, given={"train": train, **own, **self.splits.given})
        corpus = self._pairs(splits) if self.columns else self._labelled(splits)
        self.categories.finish()
        if self.unseen:
            raise stylekit.StylekitError(
                f"No file of the dataset has the column {min(self.unseen)!r}."
            )
        return corpus

    def _pairs(self, splits: Splits[Path]) -> stylekit.Corpus:
        examples = splits.load(self._read_pairs)
        return stylekit.Corpus(list(self.columns), *examples, controls=self.controls)

    def _labelled(self, splits: Splits[Path]) -> stylekit.Corpus:
        styles = {plain(str(label)): style for style, label in self.labels.items() if label != []}
        if self.labels and not styles:
            raise stylekit.StylekitError("dataset.styles needs a label for at least one style.")
        train, dev, test = splits.load(lambda path, split: self._read_labelled(path, split, styles))
        counts = Counter(style for example in train for style in example.texts)
        if missing := [style for style in styles.values() if not counts[style]]:
            raise stylekit.StylekitError(f"No training row has the style {missing[0]!r}.")
        return stylekit.Corpus(list(self.labels) or sorted(counts), train, dev, test)

    def _read_pairs(self, path: Path, split: str) -> list[stylekit.Example]:
        # A test file may have only sources.
        reader = replace(self.reader, one_will_do=split == "test")
        skipped = Skipped(path)
        lacking = set(self.controls)
        rows = []
        others = {}
        for place, row in self.own_splits.rows(reader, path, split, skipped):
            lacking.difference_update(row)
            others[place] = self._others(row)
            answers = {
                style: [text for name in names for text in row.get(name, ())]
                for style, names in self.columns.items()
            }
            rows.append((place, answers))
        if lacking and rows:
            raise stylekit.StylekitError(
                f"{path} has no column {min(lacking)!r}, for that control."
            )
        rows = self._merged(rows, others) if self.merge_rows else rows
        if len(self.reader.required) == 1:  # no split has pairs, so each is read as "train" is
            return parallel(rows, "train", True, skipped, others)
        return parallel(rows, split, self.keep_unpaired, skipped, others)

    def _merged(self, rows: list[Row], others: dict[int, dict[str, list[str]]]) -> list[Row]:
        merged: dict[object, Row] = {}
        for place, answers in rows:
            source = next(iter(answers.values()))
            key = (
                str([source, *(others[place][name] for name in self.controls)])
                if any(source)
                else place
            )
            _, kept = merged.setdefault(key, (place, {style: [] for style in answers}))
            for style, texts in answers.items():
                kept[style] = list(dict.fromkeys([*kept[style], *texts]))
        return list(merged.values())

    def _others(self, row: dict[str, list[str]]) -> dict[str, list[str]]:
        self.unseen.difference_update(row)
        columns = {name: values_in(row.get(name, ())) for name in self.others}
        for name, cells in row.items():
            if name not in self.reader.required and name not in self.reader.optional:
                self.categories.add(columns, name, cells)
        return columns

    def _read_labelled(
        self, path: Path, split: str, styles: dict[str, str]
    ) -> list[stylekit.Example]:
        """`styles` maps each label to its style. If it is empty, the training file fills it."""
        skipped = Skipped(path)
        rows = []
        for place, row in self.own_splits.rows(self.reader, path, split, skipped):
            texts, labels = ([*filter(None, row.get(name, ()))] for name in self.reader.required)
            if texts and len(labels) == 1:
                rows.append((place, texts, labels[0], self._others(row)))
            else:
                skipped.add(place, "without one style" if texts else "with no text")
        if not styles:
            styles |= styles_among([label for _, _, label, _ in rows], path)
        examples = []
        for place, texts, label, others in rows:
            if style := styles.get(plain(label)):
                examples += [stylekit.Example({style: text}, {}, others) for text in texts]
            elif self.labels:
                skipped.add(place, "whose style is not in dataset.styles")
            else:
                skipped.add(place, f"labelled {label!r:.40}, which dataset.styles could keep")
        skipped.show()
        return examples
