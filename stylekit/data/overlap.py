"""Finding test sentences in training text, whatever their case, spacing or punctuation."""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np

from stylekit.data.corpus import Example
from stylekit.data.writing import sentence_key


def fingerprints(texts: Iterable[str], marks: bool) -> np.ndarray:
    """A 64-bit hash of each text. Run folders keep these, so they must never change."""
    keys = (sentence_key(text, marks).encode() for text in texts)
    digests = b"".join(hashlib.blake2b(key, digest_size=8).digest() for key in keys)
    return np.frombuffer(digests, dtype="<i8")


def split_fingerprints(examples: Iterable[Example]) -> np.ndarray:
    """Of every text and reference, without its punctuation."""
    answers = (row.answers(style) for row in examples for style in {*row.texts, *row.references})
    return np.unique(fingerprints((text for texts in answers for text in texts), marks=False))


def are_seen(texts: Sequence[str], seen: np.ndarray) -> np.ndarray:
    """[N]. The first release hashed texts with their punctuation, so that is tried too."""
    stopped = [f"{text}." for text in texts]
    forms = fingerprints(texts, False), fingerprints(texts, True), fingerprints(stopped, True)
    return np.logical_or.reduce([np.isin(form, seen) for form in forms])
