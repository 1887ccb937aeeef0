"""Telling which language a text is in."""

import re
from collections.abc import Iterable

MOST_CHARACTERS = 50_000  # that are read to tell
# Common in English, and rare in other languages. "is", "was" and "to" are also Dutch or Polish.
ENGLISH_WORD = re.compile("the|and|you|your|that|this|with|they|are|not|it|what|from")
ENGLISH_SHARE = 0.05  # English prose has over twice this share of those words
FEWEST_BYTES = 200  # of letters, below which a guess is not worth acting on
# English itself, Nigerian Pidgin, and py3langid's code for text in no language.
NOT_FOREIGN = ("en", "pcm", "zxx")


def language_of(texts: Iterable[str]) -> str:
    """Return the ISO 639 code of the language that some texts are likeliest to be in."""
    import py3langid

    return py3langid.classify(_start_of(texts))[0]


def foreign_language(texts: Iterable[str]) -> str | None:
    """Return the texts' language if it is clearly not English, and otherwise None."""
    distinct = dict.fromkeys(texts)
    words = re.findall(r"[^\W\d_]+", _start_of(distinct).lower())
    if len("".join(set(words)).encode()) < FEWEST_BYTES:
        return None
    if sum(bool(ENGLISH_WORD.fullmatch(word)) for word in words) >= ENGLISH_SHARE * len(words):
        return None
    language = language_of(distinct)
    return None if language in NOT_FOREIGN else language


def _start_of(texts: Iterable[str]) -> str:
    return "\n".join(text[:500] for text in texts)[:MOST_CHARACTERS]
