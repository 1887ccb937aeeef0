"""Finding test sentences in training text, whatever their case, spacing or punctuation."""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np
import regex

from stylekit.data.corpus import Example

MARKS = regex.compile(r"\p{P}+")


def fingerprints(texts: Iterable[str]) -> np.ndarray:
    """A 64-bit hash of each text. Run folders keep these, so they must never change."""
    plain = ("".join(text.casefold().split()).encode() for text in texts)
    digests = b"".join(hashlib.blake2b(text, digest_size=8).digest() for text in plain)
    return np.frombuffer(digests, dtype="<i8")


def split_fingerprints(examples: Iterable[Example]) -> np.ndarray:
    """Of every text and reference, without its punctuation."""
    answers = (row.answers(style) for row in examples for style in {*row.texts, *row.references})
    return np.unique(fingerprints(_unmarked(text) for texts in answers for text in texts))


def are_seen(texts: Sequence[str], seen: np.ndarray) -> np.ndarray:
    """[N]. The first release hashed texts with their punctuation, so that is tried too."""
    forms = map(_unmarked, texts), texts, (f"{text}." for text in texts)
    return np.logical_or.reduce([np.isin(fingerprints(form), seen) for form in forms])


def _unmarked(text: str) -> str:
    return MARKS.sub("", text).strip() or text
