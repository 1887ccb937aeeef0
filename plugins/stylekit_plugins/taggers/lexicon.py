"""TextBlob's tagger, whose lexicon comes with the package."""

from collections.abc import Sequence
from importlib.metadata import version

import stylekit


class LexiconTagger(stylekit.Tagger):
    """English Penn Treebank tags from a lexicon and suffix rules. It needs no download."""

    def tag(self, sentences: Sequence[Sequence[str]]) -> list[list[str]]:
        from textblob.en import parser

        return [[tag for _, tag in parser.find_tags(sentence)] for sentence in sentences]

    def version(self) -> str:
        return version("textblob")
