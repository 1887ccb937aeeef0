"""A tagger gives each token a label, such as its part of speech."""

from abc import ABC, abstractmethod
from collections.abc import Sequence


class Tagger(ABC):
    """Built as `Tagger(*, options)`. It loads its model on first use, not in the constructor."""

    @abstractmethod
    def tag(self, sentences: Sequence[Sequence[str]]) -> list[list[str]]:
        """A tag for each token, or "" for none. No sentence and no token is empty."""

    def version(self) -> str:
        """Anything beside the options and the code that changes the tags. It keys their cache."""
        return ""
