"""The edits that turn one sequence of tokens into another, found quickly for any text."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate

Tokens = Sequence[Hashable]
Edit = tuple[str, int, int, int, int]
# difflib takes cubic time on repetitive text, so it is given at most this product of lengths.
MOST_PAIRS = 100 * 100


def diff(old: Tokens, new: Tokens) -> list[Edit]:
    """Return the edits from `old` to `new`, as `difflib.SequenceMatcher.get_opcodes` does.

    Each is `(change, i, j, k, m)`, which turns `old[i:j]` into `new[k:m]`. The change is "equal",
    "replace", "delete" or "insert".
    """
    edits = []
    i = k = 0  # where the last match ended in `old` and in `new`
    for j, m, length in [*_matches(old, new), (len(old), len(new), 0)]:
        if i < j and k < m:
            edits.append(("replace", i, j, k, m))
        elif i < j or k < m:
            edits.append(("delete" if i < j else "insert", i, j, k, m))
        i = j + length
        k = m + length
        if length:
            edits.append(("equal", j, i, m, k))
    return edits


def _matches(old: Tokens, new: Tokens) -> Iterator[tuple[int, int, int]]:
    """Yield each run of tokens that is kept: its start in `old`, its start in `new`, its length.

    Long sequences are first cut in two by Hirschberg's algorithm: `old` at its middle, and `new`
    wherever that leaves the two halves with the most tokens in common.
    """
    if len(old) * len(new) <= MOST_PAIRS or len(old) == 1:
        yield from SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()[:-1]
        return
    middle = len(old) // 2
    before = _common_lengths(old[:middle], new)
    after = _common_lengths(old[middle:][::-1], new[::-1])[::-1]
    cut = max(range(len(new) + 1), key=lambda place: before[place] + after[place])
    yield from _matches(old[:middle], new[:cut])
    for old_start, new_start, length in _matches(old[middle:], new[cut:]):
        yield middle + old_start, cut + new_start, length


def _common_lengths(old: Tokens, new: Tokens) -> list[int]:
    """Return the length of the longest common subsequence of `old` and each prefix of `new`.

    This is the usual dynamic programme, in its bit-parallel form. A row of the table is one
    integer, whose bit j is 0 if the length grows at `new[j]`.
    """
    places: defaultdict[Hashable, int] = defaultdict(int)
    for j, token in enumerate(new):
        places[token] |= 1 << j
    ones = (1 << len(new)) - 1
    row = ones
    for token in old:
        matched = row & places[token]
        row = ((row + matched) | (row - matched)) & ones
    bits = f"{row:0{len(new)}b}"[::-1]
    return list(accumulate((int(bit == "0") for bit in bits), initial=0))
