"""From the values of a table's style column to styles."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from decimal import Decimal

import stylekit

MOST_STYLES = 100  # that a style column may bring unasked
# How pandas, R, SQL and Excel write a value that is missing.
MISSING = re.compile(r"nan|<na>|#?n/a|null|#[a-z/0]+[!?]")
MISSING_NUMBER = {"na", "none"}  # among words, either may be a style
NUMBER = re.compile(r"-?(0|[1-9]\d*)([.,]0+)?(e\+?\d\d?)?")


def plain(label: str) -> str:
    """Normalise a label's case and spacing, and write a whole number such as 1.0 as 1.

    A column of whole numbers with one gap is often saved as 0.0 and 1.0.
    """
    label = label.strip().casefold()
    return str(int(Decimal(label.replace(",", ".")))) if NUMBER.fullmatch(label) else label


def styles_among(labels: Sequence[str], file: object) -> Mapping[str, str]:
    """Decide which values of a style column name styles.

    Missing values do not. Nor does a label on only a row or two beside two that are far commoner,
    since that is a total or a slip.

    Args:
        labels: The column's value in each row.
        file: The table, to name in an error.

    Returns:
        Each style's name, which is its label's shortest spelling, by the label's `plain` form.
    """
    counts = Counter(plain(label) for label in labels if not MISSING.fullmatch(plain(label)))
    if all(map(NUMBER.fullmatch, counts.keys() - MISSING_NUMBER)):
        counts = Counter({label: n for label, n in counts.items() if label not in MISSING_NUMBER})
    if len(counts) > MOST_STYLES:
        raise stylekit.StylekitError(
            f"{file}: the style column has over {MOST_STYLES} different values. "
            "If it is the right column, list them in dataset.styles."
        )
    second_count = counts.most_common(2)[-1][1] if counts else 0
    min_count = 3 if second_count >= 10 else 2 if second_count >= 2 else 1
    spellings = sorted(
        {label.casefold() for label in labels}, key=lambda spelling: (-len(spelling), spelling)
    )
    return {
        plain(spelling): spelling for spelling in spellings if counts[plain(spelling)] >= min_count
    }
