"""Finding test sentences in training text, whatever their case, spacing or punctuation."""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np

from stylekit.data.corpus import Example
from stylekit.data.writing import sentence_key


def fingerprints(texts: Iterable[str], marks: bool) -> np.ndarray:
    """Return a 64-bit hash of each text, which ignores punctuation unless `marks` is true.

    Run folders store these hashes, so the way that they are computed must never change.
    """
    keys = (sentence_key(text, marks).encode() for text in texts)
    digests = b"".join(hashlib.blake2b(key, digest_size=8).digest() for key in keys)
    return np.frombuffer(digests, dtype="<i8")


def split_fingerprints(examples: Iterable[Example]) -> np.ndarray:
    """Return the distinct hashes of a split's texts and references, ignoring punctuation."""
    text_lists = (row.answers(style) for row in examples for style in {*row.texts, *row.references})
    return np.unique(fingerprints((text for texts in text_lists for text in texts), marks=False))


def are_seen(texts: Sequence[str], seen: np.ndarray) -> np.ndarray:
    """Return a mask [N] that is true for each text whose hash is in `seen`.

    The first release hashed texts with their punctuation, so such hashes are tried too.
    """
    with_full_stop = [f"{text}." for text in texts]
    forms = (
        fingerprints(texts, False),
        fingerprints(texts, True),
        fingerprints(with_full_stop, True),
    )
    return np.logical_or.reduce([np.isin(form, seen) for form in forms])
