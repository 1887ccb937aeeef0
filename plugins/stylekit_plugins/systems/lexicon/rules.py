"""Rules that replace or delete a phrase wherever it stands."""

from collections.abc import Mapping

import regex

import stylekit

LETTER = rf"[\w--{stylekit.UNSPACED}]"
TOKEN = regex.compile(rf"{LETTER}+(?:['’]{LETTER}+)*|\S\p{{M}}*", regex.V1)
Rules = Mapping[str, str]  # a phrase's tokens, with a space between each two -> its replacement


def tokens_of(text: str) -> list[str]:
    return [token.replace("’", "'") for token in TOKEN.findall(text)]


def apply_rules(rules: Rules, longest: int, text: str) -> str:
    """From left to right, the longest phrase first. A rule in lower case serves every case."""
    spans, words = [match.span() for match in TOKEN.finditer(text)], tokens_of(text)
    written, done, index, capital = "", 0, 0, False
    while index < len(words):
        length, new = _match(rules, words[index : index + longest])
        start, end = spans[index][0], spans[index + length - 1][1]
        gap, new = text[done:start], text[start:end] if new is None else new
        opening = not any(map(str.isalnum, written))
        if new and not (opening and index and new in ",;:"):  # no comma is left to open the line
            new = new[0].upper() + new[1:] if capital else new
            opened = written.endswith(("(", "[", "“", '"')) and not text[:done].endswith(
                written[-1]
            )
            written, capital = written + ("" if opened or not written else gap) + new, False
        elif opening:
            capital |= text[start].isupper()
        done, index = end, index + length
    return written


def _match(rules: Rules, words: list[str]) -> tuple[int, str | None]:
    """How many of the words the best rule covers, and what it writes."""
    for length in range(len(words), 0, -1):
        phrase = " ".join(words[:length])
        if phrase in rules:
            return length, rules[phrase]
        if (new := rules.get(phrase.lower())) is not None:
            if phrase.isupper() and len(phrase) > 1:
                return length, new.upper()
            return length, new[:1].upper() + new[1:] if phrase[0].isupper() else new
    return 1, None
