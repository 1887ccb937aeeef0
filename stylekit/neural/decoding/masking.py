"""Hiding from a model the characters that it cannot read, and putting them back in its rewrite.

A model that meets an unknown character may lose its place. So it rewrites the text without them:

    source      ✅ Muñoz didn't paint {it}
    shown       Munoz didn't paint it
    rewrite     Munoz did not paint it
    restored    ✅ Muñoz did not paint {it}
"""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import regex

from stylekit.data.diff import diff
from stylekit.data.writing import UNSPACED

CHARACTER = regex.compile(r"\X")  # as a reader sees it: a letter with its accents, a whole emoji
SYMBOL = regex.compile(r"[\p{So}\p{Extended_Pictographic}]")
ACCENTS = regex.compile(r"\p{M}")
LETTER = regex.compile(rf"[\p{{L}}--{UNSPACED}]", regex.V1)  # of a script that parts its words
WORD = regex.compile(rf"[\w--{UNSPACED}]+|\S", regex.V1)
# In a text's pattern, "x" is a hidden character, " " is a space and "." is any other.
HIDDEN_RUN = regex.compile(r"(?<! ) *x[x ]*")
CLOSING = tuple(".,;:!?)")  # no space is left before these


class Gap(NamedTuple):
    """A stretch of the source that the model is not shown."""

    start: int  # where its stand-in starts in the shown text
    stand_in: str  # a plainer character, a space, or nothing
    original: str  # the source's own text, with the spaces around it


@dataclass(frozen=True)
class Masked:
    """A source as a model is shown it, and what was taken out."""

    original: str  # the source as it was given
    text: str  # what the model is shown
    gaps: list[Gap]  # in the order of the text

    def restore(self, rewrite: str) -> str:
        """Put each gap's text back into a rewrite of `text`, by the words that it stood beside."""
        moved = _alignment(self.text, rewrite)
        restored = ""
        done = 0
        for gap in self.gaps:
            position = self._position(gap, moved, len(rewrite))
            if position is None:
                continue
            restored += rewrite[done:position]
            done = max(done, position)
            if gap.stand_in.strip():
                done += len(gap.stand_in)
            # The gap brings its own spaces.
            if gap.stand_in == " " and rewrite.startswith(" ", done):
                done += 1
            if gap.original.startswith(" "):
                restored = restored.rstrip(" ")
            elif gap.stand_in == " ":
                restored = restored.removesuffix(" ")
            restored += gap.original
        return restored + rewrite[done:]

    def _position(self, gap: Gap, moved: dict[int, int], length: int) -> int | None:
        """Return a gap's place in the rewrite, or None if it was part of a word that has gone."""
        end = gap.start + len(gap.stand_in)
        if gap.stand_in.strip():
            is_whole = all(position in moved for position in range(gap.start, end))
            return moved[gap.start] if is_whole else None
        if gap.start == 0:
            return 0
        if end == len(self.text):
            return length
        before = gap.start - 1
        if not gap.stand_in and (self.text[before] + self.text[end]).isalnum():
            return moved.get(end)
        opens = gap.original.startswith(" ") and not gap.original.endswith(" ")  # as in " {"
        if end in moved and (opens or before not in moved):
            return moved[end]
        kept_before = [position for position in moved if position <= before]
        return moved[max(kept_before)] + 1 if kept_before else 0


def mask(source: str, is_hidden: Callable[[str], bool]) -> Masked:
    """Take out of a source the characters for which `is_hidden` is true."""
    characters = CHARACTER.findall(source)
    if not any(map(is_hidden, set(characters) - {" "})):
        return Masked(source, source, [])
    shown = [_stand_in(character, is_hidden) for character in characters]
    _hide_what_is_stranded(characters, shown)
    pattern = "".join({"": "x", " ": " "}.get(character, ".") for character in shown)
    run_ends = {run.start(): run.end() for run in HIDDEN_RUN.finditer(pattern)}
    text = ""
    gaps = []
    index = 0
    while index < len(characters):
        end = run_ends.get(index, index + 1)
        original = "".join(characters[index:end])
        stand_in = shown[index]
        if index in run_ends:
            is_inside = index > 0 and end < len(characters)
            has_space = any(character.isspace() for character in original)
            closes = is_inside and characters[end] in CLOSING and not original[-1].isspace()
            stand_in = " " if is_inside and has_space and not closes else ""
        if stand_in != original:
            gaps.append(Gap(len(text), stand_in, original))
        text += stand_in
        index = end
    return Masked(source, text, gaps)


def _hide_what_is_stranded(characters: list[str], shown: list[str]) -> None:
    """Empty the stand-ins of what makes no sense without the hidden text, which a model would drop.

    That is the rest of a word that has lost a letter, and the punctuation after a hidden opening.
    """
    for is_word, group in groupby(
        range(len(characters)), lambda i: bool(LETTER.match(characters[i]))
    ):
        places = list(group)
        if is_word and not all(shown[place] for place in places):
            shown[places[0] : places[-1] + 1] = [""] * len(places)
    if not shown[0]:
        for place, stand_in in enumerate(shown):
            if stand_in in CLOSING:
                shown[place] = ""
            elif stand_in.strip():
                break


def _stand_in(character: str, is_hidden: Callable[[str], bool]) -> str:
    """Return the character itself, or else a plainer form such as "n" for "ñ", or else nothing."""
    if character == " " or not is_hidden(character):
        return character
    if SYMBOL.match(character):  # the plain form of an emoji may be a word
        return ""
    plain = ACCENTS.sub("", unicodedata.normalize("NFKD", character)).strip()
    return "" if any(map(is_hidden, plain)) else plain


def _alignment(text: str, rewrite: str) -> dict[int, int]:
    """Map the position of each character of the words that a rewrite kept to its position there."""
    old = list(WORD.finditer(text))
    new = list(WORD.finditer(rewrite))
    old_words = [word.group().lower() for word in old]
    new_words = [word.group().lower() for word in new]
    moved: dict[int, int] = {}
    for change, old_start, old_end, new_start, new_end in diff(old_words, new_words):
        if change == "equal":
            for was, now in zip(old[old_start:old_end], new[new_start:new_end], strict=True):
                moved.update(zip(range(*was.span()), range(*now.span()), strict=False))
    return moved
