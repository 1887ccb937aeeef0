"""Tokens and their ids."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

# These ids have no spelling, so no text can be mistaken for one of them.
PAD, UNKNOWN, START, END = range(4)
RESERVED = 4


class Vocabulary:
    """The reserved ids, and then an id for each token, commonest first."""

    def __init__(self, tokens: Sequence[str] = ()) -> None:
        self.tokens = list(tokens)
        self.ids = {token: index for index, token in enumerate(self.tokens, RESERVED)}

    @classmethod
    def from_counts(cls, counts: Counter[str], min_count: int, max_size: int) -> "Vocabulary":
        ranked = sorted(counts, key=lambda token: (-counts[token], token))
        return cls([token for token in ranked[:max_size] if counts[token] >= min_count])

    @cached_property
    def alphabet(self) -> frozenset[str]:
        return frozenset("".join(self.tokens))

    def __len__(self) -> int:
        return RESERVED + len(self.tokens)

    def __getitem__(self, index: int) -> str:
        if index < RESERVED:
            raise IndexError(f"The reserved id {index} has no spelling.")
        return self.tokens[index - RESERVED]
