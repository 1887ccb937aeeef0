"""The contract for tokenizers, which convert between text and tokens."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from pydantic import PositiveInt

from stylekit.data.files import read_json, write_json
from stylekit.data.vocabulary import Vocabulary


class Tokenizer(ABC):
    """Splits text into tokens, keeps their vocabulary, and joins tokens back into the exact text.

    A subclass is built as `Tokenizer(*, options)`. Most define only `split` and `join`.
    """

    vocabulary: Vocabulary  # set by `fit` or `load`
    min_count = 2  # how often a token must occur in training to enter the vocabulary
    max_size = 20_000  # the most tokens that the vocabulary may have

    def __init__(
        self, *, min_count: PositiveInt = min_count, max_size: PositiveInt = max_size
    ) -> None:
        self.min_count = min_count
        self.max_size = max_size

    @abstractmethod
    def split(self, text: str) -> list[str]:
        """Split any text into tokens. A tagger sees each without the white space around it."""

    @abstractmethod
    def join(self, tokens: Sequence[str]) -> str:
        """Join tokens into text. The result of `as_written` must give the original text exactly."""

    def as_written(self, text: str, tokens: list[str]) -> list[str]:
        """Return the tokens as `text` spells them, for the tagger.

        Override this if `split` can change tokens, for example by lower-casing them.
        """
        return tokens

    def fit(self, texts: Sequence[str]) -> None:
        """Build the vocabulary from the training text."""
        counts = Counter(token for text in texts for token in self.split(text))
        self.vocabulary = Vocabulary.from_counts(counts, self.min_count, self.max_size)

    def save(self, folder: Path) -> None:
        """Write what `fit` learnt to `folder`, as plain data and never as a pickle."""
        write_json(folder / "vocabulary.json", self.vocabulary.tokens)

    def load(self, folder: Path) -> None:
        """Restore what `save` wrote to `folder`."""
        self.vocabulary = Vocabulary(read_json(folder / "vocabulary.json"))
