"""From a pair of sentences to the tags that turn one into the other, and back.

A sentence of N words has N + 1 tags. The last is of its end, where a phrase may be added.
"""

from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

import regex

from stylekit_plugins.systems.lexicon.rules import TOKEN

# Tokenised text has "don 't" and "do n't". Half of one must not be deleted.
WORD = regex.compile(rf"\w+ (?:['’](?:t|s|re|ve|ll|d|m)|n['’]t)\b|{TOKEN.pattern}", regex.V1)


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


CASES: list[Callable[[str], str]] = [str, capitalised, str.lower, str.upper]
GAPS = [None, "", " "]  # before a word: as it was, closed or opened


class Word(NamedTuple):
    gap: str  # the white space before it
    text: str
    start: int


class Tag(NamedTuple):
    """None stands for what a pair does not show, such as the case of a word that is deleted."""

    delete: bool = False
    phrase: str = ""  # put before the word, with its gap. With `delete`, it replaces the word.
    case: int | None = None  # an index into CASES. The last tag's is for the first letter of all.
    gap: int | None = None  # an index into GAPS


def words_of(text: str) -> list[Word]:
    words, done = list[Word](), 0
    for match in WORD.finditer(text):
        words.append(Word(text[done : match.start()] if words else " ", match[0], match.start()))
        done = match.end()
    return words


def tags_of(source: str, target: str) -> list[Tag]:
    old, new = words_of(source), words_of(target)
    # The opening capital has a tag of its own, so that any word or phrase can come first.
    opens_upper = new[0].text[0].isupper()
    tags = [Tag()] * len(old) + [Tag(case=int(opens_upper))]
    matcher = SequenceMatcher(None, [*map(_key, old)], [*map(_key, new)], autojunk=False)
    for change, i, j, k, m in matcher.get_opcodes():
        if change == "equal":
            for a, b in zip(range(i, j), range(k, m), strict=True):
                case = _case(old[a].text, new[b].text, b == 0 and opens_upper)
                tags[a] = tags[a]._replace(case=case, gap=_gap(old[a], new[b]) if b else None)
            continue
        tags[i:j] = [Tag(delete=True)] * (j - i)
        added = [word.gap + word.text for word in new[k:m]]
        if added and k == 0 and new[0].text[1:].islower() and new[0].text[:2] != "I'":
            added[0] = added[0].lower()
        if j - i == m - k:  # word for word, since single words recur more often than phrases
            tags[i:j] = [Tag(True, word) for word in added]
        else:
            tags[i] = tags[i]._replace(phrase="".join(added))
    return tags


def realised(words: Sequence[Word], tags: Sequence[Tag]) -> str:
    text, owed = "", ""  # a deleted word leaves its gap to a word that would run into the last
    for word, tag in zip(words, tags[:-1], strict=True):
        text += tag.phrase
        if tag.delete:
            owed = owed or word.gap
            continue
        chosen = GAPS[tag.gap or 0]
        gap = word.gap if chosen is None else chosen
        if text[-1:].isalnum() and word.text[0].isalnum():
            gap = gap or word.gap or owed
        text, owed = text + gap + CASES[tag.case or 0](word.text), ""
    text = (text + tags[-1].phrase).strip()
    return capitalised(text) if tags[-1].case else text


def _key(word: Word) -> str:
    return word.text.lower().replace("’", "'")


def _case(old: str, new: str, opening: bool) -> int | None:
    if opening and capitalised(old) == new:
        return None
    old, new = old.replace("’", "'"), new.replace("’", "'")
    return next((index for index, change in enumerate(CASES) if change(old) == new), None)


def _gap(old: Word, new: Word) -> int:
    return 0 if bool(old.gap) == bool(new.gap) else GAPS.index(" " if new.gap else "")
