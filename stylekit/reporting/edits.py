"""Word-level differences between sentences, and the edits that a system makes most."""

from collections import Counter
from collections.abc import Sequence

import regex

from stylekit.data.corpus import Task
from stylekit.data.diff import diff
from stylekit.data.writing import UNSPACED

# A word, a character of a script without spaces, or a mark, each with the space before it.
WORD = regex.compile(rf"\s*(?:[\w'’--{UNSPACED}]+|\X)|\s+", regex.V1)
Difference = list[str | tuple[str, str]]  # text that is kept, or (removed, added)


def difference(old: str, new: str) -> Difference:
    """Compare two texts word by word, and return the kept and changed pieces in order."""
    before = WORD.findall(old)
    after = WORD.findall(new)
    edits = diff([*map(str.strip, before)], [*map(str.strip, after)])
    return [
        "".join(after[k:m]) if change == "equal" else ("".join(before[i:j]), "".join(after[k:m]))
        for change, i, j, k, m in edits
    ]


def from_closest(references: Sequence[str], output: str) -> Difference:
    """Return the output's difference from the reference that needs the fewest letters changed."""
    return min((difference(reference, output) for reference in references), key=_letters_changed)


def _letters_changed(pieces: Difference) -> int:
    return sum(len(piece[0] + piece[1]) for piece in pieces if isinstance(piece, tuple))


def commonest_edits(
    task: Task, differences: Sequence[Difference], most: int = 20
) -> list[tuple[str, str, int, int]]:
    """Return a system's commonest edits, and how often the references agree with each.

    Args:
        task: The sources and their references.
        differences: Each output's difference from its source.
        most: The greatest number of edits to return.

    Returns:
        For each edit: the text removed, the text added, how often the system made it, and how many
            of those times a reference made it too.
    """
    made = [_edits(pieces) for pieces in differences]
    common = dict(Counter(edit for edits in made for edit in edits.elements()).most_common(most))
    agreed = Counter[tuple[str, str]]()
    for edits, source, references in zip(made, task.sources, task.references, strict=True):
        for edit in edits.keys() & common.keys():
            times = [_times_made(*edit, source, reference) for reference in references]
            agreed[edit] += min(max(times, default=0), edits[edit])
    return [(*edit, count, agreed[edit]) for edit, count in common.items()]


def _times_made(removed: str, added: str, source: str, reference: str) -> int:
    """Return how often a reference makes an edit to its source.

    Phrases are counted, since the reference's own difference may merge the edit with its
    neighbours.
    """
    before = _words(source)
    after = _words(reference)
    changes = [(_words(text), sign) for text, sign in ((removed, -1), (added, 1)) if text]
    counts = (sign * (_count(phrase, after) - _count(phrase, before)) for phrase, sign in changes)
    # Counts miss the edit if another puts the word back elsewhere, so the difference is tried too.
    return max(_edits(difference(source, reference))[removed, added], min(counts, default=0))


def _count(phrase: list[str], words: list[str]) -> int:
    return sum(words[at : at + len(phrase)] == phrase for at in range(len(words)))


def _words(text: str) -> list[str]:
    return [word.strip() for word in WORD.findall(text)]


def _edits(pieces: Difference) -> Counter[tuple[str, str]]:
    return Counter(
        (piece[0].strip(), piece[1].strip()) for piece in pieces if isinstance(piece, tuple)
    )
