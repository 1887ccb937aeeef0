"""Undoing the harm that a model does around what it cannot know: names, numbers and markup."""

from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher

import regex

from stylekit.data.vocabulary import Vocabulary

GAP = regex.compile(r"(?<! ) *[^\S ]\s*")
BRACKETS = ("()", "[]", "{}", "（）", "「」", "『』", "《》")


def keep_unknown(
    source: Sequence[str],
    written: list[str],
    vocabulary: Vocabulary,
    replace_capitalised: bool = False,
) -> list[str]:
    """The written tokens, with any edit undone that lost such a token, or broke a pair of brackets.

    An unknown lower-case word in the vocabulary's own letters may go: replacing rare words is
    often the very point of a rewrite. A capitalised one is more often a name.
    """

    def may_go(token: str) -> bool:
        word = token.lower() if replace_capitalised else token
        return word.islower() and word.strip().isalpha() and set(word) <= vocabulary.alphabet

    fewer = Counter(source) - Counter(written)
    unknown = {token for token in fewer if token not in vocabulary.ids}
    lost = {token for token in unknown if not may_go(token)}
    for pair in BRACKETS:
        if _faults(source, pair) != _faults(written, pair):
            lost |= unknown | {token for token in fewer if set(token) & set(pair)}
    return _undone(source, written, lost) if lost else written


def keep_spacing(source: str, rewrite: str) -> str:
    """With the source's spaces around each tab or the like. A mark brings a space of its own."""
    gaps = GAP.findall(source)
    if len(GAP.findall(rewrite)) != len(gaps):
        return rewrite
    return GAP.sub(lambda _: gaps.pop(0), rewrite)


def _faults(tokens: Sequence[str], pair: str) -> tuple[int, int]:
    """How many more brackets open than close, and how many are empty."""
    text = "".join(tokens).replace(" ", "")
    return text.count(pair[0]) - text.count(pair[1]), text.count(pair)


def _undone(source: Sequence[str], written: list[str], precious: set[str]) -> list[str]:
    """Without the edits that take any of those tokens out of the source."""
    edits = SequenceMatcher(None, source, written, autojunk=False).get_opcodes()
    pieces = (
        written[k:m] if precious.isdisjoint(source[i:j]) else source[i:j] for _, i, j, k, m in edits
    )
    return [token for piece in pieces for token in piece]
