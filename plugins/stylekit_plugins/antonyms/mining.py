"""Antonyms from the corpus: phrases marked for one style, and those that fill their places."""

import numpy as np
from scipy import sparse

from stylekit import END, START, UNKNOWN
from stylekit_plugins.antonyms.ngrams import ORDERS, NGrams, Phrase, log_odds

# A phrase's antonyms, each with how alike their contexts are, from 0 to 1.
Antonyms = dict[Phrase, dict[Phrase, float]]

VERSION = 1  # of the method, for the cache
MARKED = 0.9  # the least log-odds, for its own style, of a phrase that is worth replacing
CONTRAST = 2.0  # the least gain in log-odds from a swap
CANDIDATES = 12
CONTEXTS = ((1, 1), (2, 1), (1, 2))  # tokens before a phrase, and after it
MOST_PHRASES = 20_000  # on either side
CHUNK = 500


def mine(source: NGrams, target: NGrams) -> Antonyms:
    marked = _phrases(source, source, target, -np.inf, -MARKED)
    others = _phrases(target, source, target, -0.3, np.inf)
    if not (marked and others):
        return {}
    ours, theirs = _context_vectors([(source, list(marked)), (target, list(others))])
    names, their_odds, antonyms = list(others), np.array(list(others.values())), {}
    rows = list(marked.items())
    for first in range(0, len(rows), CHUNK):
        cosines = (ours[first : first + CHUNK] @ theirs.T).toarray()
        for (phrase, odds), alike in zip(rows[first : first + CHUNK], cosines, strict=True):
            (allowed,) = np.nonzero((alike > 0) & (their_odds >= odds + CONTRAST))
            best = allowed[np.argsort(-alike[allowed], kind="stable")[:CANDIDATES]]
            antonyms[phrase] = {names[i]: float(alike[i]) for i in best}
    return {phrase: found for phrase, found in antonyms.items() if found}


def _phrases(
    style: NGrams, source: NGrams, target: NGrams, least: float, most: float
) -> dict[Phrase, float]:
    """The style's common phrases whose log-odds are in a range, with those log-odds."""
    fewest = min(10, 3 + len(style.tokens) // 100_000)
    found = {
        phrase: odds
        for phrase, count in style.counts.items()
        if count >= fewest
        and not {START, END, UNKNOWN}.intersection(phrase)
        and least <= (odds := log_odds(phrase, source, target)) <= most
    }
    commonest = sorted(found, key=style.counts.__getitem__, reverse=True)[:MOST_PHRASES]
    return {phrase: found[phrase] for phrase in commonest}


def _context_vectors(sides: list[tuple[NGrams, list[Phrase]]]) -> list[sparse.csr_array]:
    """For each side, a row of unit length for each phrase, with a column for each context."""
    columns: dict[tuple[Phrase, Phrase], int] = {}
    entries = []
    for style, phrases in sides:
        tokens, rows = tuple(style.tokens), {phrase: row for row, phrase in enumerate(phrases)}
        found: list[tuple[int, int]] = []
        for n in ORDERS:
            for start in range(2, len(tokens) - n):
                if (row := rows.get(tokens[start : start + n])) is not None:
                    for before, after in CONTEXTS:
                        around = (
                            tokens[start - before : start],
                            tokens[start + n : start + n + after],
                        )
                        found.append((row, columns.setdefault(around, len(columns))))
        entries.append(np.array(found).T)
    vectors = []
    for (_, phrases), (rows_of, columns_of) in zip(sides, entries, strict=True):
        shape = len(phrases), len(columns)
        counts = sparse.csr_array((np.ones(len(rows_of)), (rows_of, columns_of)), shape=shape)
        # The roots of shares, so that one common context does not decide.
        vectors.append(sparse.csr_array(counts / counts.sum(1)[:, None]).sqrt())
    return vectors
