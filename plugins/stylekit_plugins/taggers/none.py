"""For a language with no tagger, or to measure what tags are worth."""

from collections.abc import Sequence

import stylekit


class NoTagger(stylekit.Tagger):
    """No tags: the model reads words alone.

    Use it for a language with no tagger, or to measure what tags are worth.
    """

    def tag(self, sentences: Sequence[Sequence[str]]) -> list[list[str]]:
        return [[""] * len(sentence) for sentence in sentences]
