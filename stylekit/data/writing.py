"""Two facts about text that every part should agree on."""

import regex

# The scripts that put no spaces between words, as a class for the `regex` package.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
MARKS = regex.compile(r"\p{P}+")


def sentence_key(text: str, marks: bool = True) -> str:
    """Equal for the same sentence in any case or spacing, and without `marks` in any punctuation.

    Splits and stored hashes are made from it, so it must never change.
    """
    bare = text if marks else MARKS.sub("", text).strip() or text
    return "".join(bare.casefold().split())
