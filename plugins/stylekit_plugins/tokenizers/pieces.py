"""A pretrained tokenizer's pieces, spelt as the text that they stand for."""

from functools import cache
from pathlib import Path
from typing import Any

import stylekit
from stylekit.hub import load_tokenizer

FRAGMENT = "\ufffd"  # before the name of a piece that is only some bytes of a character


class Pieces:
    """Maps between a pretrained tokenizer's ids and the text that each piece stands for.

    Special tokens are left out, and pieces that contain a line break are kept apart.
    """

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        special = {*tokenizer.all_special_ids, *tokenizer.added_tokens_decoder}
        self.line_ends: dict[int, str] = {}  # pieces with a line break, and their text before it
        self.spellings: dict[int, str] = {}  # by the tokenizer's ids
        for name, piece in sorted(tokenizer.get_vocab().items(), key=lambda item: item[1]):
            text = "" if piece in special else self.spell([name])
            if "\n" in text or "\r" in text:
                self.line_ends[piece] = text.splitlines()[0].rstrip()
            elif text:
                self.spellings[piece] = FRAGMENT + name if FRAGMENT in text else text
        # Where a piece and a fallback byte are spelt alike, the piece comes later, and wins.
        self.ids = {text: piece for piece, text in self.spellings.items()}

    def spell(self, names: list[str]) -> str:
        """Decode pieces' names to text, keeping a leading space that a decoder would drop."""
        return self.tokenizer.backend_tokenizer.decoder.decode(["a", *names])[1:]


@cache
def pieces_of(base: str | Path) -> Pieces:
    """Load the pieces of a pretrained model's tokenizer, once for each model."""
    tokenizer = load_tokenizer(base)
    if not getattr(getattr(tokenizer, "backend_tokenizer", None), "decoder", None):
        raise stylekit.StylekitError(
            f"stylekit cannot use {base}, because its tokenizer is not a fast one, as in a "
            "tokenizer.json. Marian and ByT5 have none. BART, mBART-50, T5, mT5, T5Gemma and "
            "Pegasus do."
        )
    return Pieces(tokenizer)
