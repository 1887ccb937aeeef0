"""A user's own plain text files, with a sentence on each line."""

from pathlib import Path

import stylekit
from stylekit_plugins.datasets.splits import ENCODING, Size, Skipped, Splits, parallel

Files = dict[str, Path | list[Path]]


class Aligned(stylekit.Dataset):
    """A text file for each style, matching line by line. A list of files gives more references."""

    def __init__(
        self,
        *,
        files: Files | None = None,
        train: Files | None = None,
        dev: Files | None = None,
        test: Files | None = None,
        keep_unpaired: bool = False,
        encoding: str = "utf-8",
        split_seed: int = 0,
        dev_size: Size = None,
        test_size: Size = None,
    ) -> None:
        self.splits = Splits.of(
            "files", files, (train, dev, test), (dev_size, test_size), split_seed
        )
        self.styles, self.encoding = list(self.splits.given["train"]), encoding
        self.keep_unpaired = keep_unpaired

    def load(self) -> stylekit.Corpus:
        def read(files: Files, split: str) -> list[stylekit.Example]:
            lists = {s: each if isinstance(each, list) else [each] for s, each in files.items()}
            return self._read([(style, path) for style in lists for path in lists[style]], split)

        return stylekit.Corpus(self.styles, *self.splits.load(read))

    def _read(self, files: list[tuple[str, Path]], split: str) -> list[stylekit.Example]:
        if not files:
            return []
        columns = stylekit.read_aligned([path for _, path in files], self.encoding, ENCODING)
        rows = []
        for number, row in enumerate(zip(*columns, strict=True), 1):
            answers: dict[str, list[str]] = {}
            for (style, _), line in zip(files, row, strict=True):
                answers.setdefault(style, []).append(line.strip())
            rows.append((number, answers))
        return parallel(rows, split, self.keep_unpaired, Skipped(files[0][1]))


class Unpaired(Aligned):
    """A text file, or a list of them, for each style. The lines are not pairs."""

    def _read(self, files: list[tuple[str, Path]], split: str) -> list[stylekit.Example]:
        examples = []
        for style, path in files:
            skipped = Skipped(path)
            (lines,) = stylekit.read_aligned([path], self.encoding, ENCODING)
            if not lines:
                raise stylekit.StylekitError(f"{path} has no text.")
            for number, line in enumerate(lines, 1):
                if line.strip():
                    examples.append(stylekit.Example({style: line.strip()}))
                else:
                    skipped.add(number, "with no text")
            skipped.show()
        return examples
