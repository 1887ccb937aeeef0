"""From the values of a table's style column to styles."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from decimal import Decimal

import stylekit

MOST_STYLES = 100  # that a style column may bring unasked
# How pandas, R, SQL and Excel write a value that is missing.
MISSING = re.compile(r"nan|<?na>?|#?n/a|null|#[a-z/0]+[!?]")
NUMBER = re.compile(r"-?(0|[1-9]\d*)([.,]0+)?(e\+?\d\d?)?")


def plain(label: str) -> str:
    """A column of whole numbers with one gap is often saved as 0.0 and 1.0."""
    label = label.strip().casefold()
    return str(int(Decimal(label.replace(",", ".")))) if NUMBER.fullmatch(label) else label


def styles_among(labels: Sequence[str], file: object) -> Mapping[str, str]:
    """Each plain label that names a style, and that style's name: the label as it first appears.

    Beside labels that recur, one that stands on a single row is a total or a slip.
    """
    counts = Counter(plain(label) for label in labels if not MISSING.fullmatch(plain(label)))
    if len(counts) > MOST_STYLES:
        raise stylekit.StylekitError(
            f"{file}: the style column has over {MOST_STYLES} different values. "
            "If it is the right column, list them in dataset.styles."
        )
    recurring = [label for label, count in counts.items() if count > 1]
    first = {plain(label): label.casefold() for label in reversed(labels)}
    return {label: first[label] for label in (recurring if recurring[1:] else counts)}
