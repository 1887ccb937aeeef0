"""A system plugin for stylekit."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import stylekit


@stylekit.systems.register("starter")
class Starter(stylekit.System):
    """Ends each sentence with the word or mark that the target style most often ends with."""

    # Each parameter after the * is a key of the recipe's [system].
    def __init__(self, *, separator: str = " ") -> None:
        self.separator = separator
        self.endings: dict[str, str] = {}

    def rewrite(self, texts: Sequence[str], to: stylekit.Style) -> list[str]:
        """Return one line for each text. This is the only method that a system must have."""
        return [text + self.separator + self.endings.get(to.name, "") for text in texts]

    def fit(self, corpus: stylekit.Corpus, training: stylekit.Training) -> None:
        """Learn each style's commonest ending from the training text."""
        for style in corpus.styles:
            endings = Counter(text.split()[-1] for text in corpus.texts("train", style))
            self.endings[style] = max(endings, key=endings.__getitem__, default="")

    def save(self, folder: Path) -> None:
        """Write what `fit` learnt to the run's folder."""
        (folder / "endings.json").write_text(json.dumps(self.endings))

    def load(self, folder: Path) -> None:
        """Restore what `save` wrote."""
        self.endings = json.loads((folder / "endings.json").read_text())
