"""For any script, with or without spaces."""

from collections.abc import Sequence

import regex

import stylekit


class CharacterTokenizer(stylekit.Tokenizer):
    """Characters as a reader sees them: a letter stays with its accents, and an emoji whole.

    It suits any script, with or without spaces.

    Options:
        min_count: A token that training sees fewer times is unknown, though a model may copy it.
        max_size: The most tokens in the vocabulary.
    """

    def split(self, text: str) -> list[str]:
        return regex.findall(r"\X", text)

    def join(self, tokens: Sequence[str]) -> str:
        return "".join(tokens)
