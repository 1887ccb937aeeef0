"""From a pair of sentences to the tags that turn one into the other, and back.

A sentence of N words has N + 1 tags. The last is of its end, where a phrase may be added.
"""

from collections.abc import Sequence
from typing import NamedTuple

import regex

import stylekit
from stylekit_plugins.systems.lexicon.casing import USUAL, Casing, is_address
from stylekit_plugins.systems.lexicon.rules import LETTER, TOKEN, normal

# Tokenised text has "don 't" and "do n't". Half of one must not be deleted.
WORD = regex.compile(rf"{LETTER}+ (?:['’](?:t|s|re|ve|ll|d|m)|n['’]t)\b|{TOKEN.pattern}", regex.V1)
UNSPACED = regex.compile(stylekit.UNSPACED, regex.V1)
CASES = ["as it was", "capitalised", "lower", "upper"]
SPACES = [None, "", " "]  # before a word: as it was, closed or opened


class Word(NamedTuple):
    """A word or punctuation mark, with the white space before it and its offset in the text."""

    space: str  # the white space before it
    text: str
    start: int


class Tag(NamedTuple):
    """The edit to make at one word.

    A part is None where a training pair does not show it, such as the case of a deleted word.
    """

    delete: bool = False
    phrase: str = ""  # put before the word, with its space. With `delete`, it replaces the word.
    case: int | None = None  # an index into CASES. The last tag's is for the first letter of all.
    space: int | None = None  # an index into SPACES


def words_of(text: str) -> list[Word]:
    """Split a text into the words and punctuation marks that each get a tag."""
    words = list[Word]()
    done = 0
    for match in WORD.finditer(text):
        words.append(Word(text[done : match.start()] if words else " ", match[0], match.start()))
        done = match.end()
    return words


def tags_of(source: str, target: str, casing: Casing = USUAL) -> list[Tag]:
    """Align a source with a target, and return the tags that turn the one into the other."""
    old = words_of(source)
    new = words_of(target)
    # The opening capital has a tag of its own, so that any word or phrase can come first.
    opens_upper = new[0].text[0].isupper()
    tags = [Tag()] * len(old) + [Tag(case=int(opens_upper))]
    keys = ([casing.lower(normal(word.text)) for word in words] for words in (old, new))
    for change, old_start, old_end, new_start, new_end in stylekit.diff(*keys):
        if change == "equal":
            for i, j in zip(range(old_start, old_end), range(new_start, new_end), strict=True):
                case = _case(old[i].text, new[j].text, j == 0 and opens_upper, casing)
                tags[i] = tags[i]._replace(case=case, space=_space(old[i], new[j]) if j else None)
            continue
        tags[old_start:old_end] = [Tag(delete=True)] * (old_end - old_start)
        added = [word.space + word.text for word in new[new_start:new_end]]
        if added and new_start == 0 and new[0].text[1:].islower() and new[0].text[:2] != "I'":
            added[0] = casing.lower(added[0])
        # Replace word for word if possible, since single words recur more often than phrases.
        if old_end - old_start == new_end - new_start:
            tags[old_start:old_end] = [Tag(True, word) for word in added]
        else:
            tags[old_start] = tags[old_start]._replace(phrase="".join(added))
    return tags


def realised(words: Sequence[Word], tags: Sequence[Tag], casing: Casing = USUAL) -> str:
    """Apply tags to a sentence's words, and return the edited text."""
    text = ""
    owed = ""  # a deleted word leaves its space to a word that would run into the last
    after_phrase = False
    for word, tag in zip(words, tags[:-1], strict=True):
        text += tag.phrase
        after_phrase = after_phrase or bool(tag.phrase)
        if tag.delete:
            owed = owed or word.space
            continue
        chosen = SPACES[tag.space or 0]
        space = word.space if chosen is None else chosen
        if text[-1:].isalnum() and word.text[0].isalnum():
            # A phrase has brought its own space, and Chinese wants none after it.
            is_joined = after_phrase and UNSPACED.match(word.text)
            space = space or word.space or ("" if is_joined else owed)
        text += space + _in_each_case(word.text, casing)[tag.case or 0]
        owed = ""
        after_phrase = False
    text = (text + tags[-1].phrase).strip()
    return casing.capitalised(text) if tags[-1].case else text


def _in_each_case(word: str, casing: Casing) -> list[str]:
    """Return a word in each of the `CASES`. An address is the same in all."""
    if is_address(word):
        return [word] * len(CASES)
    return [word, casing.capitalised(word), casing.lower(word), casing.upper(word)]


def _case(old: str, new: str, opening: bool, casing: Casing) -> int | None:
    if opening and casing.capitalised(old) == new:
        return None
    forms = _in_each_case(normal(old), casing)
    return forms.index(normal(new)) if normal(new) in forms else None


def _space(old: Word, new: Word) -> int:
    return 0 if bool(old.space) == bool(new.space) else SPACES.index(" " if new.space else "")
