"""Undoing edits that damage what a model cannot know, such as names, numbers and markup."""

from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher

import regex

from stylekit.data.vocabulary import Vocabulary

GAP = regex.compile(r"(?<! ) *[^\S ]\s*")  # a tab or the like, with the spaces around it
BRACKETS = ("()", "[]", "{}", "（）", "「」", "『』", "《》")


def keep_unknown(
    source: Sequence[str],
    written: list[str],
    vocabulary: Vocabulary,
    replace_capitalised: bool = False,
) -> list[str]:
    """Undo any edit that lost an unknown token of the source, or broke a pair of brackets.

    An unknown lower-case word in the vocabulary's own alphabet may be replaced, since replacing
    rare words is often the very point of a rewrite. A capitalised one is more often a name.

    Args:
        source: The source's tokens.
        written: The rewrite's tokens.
        vocabulary: The tokens that the model knows.
        replace_capitalised: Whether an unknown capitalised word may be replaced too.

    Returns:
        The rewrite's tokens, with the source's in place of each such edit.
    """

    def replaceable(token: str) -> bool:
        word = token.lower() if replace_capitalised else token
        return word.islower() and word.strip().isalpha() and set(word) <= vocabulary.alphabet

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
    edits = SequenceMatcher(None, source, written, autojunk=False).get_opcodes()
    tokens: list[str] = []
    for _, source_start, source_end, start, end in edits:
        original = source[source_start:source_end]
        tokens += written[start:end] if protected.isdisjoint(original) else original
    return tokens
