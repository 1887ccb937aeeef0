"""The numbers that a network is built from."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Counts:
    """What the data decides. A model is built from these."""

    words: int  # V, with the reserved ids
    tags: int  # with the reserved ids; 0 when there is no tagger
    styles: int


@dataclass(frozen=True, kw_only=True)
class Sizes(Counts):
    """The counts, and the widths that the model chose. Its parts are built from these."""

    embedding: int  # E, a word's embedding
    features: int  # F, an encoder's input: the word's embedding joined to its tag's
    hidden: int  # H


STAND_IN = Counts(words=16, tags=8, styles=2)  # enough to build a model without its data
