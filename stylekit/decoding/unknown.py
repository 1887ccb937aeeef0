"""Keeping what a model cannot know: names, numbers, markup and other scripts."""

from collections.abc import Sequence
from difflib import SequenceMatcher

from stylekit.data.vocabulary import Vocabulary


def keep_unknown(source: Sequence[str], written: list[str], vocabulary: Vocabulary) -> list[str]:
    """The written tokens, with any edit undone that lost such a token of the source.

    An unknown lower-case word in the vocabulary's own letters may go: replacing rare words is
    often the very point of a rewrite.
    """
    lost = {
        token
        for token in set(source).difference(written)
        if token not in vocabulary.ids
        and not (token.islower() and token.strip().isalpha() and set(token) <= vocabulary.alphabet)
    }
    if not lost:
        return written
    edits = SequenceMatcher(None, source, written, autojunk=False).get_opcodes()
    pieces = (
        written[k:m] if lost.isdisjoint(source[i:j]) else source[i:j] for _, i, j, k, m in edits
    )
    return [token for piece in pieces for token in piece]
