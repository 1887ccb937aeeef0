"""A tagger plugin for stylekit."""

from collections.abc import Sequence

import stylekit


@stylekit.taggers.register("starter")
class Starter(stylekit.Tagger):
    """Tags each token by its last letters, which often show its part of speech."""

    # Each parameter after the * is a key of [tagger], checked against its type.
    def __init__(self, *, letters: int = 2) -> None:
        self.letters = letters

    def tag(self, sentences: Sequence[Sequence[str]]) -> list[list[str]]:
        """Return a tag for each token. Tags are cached, so a slow tagger runs only once."""
        return [[token[-self.letters :].lower() for token in tokens] for tokens in sentences]
