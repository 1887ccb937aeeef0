"""Rules that replace or delete a phrase wherever it stands."""

from collections.abc import Iterator, Mapping

import regex

import stylekit

LETTER = rf"[\w--{stylekit.UNSPACED}]"
# An address, a number such as 2.50 and a word such as U-turn each stay whole.
WORD = rf"https?://\S*[\w/]|{LETTER}+(?:(?:['’@-]|\.(?=[\p{{Ll}}\d])|(?<=\d)[,:/](?=\d)){LETTER}+)*"
TOKEN = regex.compile(rf"{WORD}|\S\p{{M}}*", regex.V1)
PAUSES, STOPS = set(",;:"), set(".!?")
Rules = Mapping[str, str]  # a phrase's tokens, with a space between each two -> its replacement


def tokens_of(text: str) -> list[str]:
    return [token.replace("’", "'") for token in TOKEN.findall(text)]


def apply_rules(rules: Rules, longest: int, text: str) -> str:
    """Where words go, the spaces, marks and capital around them are put right."""
    written: list[tuple[str, str]] = []  # each piece, after its white space
    deleted: tuple[str, str] | None = None  # the first piece that has gone since the last one kept
    for gap, old, new in _pieces(rules, longest, text):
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
                new = new[0].upper() + new[1:]
            gap, deleted = deleted[0] if gap or not written else "", None
        written.append((gap, new))
    return "".join(gap + piece for gap, piece in written)


def _pieces(rules: Rules, longest: int, text: str) -> Iterator[tuple[str, str, str]]:
    """From left to right: the white space before each piece, the piece, and what it becomes."""
    spans, words = [match.span() for match in TOKEN.finditer(text)], tokens_of(text)
    index = done = 0
    while index < len(words):
        length, new = _match(rules, words[index : index + longest])
        start, end = spans[index][0], spans[index + length - 1][1]
        yield text[done:start], text[start:end], text[start:end] if new is None else new
        index, done = index + length, end


def _match(rules: Rules, words: list[str]) -> tuple[int, str | None]:
    """The longest rule's length, and what it writes. One in lower case serves every case."""
    for length in range(len(words), 0, -1):
        phrase = " ".join(words[:length])
        if phrase in rules:
            return length, rules[phrase]
        if (new := rules.get(phrase.lower())) is not None:
            if phrase.isupper() and len(phrase) > 1:
                return length, new.upper()
            return length, new[:1].upper() + new[1:] if phrase[0].isupper() else new
    return 1, None
