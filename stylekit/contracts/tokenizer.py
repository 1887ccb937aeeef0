"""A tokenizer cuts text into tokens, numbers them, and puts them back exactly."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from pydantic import PositiveInt

from stylekit.data.files import read_json, write_json
from stylekit.data.vocabulary import Vocabulary


class Tokenizer(ABC):
    """Built as `Tokenizer(*, options)`. Most define only `split` and `join`."""

    vocabulary: Vocabulary
    min_count, max_size = 2, 20_000

    def __init__(
        self, *, min_count: PositiveInt = min_count, max_size: PositiveInt = max_size
    ) -> None:
        self.min_count, self.max_size = min_count, max_size

    @abstractmethod
    def split(self, text: str) -> list[str]:
        """The tokens of any text. A tagger sees each without the white space around it."""

    @abstractmethod
    def join(self, tokens: Sequence[str]) -> str:
        """Given a text's tokens `as_written`, it is that text, with its spacing and case."""

    def as_written(self, text: str, tokens: list[str]) -> list[str]:
        """The text's tokens for a tagger, if `split` has been asked to change them."""
        return tokens

    def fit(self, texts: Sequence[str]) -> None:
        """Makes the vocabulary from the training text."""
        counts = Counter(token for text in texts for token in self.split(text))
        self.vocabulary = Vocabulary.from_counts(counts, self.min_count, self.max_size)

    def save(self, folder: Path) -> None:
        """Writes what `fit` learnt, as data and never as a pickle."""
        write_json(folder / "vocabulary.json", self.vocabulary.tokens)

    def load(self, folder: Path) -> None:
        self.vocabulary = Vocabulary(read_json(folder / "vocabulary.json"))
