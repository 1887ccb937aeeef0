"""A dataset finds text and splits it."""

from abc import ABC, abstractmethod

from stylekit.data.corpus import Corpus


class Dataset(ABC):
    """Built as `Dataset(*, options)`. The constructor reads nothing."""

    @abstractmethod
    def load(self) -> Corpus:
        """The same text, in the same order, every time."""

    def apply_protocol(self, text: str) -> str:
        """New text, changed as `load` changes the corpus's: lower-cased, for example."""
        return text
