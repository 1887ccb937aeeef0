"""Finding test sentences in training text, whatever their case or spacing."""

import hashlib
from collections.abc import Iterable

import numpy as np

from stylekit.data.corpus import Corpus


def fingerprints(texts: Iterable[str]) -> np.ndarray:
    """A 64-bit hash of each text. Run folders keep these, so they must never change."""
    plain = ("".join(text.casefold().split()).encode() for text in texts)
    digests = b"".join(hashlib.blake2b(text, digest_size=8).digest() for text in plain)
    return np.frombuffer(digests, dtype="<i8")


def training_fingerprints(corpus: Corpus) -> np.ndarray:
    return np.unique(fingerprints(text for row in corpus.train for text in row.texts.values()))


def count_seen(texts: Iterable[str], seen: np.ndarray) -> int:
    return int(np.isin(fingerprints(texts), seen).sum())
