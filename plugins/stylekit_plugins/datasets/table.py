"""A user's own spreadsheet."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

import stylekit
from stylekit_plugins.datasets.rows import RowReader
from stylekit_plugins.datasets.splits import Size, Skipped, Splits, parallel

Headers = Annotated[list[str], Field(min_length=1)]
MOST_STYLES = 100  # that a style column may bring unasked


class Table(stylekit.Dataset):
    """CSV, TSV or JSON Lines, with a column for each style, or a text and a style column."""

    def __init__(
        self,
        *,
        path: Path | None = None,
        train: Path | None = None,
        dev: Path | None = None,
        test: Path | None = None,
        columns: dict[str, str | Headers] | list[str] | None = None,
        text_column: str | None = None,
        style_column: str | None = None,
        styles: dict[str, str] | list[str] | None = None,
        encoding: str = "utf-8",
        delimiter: Annotated[str, Field(pattern=r'^[^"\r\n ]$')] | None = None,
        quoted: bool | Literal["auto"] = "auto",
        split_seed: int = 0,
        dev_size: Size = None,
        test_size: Size = None,
    ) -> None:
        self.splits = Splits.of("path", path, (train, dev, test), (dev_size, test_size), split_seed)
        labelled = [name for name in (text_column, style_column) if name]
        if len(labelled) != (0 if columns else 2) or (columns and styles):
            raise stylekit.StylekitError(
                'A table needs either `columns`, as in { plain = "Plain", formal = "Formal" }, '
                "or `text_column` and `style_column`, which may have `styles`."
            )
        named = columns if isinstance(columns, dict) else {name: name for name in columns or ()}
        self.columns = {s: [each] if isinstance(each, str) else each for s, each in named.items()}
        self.labels = styles if isinstance(styles, dict) else {name: name for name in styles or ()}
        required = labelled or [names[0] for names in self.columns.values()]
        if len(set(required)) < max(2, len(required)):
            raise stylekit.StylekitError(f"A table needs two or more different columns: {required}")
        # Often only the test file has the columns of further references.
        optional = [name for names in self.columns.values() for name in names[1:]]
        self.reader = RowReader(
            required, optional, encoding, delimiter, None if quoted == "auto" else quoted
        )

    def load(self) -> stylekit.Corpus:
        if self.columns:
            unseen = set(self.reader.optional)
            splits = self.splits.load(lambda path: self._read_pairs(path, unseen))
            if unseen:
                raise stylekit.StylekitError(
                    f"No file of the dataset has the column {min(unseen)!r}."
                )
            return stylekit.Corpus(list(self.columns), *splits)
        styles = {label.strip().casefold(): style for style, label in self.labels.items()}
        splits = self.splits.load(lambda path: self._read_labelled(path, styles))
        counts = Counter(style for example in splits[0] for style in example.texts)
        if missing := [style for style in styles.values() if not counts[style]]:
            raise stylekit.StylekitError(f"No training row has the style {missing[0]!r}.")
        return stylekit.Corpus(list(self.labels) or sorted(counts), *splits)

    def _read_pairs(self, path: Path, unseen: set[str]) -> list[stylekit.Example]:
        examples, skipped = [], Skipped(path)
        for line, row in self.reader.rows(path, skipped):
            unseen.difference_update(row)
            answers = {
                style: [text for name in names for text in row.get(name, ())]
                for style, names in self.columns.items()
            }
            examples += parallel(answers, line, skipped)
        skipped.show()
        return examples

    def _read_labelled(self, path: Path, styles: dict[str, str]) -> list[stylekit.Example]:
        """`styles` maps each label to its style. If the recipe names none, it grows."""
        examples, skipped = [], Skipped(path)
        for line, row in self.reader.rows(path, skipped):
            texts, labels = ([*filter(None, row.get(name, ()))] for name in self.reader.required)
            if not texts or len(labels) != 1:
                skipped.add(line, "without one style" if texts else "with no text")
                continue
            label = labels[0].casefold()
            if not self.labels:
                styles.setdefault(label, label)
                if len(styles) > MOST_STYLES:
                    raise stylekit.StylekitError(
                        f"{path}: the style column has over {MOST_STYLES} different values. "
                        "If it is the right column, list them in dataset.styles."
                    )
            if label in styles:
                examples += [stylekit.Example({styles[label]: text}) for text in texts]
            else:
                skipped.add(line, "whose style is not in dataset.styles")
        skipped.show()
        return examples
