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
        self.base, self.pieces = base, pieces_of(base)

    def split(self, text: str) -> list[str]:
        text = f" {text}"  # so that a first word has the pieces that it has elsewhere
        tokens, at = [], 0
        for run, spelt, end in self._runs(text):
            # T5, for one, has no piece for { and reads two spaces as one.
            start = at if text.startswith(spelt, at) else text.find(spelt, at, end)
            if spelt and start >= 0:
                tokens += [text[at:start], *run]
                at = start + len(spelt)
        return list(filter(None, [*tokens, text[at:]]))

    def join(self, tokens: Sequence[str]) -> str:
        runs = groupby(tokens, self._is_fragment)
        parts = (self._spelt(list(run)) if fragments else "".join(run) for fragments, run in runs)
        return "".join(parts).removeprefix(" ")

    def fit(self, texts: Sequence[str]) -> None:
        """Every piece is kept, with the training text's commonest first."""
        counts = Counter(token for text in texts for token in self.split(text))
        self.vocabulary = stylekit.Vocabulary(sorted(self.pieces.ids, key=lambda t: -counts[t]))

    def load(self, folder: Path) -> None:
        super().load(folder)
        if not self.vocabulary.ids.keys() <= self.pieces.ids.keys():
            raise stylekit.StylekitError(
                f"{self.base} has other pieces than the model that {folder.parent} was made with."
            )

    def _runs(self, text: str) -> Iterator[tuple[list[str], str, int]]:
        """Each piece or run of fragments, with the text that it spells and where that ends."""
        read = self.pieces.tokenizer.backend_tokenizer.encode(text, add_special_tokens=False)
        spellings = (self.pieces.spellings.get(piece, "") for piece in read.ids)
        found = zip(spellings, (end for _, end in read.offsets), strict=True)
        for fragments, group in groupby(found, lambda each: self._is_fragment(each[0])):
            if fragments:
                run, ends = map(list, zip(*group, strict=True))
                yield run, self._spelt(run), ends[-1]
            else:
                yield from (([token], token, end) for token, end in group)

    def _is_fragment(self, token: str) -> bool:
        return token.startswith(FRAGMENT) and token in self.pieces.ids

    def _spelt(self, fragments: list[str]) -> str:
        return self.pieces.spell([token.removeprefix(FRAGMENT) for token in fragments])
