"""The numbers that a network is built from."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Counts:
    """The sizes that the data decides. A model is built from these."""

    words: int  # V, the size of the vocabulary, including the reserved ids
    tags: int  # the number of tags, including the reserved ids, or 0 if there is no tagger
    styles: int  # the number of styles


@dataclass(frozen=True, kw_only=True)
class Sizes(Counts):
    """The data's counts and the widths that a model chose. Its parts are built from these."""

    embedding: int  # E, the width of a word's embedding
    features: int  # F, the width of an encoder's input: a word's embedding joined to its tag's
    hidden: int  # H, the width of a hidden state


STAND_IN = Counts(words=16, tags=8, styles=2)  # enough to build a model without its data
