"""The contract for datasets, which supply the text of an experiment."""

from abc import ABC, abstractmethod

from stylekit.data.corpus import Corpus


class Dataset(ABC):
    """Finds text and divides it into training, dev and test splits.

    A subclass is built as `Dataset(*, options)`. Its constructor must read nothing.
    """

    @abstractmethod
    def load(self) -> Corpus:
        """Read the corpus. Every call must return the same text in the same order."""

    def apply_protocol(self, text: str) -> str:
        """Preprocess new text as `load` preprocesses the corpus, such as by lower-casing it."""
        return text
