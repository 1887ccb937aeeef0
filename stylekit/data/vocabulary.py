"""The mapping between tokens and their ids."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

# These ids have no spelling, so no text can be mistaken for one of them.
PAD, UNKNOWN, START, END = range(4)
RESERVED = 4  # the number of those ids, and so the id of the first real token


class Vocabulary:
    """Numbers tokens in the order given, after the reserved ids.

    `ids` maps a token to its id, and indexing the vocabulary maps an id to its token.
    """

    def __init__(self, tokens: Sequence[str] = ()) -> None:
        self.tokens = list(tokens)
        self.ids = {token: index for index, token in enumerate(self.tokens, RESERVED)}

    @classmethod
    def from_counts(cls, counts: Counter[str], min_count: int, max_size: int) -> "Vocabulary":
        """Keep up to `max_size` tokens that occur at least `min_count` times, commonest first."""
        ranked = sorted(counts, key=lambda token: (-counts[token], token))
        return cls([token for token in ranked[:max_size] if counts[token] >= min_count])

    @cached_property
    def alphabet(self) -> frozenset[str]:
        """The characters that occur in any of the tokens."""
        return frozenset("".join(self.tokens))

    def __len__(self) -> int:
        return RESERVED + len(self.tokens)

    def __getitem__(self, index: int) -> str:
        if index < RESERVED:
            raise IndexError(f"The reserved id {index} has no spelling.")
        return self.tokens[index - RESERVED]
