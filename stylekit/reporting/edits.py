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


def commonest_edits(
    task: Task, differences: Sequence[Difference], most: int = 20
) -> list[tuple[str, str, int, int]]:
    """What was removed and added, how often, and how often a reference made that edit too."""
    made = [_edits(each) for each in differences]
    common = Counter(edit for edits in made for edit in edits.elements()).most_common(most)
    shown, agreed = {edit for edit, _ in common}, Counter[tuple[str, str]]()
    for edits, source, references in zip(made, task.sources, task.references, strict=True):
        if shown & edits.keys():
            wanted = Counter[tuple[str, str]]()
            for reference in references:
                wanted |= _edits(difference(source, reference))
            agreed.update(edits & wanted)
    return [(*edit, count, agreed[edit]) for edit, count in common]


def _edits(pieces: Difference) -> Counter[tuple[str, str]]:
    return Counter((p[0].strip(), p[1].strip()) for p in pieces if isinstance(p, tuple))
