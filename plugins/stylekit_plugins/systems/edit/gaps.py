"""The gaps that deleted words leave, which the encoder's masked-word head fills.

    source   he is a damn idiot !
    draft    he is a <mask> !
    output   he is a bad person !

The tagger decides each word alone, so it cannot know whether what is left is a sentence. The draft
shows that.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from stylekit_plugins.systems.edit.inputs import EncoderInput
from stylekit_plugins.systems.edit.tags import Tag, Word, words_of


class Gap(NamedTuple):
    """Where a gap is in a batch of sources, and in the batch of their drafts."""

    source: int
    word: int  # the first that was deleted
    draft: int
    order: int  # among that draft's masks


class Drafts:
    """Collects a batch's distinct drafts, as `inputs`, and their `gaps`. `mask` is a piece's id."""

    def __init__(self, mask: int) -> None:
        self.mask = mask
        self.inputs: list[EncoderInput] = []
        self.gaps: list[Gap] = []

    def add(
        self, row: int, words: Sequence[Word], source: EncoderInput, tags: Sequence[Tag]
    ) -> list[int]:
        """Add the draft that some tags make of a source, and return the words at its gaps."""
        masked = gaps_of(words, tags)
        if masked:
            draft = draft_of(source, tags, masked, self.mask)
            if draft not in self.inputs:  # references often delete the same words
                self.inputs.append(draft)
            index = self.inputs.index(draft)
            self.gaps += [Gap(row, word, index, order) for order, word in enumerate(masked)]
        return masked


def gaps_of(words: Sequence[Word], tags: Sequence[Tag]) -> list[int]:
    """Return the indices of the words that become a mask in the draft.

    A run of deleted words has one gap, or one for each word if they are replaced word for word.
    A deleted mark or emoji leaves no gap.
    """
    gaps = []
    is_open = False
    for index, (word, tag) in enumerate(zip(words, tags[:-1], strict=True)):
        if not tag.delete:
            is_open = False
        elif not _is_mark(word) and (tag.phrase or not is_open):
            gaps.append(index)
            is_open = True
    return gaps


def draft_of(
    source: EncoderInput, tags: Sequence[Tag], gaps: Sequence[int], mask: int
) -> EncoderInput:
    """Leave out the deleted words, and put a mask in each gap. Its `places` are the masks'."""
    is_deleted = {place: tag.delete for place, tag in zip(source.places, tags, strict=True)}
    is_deleted[0] = False  # a word that the tokenizer drops has the place of the opening piece
    masked = [source.places[gap] for gap in gaps]
    pieces: list[int] = []
    moved = {}
    deleting = False
    for place, piece in enumerate(source.pieces):
        deleting = is_deleted.get(place, deleting)  # a word's later pieces go with its first
        moved[place] = len(pieces)
        if place in masked:
            pieces.append(mask)
        elif not deleting:
            pieces.append(piece)
    return EncoderInput(pieces, [moved[place] for place in masked])


def with_marks_apart(words: Sequence[Word], tags: Sequence[Tag]) -> list[Tag]:
    """Move phrases so that words replace words and marks replace marks. The target is the same.

    So "idiot ." -> "fool!" is "idiot" -> "fool" and "." -> "!". Otherwise "fool", "fool." and
    "fool!" would be three phrases to learn.
    """
    moved = list(tags)
    for deleted, indices in groupby(range(len(words)), key=lambda index: tags[index].delete):
        run = list(indices)
        old = [index for index in run if not _is_mark(words[index])]
        if not deleted or not old or all(_same_kind(words[i], tags[i].phrase) for i in run):
            continue
        phrase = "".join(tags[index].phrase for index in run)
        new = [word for word in words_of(phrase) if not _is_mark(word)]
        end = new[-1].start + len(new[-1].text) if new else 0
        for index in run:
            moved[index] = Tag(delete=True)
        moved[old[0]] = Tag(True, phrase[:end])
        after = old[-1] + 1
        moved[after] = moved[after]._replace(phrase=phrase[end:] + moved[after].phrase)
    return moved


def _is_mark(word: Word) -> bool:
    return not word.text[0].isalnum()


def _same_kind(word: Word, phrase: str) -> bool:
    """Whether a phrase is one word for a word, or one mark for a mark."""
    return [_is_mark(new) for new in words_of(phrase)] == [_is_mark(word)]
