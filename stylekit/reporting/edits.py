"""Word-level differences between sentences, and the edits that a system makes most."""

from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher

import regex

from stylekit.data.corpus import Task
from stylekit.data.writing import UNSPACED

# A word, a character of a script without spaces, or a mark, each with the space before it.
WORD = regex.compile(rf"\s*(?:[\w'’--{UNSPACED}]+|\X)|\s+", regex.V1)
Difference = list[str | tuple[str, str]]  # text that is kept, or (removed, added)


def difference(old: str, new: str) -> Difference:
    before, after = WORD.findall(old), WORD.findall(new)
    matcher = SequenceMatcher(None, [*map(str.strip, before)], [*map(str.strip, after)])
    return [
        "".join(after[k:m]) if change == "equal" else ("".join(before[i:j]), "".join(after[k:m]))
        for change, i, j, k, m in matcher.get_opcodes()
    ]


def from_closest(references: Sequence[str], output: str) -> Difference:
    """The difference from the reference that needs the fewest letters changed."""
    found = (difference(reference, output) for reference in references)
    return min(
        found, key=lambda pieces: sum(len(p[0] + p[1]) for p in pieces if isinstance(p, tuple))
    )


def commonest_edits(
    task: Task, differences: Sequence[Difference], most: int = 20
) -> list[tuple[str, str, int, int]]:
    """What was removed and added, how often, and how often a reference made that edit too."""
    made = [_edits(each) for each in differences]
    common = dict(Counter(edit for edits in made for edit in edits.elements()).most_common(most))
    agreed = Counter[tuple[str, str]]()
    for edits, source, references in zip(made, task.sources, task.references, strict=True):
        for edit in edits.keys() & common.keys():
            times = max((_times_made(*edit, source, each) for each in references), default=0)
            agreed[edit] += min(times, edits[edit])
    return [(*edit, count, agreed[edit]) for edit, count in common.items()]


def _times_made(removed: str, added: str, source: str, reference: str) -> int:
    """By counting, since the reference's own difference may merge the edit with its neighbours."""
    before, after = _words(source), _words(reference)
    changes = [(_words(text), sign) for text, sign in ((removed, -1), (added, 1)) if text]
    counts = (sign * (_count(each, after) - _count(each, before)) for each, sign in changes)
    # Counts miss it where another edit puts the word back elsewhere.
    return max(_edits(difference(source, reference))[removed, added], min(counts, default=0))


def _count(phrase: list[str], words: list[str]) -> int:
    return sum(words[at : at + len(phrase)] == phrase for at in range(len(words)))


def _words(text: str) -> list[str]:
    return [word.strip() for word in WORD.findall(text)]


def _edits(pieces: Difference) -> Counter[tuple[str, str]]:
    return Counter((p[0].strip(), p[1].strip()) for p in pieces if isinstance(p, tuple))
