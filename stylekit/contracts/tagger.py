"""The contract for taggers, whose labels the encoder reads beside the words."""

from abc import ABC, abstractmethod
from collections.abc import Sequence


class Tagger(ABC):
    """Gives each token a label, such as its part of speech.

    A subclass is built as `Tagger(*, options)`. It should load its model on first use, and not in
    the constructor.
    """

    @abstractmethod
    def tag(self, sentences: Sequence[Sequence[str]]) -> list[list[str]]:
        """Return a tag for each token, or "" for none. No sentence or token given is empty."""

    def version(self) -> str:
        """Identify anything besides the options and code that changes the tags, for their cache."""
        return ""
