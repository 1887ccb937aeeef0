"""Each system's mean human rating, with a paired test against the best system."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from stylekit.evaluation.significance import holm, interval, p_value, resample


@dataclass(frozen=True)
class Mean:
    """One system's mean rating for one aspect."""

    system: str  # the system's name
    sentences: int  # the number of its outputs that were rated
    mean: float  # the mean of those sentences' ratings
    interval: tuple[float, float]  # the mean's 95% bootstrap interval
    difference: float = 0.0  # its mean less the best system's, on the sentences rated for both
    p: float | None = None  # the difference's Holm-corrected p-value, or None for the best system


def means_of(ratings: Mapping[str, np.ndarray]) -> list[Mean]:
    """Return each system's mean rating, best first.

    Args:
        ratings: Each system's rating for each sentence [N], with NaN where there is none.
    """
    rated = {name: values[~np.isnan(values)] for name, values in ratings.items()}
    rows = [
        Mean(name, len(values), float(values.mean()), interval(resample(values, np.mean)))
        for name, values in rated.items()
        if len(values)
    ]
    rows.sort(key=lambda row: -row.mean)
    differences = []
    p_values = []
    for row in rows[1:]:
        gaps = ratings[row.system] - ratings[rows[0].system]
        gaps = gaps[~np.isnan(gaps)] if not np.isnan(gaps).all() else np.zeros(1)
        differences.append(float(gaps.mean()))
        p_values.append(
            p_value(differences[-1], resample(gaps, np.mean), int(np.count_nonzero(gaps)))
        )
    tested = zip(rows[1:], differences, holm(p_values), strict=True)
    return [*rows[:1], *(replace(row, difference=gap, p=p) for row, gap, p in tested)]
