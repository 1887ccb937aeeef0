"""Rules that replace or delete a phrase wherever it stands."""

import unicodedata
from collections.abc import Iterator, Mapping

import regex

import stylekit
from stylekit_plugins.systems.lexicon.casing import USUAL, Casing

LETTER = rf"[\w--{stylekit.UNSPACED}]"
# An address, a number such as 2.50 and a word such as U-turn each stay whole.
WORD = rf"https?://\S*[\w/]|{LETTER}+(?:(?:['’@-]|\.(?=[\p{{Ll}}\d])|(?<=\d)[,:/](?=\d)){LETTER}+)*"
TOKEN = regex.compile(rf"{WORD}|\S\p{{M}}*", regex.V1)
PAUSES = set(",;:")
STOPS = set(".!?")
Rules = Mapping[str, str]  # a phrase's tokens, with a space between each two -> its replacement


def tokens_of(text: str) -> list[str]:
    """Split a text into the words and marks that rules match, each in its `normal` form."""
    return list(map(normal, TOKEN.findall(text)))


def normal(text: str) -> str:
    """Straighten a text's apostrophes, and join each letter to its accents (Unicode's NFC)."""
    return unicodedata.normalize("NFC", text.replace("’", "'"))


def apply_rules(rules: Rules, longest: int, text: str, casing: Casing = USUAL) -> str:
    """Rewrite a text by the rules, whose longest phrase has `longest` tokens.

    Where words are deleted, the spaces, punctuation and capital around them are repaired.
    """
    written: list[tuple[str, str]] = []  # each piece, after its white space
    deleted: tuple[str, str] | None = None  # the first piece that has gone since the last one kept
    for gap, old, new in _pieces(rules, longest, text, casing):
        if not new:
            deleted = deleted or (gap, old)
            continue
        if deleted:
            last = written[-1][1] if written else "."
            if (new in PAUSES and last in PAUSES | STOPS) or (new in STOPS and last in STOPS):
                continue
            if new in STOPS and last in PAUSES:
                written.pop()
            if last in STOPS and deleted[1][0].isupper():
                new = casing.capitalised(new)
            gap = deleted[0] if gap or not written else ""
            deleted = None
        written.append((gap, new))
    return "".join(gap + piece for gap, piece in written)


def _pieces(
    rules: Rules, longest: int, text: str, casing: Casing
) -> Iterator[tuple[str, str, str]]:
    """Yield each piece of a text in order: the space before it, its text, and its new text."""
    spans = [match.span() for match in TOKEN.finditer(text)]
    words = tokens_of(text)
    index = 0
    done = 0  # characters of the text that have been yielded
    while index < len(words):
        length, new = _match(rules, words[index : index + longest], casing)
        start = spans[index][0]
        end = spans[index + length - 1][1]
        yield text[done:start], text[start:end], text[start:end] if new is None else new
        index = index + length
        done = end


def _match(rules: Rules, words: list[str], casing: Casing) -> tuple[int, str | None]:
    """Return the length and the replacement of the longest rule that the words begin with.

    A rule in lower case matches any case, which its replacement then follows. If no rule matches,
    the result is (1, None).
    """
    for length in range(len(words), 0, -1):
        phrase = " ".join(words[:length])
        if phrase in rules:  # a rule that changes nothing must not change the spelling either
            return length, None if rules[phrase] == phrase else rules[phrase]
        new = rules.get(casing.lower(phrase))
        if new is not None:
            if phrase.isupper() and len(phrase) > 1:
                return length, casing.upper(new)
            return length, casing.capitalised(new) if phrase[0].isupper() else new
    return 1, None
