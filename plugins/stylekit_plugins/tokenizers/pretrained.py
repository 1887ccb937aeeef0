"""A pretrained model's own tokenizer, held to giving any text back exactly."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

import stylekit
from stylekit.hub import Base
from stylekit_plugins.tokenizers.pieces import FRAGMENT, pieces_of


class PretrainedTokenizer(stylekit.Tokenizer):
    """A Hugging Face model's pieces. Text that they would change is kept, as a rare word.

    The vocabulary has all of the model's pieces. `seq2seq` and `prompted` bring this tokenizer
    themselves.

    Options:
        base: A Hugging Face name, perhaps with @REVISION, or a folder.
    """

    def __init__(self, *, base: Base) -> None:
        self.base = base
        self.pieces = pieces_of(base)

    def split(self, text: str) -> list[str]:
        text = f" {text}"  # so that a first word has the pieces that it has elsewhere
        tokens = []
        done = 0
        for run, decoded, end in self._runs(text):
            # T5, for one, has no piece for { and reads two spaces as one.
            start = done if text.startswith(decoded, done) else text.find(decoded, done, end)
            if decoded and start >= 0:
                tokens += [text[done:start], *run]
                done = start + len(decoded)
        return list(filter(None, [*tokens, text[done:]]))

    def join(self, tokens: Sequence[str]) -> str:
        runs = groupby(tokens, self._is_fragment)
        parts = (self._decode(list(run)) if fragments else "".join(run) for fragments, run in runs)
        return "".join(parts).removeprefix(" ")

    def fit(self, texts: Sequence[str]) -> None:
        """Build a vocabulary of every piece, with the training text's commonest first."""
        counts = Counter(token for text in texts for token in self.split(text))
        self.vocabulary = stylekit.Vocabulary(sorted(self.pieces.ids, key=lambda t: -counts[t]))

    def load(self, folder: Path) -> None:
        super().load(folder)
        if not self.vocabulary.ids.keys() <= self.pieces.ids.keys():
            raise stylekit.StylekitError(
                f"{self.base} has other pieces than the model that {folder.parent} was made with."
            )

    def _runs(self, text: str) -> Iterator[tuple[list[str], str, int]]:
        """Yield each piece or run of byte fragments, with its text and where that ends."""
        encoding = self.pieces.tokenizer.backend_tokenizer.encode(text, add_special_tokens=False)
        spellings = (self.pieces.spellings.get(piece, "") for piece in encoding.ids)
        tokens = zip(spellings, (end for _, end in encoding.offsets), strict=True)
        for fragments, group in groupby(tokens, lambda entry: self._is_fragment(entry[0])):
            if fragments:
                run, ends = map(list, zip(*group, strict=True))
                yield run, self._decode(run), ends[-1]
            else:
                yield from (([token], token, end) for token, end in group)

    def _is_fragment(self, token: str) -> bool:
        return token.startswith(FRAGMENT) and token in self.pieces.ids

    def _decode(self, fragments: list[str]) -> str:
        return self.pieces.spell([token.removeprefix(FRAGMENT) for token in fragments])
