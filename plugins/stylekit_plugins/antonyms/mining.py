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
    """Find antonyms for the phrases that mark the source style.

    A phrase's antonyms are the phrases of the target style that occur in the most similar contexts,
    and that lean clearly further towards that style.
    """
    marked = _phrases(source, source, target, -np.inf, -MARKED)
    candidates = _phrases(target, source, target, -0.3, np.inf)
    if not (marked and candidates):
        return {}
    marked_vectors, candidate_vectors = _context_vectors(
        [(source, list(marked)), (target, list(candidates))]
    )
    candidate_phrases = list(candidates)
    candidate_odds = np.array(list(candidates.values()))
    antonyms = {}
    rows = list(marked.items())
    for first in range(0, len(rows), CHUNK):
        cosines = (marked_vectors[first : first + CHUNK] @ candidate_vectors.T).toarray()
        for (phrase, odds), similarity in zip(rows[first : first + CHUNK], cosines, strict=True):
            (allowed,) = np.nonzero((similarity > 0) & (candidate_odds >= odds + CONTRAST))
            best = allowed[np.argsort(-similarity[allowed], kind="stable")[:CANDIDATES]]
            antonyms[phrase] = {candidate_phrases[i]: float(similarity[i]) for i in best}
    return {phrase: swaps for phrase, swaps in antonyms.items() if swaps}


def _phrases(
    style: NGrams, source: NGrams, target: NGrams, least: float, most: float
) -> dict[Phrase, float]:
    """Return the style's common phrases whose log-odds are in a range, with those log-odds."""
    min_count = min(10, 3 + len(style.tokens) // 100_000)
    in_range = {}
    for phrase, count in style.counts.items():
        if count >= min_count and {START, END, UNKNOWN}.isdisjoint(phrase):
            odds = log_odds(phrase, source, target)
            if least <= odds <= most:
                in_range[phrase] = odds
    commonest = sorted(in_range, key=style.counts.__getitem__, reverse=True)[:MOST_PHRASES]
    return {phrase: in_range[phrase] for phrase in commonest}


def _context_vectors(sides: list[tuple[NGrams, list[Phrase]]]) -> list[sparse.csr_array]:
    """Build a matrix for each style, with a unit row per phrase and a column per context."""
    columns: dict[tuple[Phrase, Phrase], int] = {}
    entries = []
    for style, phrases in sides:
        tokens = tuple(style.tokens)
        rows = {phrase: row for row, phrase in enumerate(phrases)}
        occurrences: list[tuple[int, int]] = []
        for n in ORDERS:
            for start in range(2, len(tokens) - n):
                row = rows.get(tokens[start : start + n])
                if row is not None:
                    for before, after in CONTEXTS:
                        context = (
                            tokens[start - before : start],
                            tokens[start + n : start + n + after],
                        )
                        occurrences.append((row, columns.setdefault(context, len(columns))))
        entries.append(np.array(occurrences).T)
    vectors = []
    for (_, phrases), (rows_of, columns_of) in zip(sides, entries, strict=True):
        shape = len(phrases), len(columns)
        counts = sparse.csr_array((np.ones(len(rows_of)), (rows_of, columns_of)), shape=shape)
        # The roots of shares, so that one common context does not decide.
        vectors.append(sparse.csr_array(counts / counts.sum(1)[:, None]).sqrt())
    return vectors
