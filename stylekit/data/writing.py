"""Shared definitions of which scripts lack spaces, and of when two sentences are the same."""

import regex

# The scripts that put no spaces between words, as a class for the `regex` package.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
MARKS = regex.compile(r"\p{P}+")


def sentence_key(text: str, marks: bool = True) -> str:
    """Return a key that is equal for the same sentence in any case or spacing.

    If `marks` is false, the key ignores punctuation too. Splits and stored hashes are made from
    this key, so it must never change.
    """
    kept = text if marks else MARKS.sub("", text).strip() or text
    return "".join(kept.casefold().split())
