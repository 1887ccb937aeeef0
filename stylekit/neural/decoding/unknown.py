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
LONE_BRACKETS = "lone_brackets"  # as in "1) First", or in the smiley ":((("


@dataclass(frozen=True)
class RareText:
    """What one target style's pairs show about text that a model has seldom or never seen.

    The defaults are for a run that was trained before this was learnt.
    """

    kept_kinds: Sequence[str] = (CAPITALISED, LONE_BRACKETS)  # the kinds that a rewrite must keep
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
        kept_kinds: The kinds of text to protect. An unknown word of another kind may be replaced,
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
        if _harms_brackets("".join(source), "".join(written), pair, LONE_BRACKETS in kept_kinds):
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


def lone_brackets(text: str, pair: str) -> int:
    """Count the brackets of one kind, such as "()", that have no partner in a text."""
    unclosed = 0
    unopened = 0
    for character in text:
        if character == pair[0]:
            unclosed += 1
        elif character == pair[1] and unclosed:
            unclosed -= 1
        elif character == pair[1]:
            unopened += 1
    return unclosed + unopened


def _harms_brackets(source: str, rewrite: str, pair: str, keep_lone: bool) -> bool:
    """Return whether a rewrite empties or breaks a pair of brackets, or loses a lone one."""
    if not any(bracket in text for bracket in pair for text in (source, rewrite)):
        return False
    added = lone_brackets(rewrite, pair) - lone_brackets(source, pair)
    if added > 0 or (added < 0 and keep_lone):
        return True
    return rewrite.replace(" ", "").count(pair) != source.replace(" ", "").count(pair)


def _undo_edits(source: Sequence[str], written: list[str], protected: set[str]) -> list[str]:
    """Undo the edits that remove any of the `protected` tokens from the source."""
    tokens: list[str] = []
    for _, source_start, source_end, start, end in diff(source, written):
        original = source[source_start:source_end]
        tokens += written[start:end] if protected.isdisjoint(original) else original
    return tokens
