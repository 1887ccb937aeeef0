"""Undoing edits that damage what a model cannot know, such as names, numbers and markup."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import regex

from stylekit.data.diff import diff
from stylekit.data.vocabulary import Vocabulary

GAP = regex.compile(r"(?<! ) *[^\S ]\s*")  # a tab or the like, with the spaces around it
BRACKETS = ("()", "[]", "{}", "（）", "「」", "『』", "《》")
LOWER_CASE = "lower_case"
CAPITALISED = "capitalised"
SYMBOLS = "symbols"  # emoji and the like


@dataclass(frozen=True)
class RareText:
    """What the training pairs show about text that a model has seldom or never seen."""

    # The kinds of such text that a rewrite must keep. The default is for pairs that do not show it.
    kept_kinds: Sequence[str] = (CAPITALISED, SYMBOLS)
    # The symbols that are not rare, so that the model has learnt what to do with each.
    common_symbols: str = ""


def word_kind(token: str) -> str | None:
    """Return a word's kind, or None for a number, a mark or a word in a script with no capitals."""
    word = token.strip()
    if not (word.isalpha() and word.lower().islower()):
        return None
    return LOWER_CASE if word.islower() else CAPITALISED


def keep_unknown(
    source: Sequence[str],
    written: list[str],
    vocabulary: Vocabulary,
    kept_kinds: Collection[str] = RareText.kept_kinds,
) -> list[str]:
    """Undo any edit that lost an unknown token of the source, or broke a pair of brackets.

    Args:
        source: The source's tokens.
        written: The rewrite's tokens.
        vocabulary: The tokens that the model knows.
        kept_kinds: The kinds of word to protect. An unknown word of another kind may be replaced,
            if it is in the vocabulary's own alphabet. That is often the very point of a rewrite.

    Returns:
        The rewrite's tokens, with the source's in place of each such edit.
    """

    def replaceable(token: str) -> bool:
        kind = word_kind(token)
        in_alphabet = set(token.lower()) <= vocabulary.alphabet
        return kind is not None and kind not in kept_kinds and in_alphabet

    removed = Counter(source) - Counter(written)
    unknown = {token for token in removed if token not in vocabulary.ids}
    protected = {token for token in unknown if not replaceable(token)}
    for pair in BRACKETS:
        if _bracket_faults(source, pair) != _bracket_faults(written, pair):
            protected |= unknown | {token for token in removed if set(token) & set(pair)}
    return _undo_edits(source, written, protected) if protected else written


def keep_spacing(source: str, rewrite: str) -> str:
    """Restore the source's spaces around each tab or similar character in the rewrite.

    They can change because a punctuation token brings a space of its own.
    """
    gaps = GAP.findall(source)
    if len(GAP.findall(rewrite)) != len(gaps):
        return rewrite
    return GAP.sub(lambda _: gaps.pop(0), rewrite)


def _bracket_faults(tokens: Sequence[str], pair: str) -> tuple[int, int]:
    """Count how many more brackets of this kind open than close, and how many are empty."""
    text = "".join(tokens).replace(" ", "")
    return text.count(pair[0]) - text.count(pair[1]), text.count(pair)


def _undo_edits(source: Sequence[str], written: list[str], protected: set[str]) -> list[str]:
    """Undo the edits that remove any of the `protected` tokens from the source."""
    tokens: list[str] = []
    for _, source_start, source_end, start, end in diff(source, written):
        original = source[source_start:source_end]
        tokens += written[start:end] if protected.isdisjoint(original) else original
    return tokens
