import re
from collections.abc import Sequence

import stylekit


@stylekit.tokenizers.register("starter")
class Starter(stylekit.Tokenizer):
    """Words and marks, each with the white space before it."""

    # The base class takes the options `min_count` and `max_size`, and makes the vocabulary.

    def split(self, text: str) -> list[str]:
        return re.findall(r"\s*\w+|\s*[^\w\s]|\s+", text)

    def join(self, tokens: Sequence[str]) -> str:
        """`join(split(text))` must be `text` exactly."""
        return "".join(tokens)
