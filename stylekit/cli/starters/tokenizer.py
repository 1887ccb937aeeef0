"""A tokenizer plugin for stylekit."""

import re
from collections.abc import Sequence

import stylekit


@stylekit.tokenizers.register("starter")
class Starter(stylekit.Tokenizer):
    """Words and marks, each with the white space before it."""

    # The base class takes the options `min_count` and `max_size`, and makes the vocabulary.

    def split(self, text: str) -> list[str]:
        """Split any text into tokens, none of which is empty."""
        return re.findall(r"\s*\w+|\s*[^\w\s]|\s+", text)

    def join(self, tokens: Sequence[str]) -> str:
        """Join tokens into text, so that `join(split(text))` is exactly `text`."""
        return "".join(tokens)
