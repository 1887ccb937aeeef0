"""Each system's mean rating, and its test against the best."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from stylekit.evaluation.significance import holm, interval, p_value, resample


@dataclass(frozen=True)
class Mean:
    system: str
    sentences: int
    mean: float
    interval: tuple[float, float]
    difference: float = 0.0  # from the best, on the sentences on which both were rated
    p: float | None = None


def means_of(ratings: Mapping[str, np.ndarray]) -> list[Mean]:
    """Each system's rating of each sentence [N], NaN where there is none -> the best first."""
    rated = {name: each[~np.isnan(each)] for name, each in ratings.items()}
    rows = [
        Mean(name, len(own), float(own.mean()), interval(resample(own, np.mean)))
        for name, own in rated.items()
        if len(own)
    ]
    rows.sort(key=lambda row: -row.mean)
    differences, tests = [], []
    for row in rows[1:]:
        gaps = ratings[row.system] - ratings[rows[0].system]
        gaps = gaps[~np.isnan(gaps)] if not np.isnan(gaps).all() else np.zeros(1)
        differences.append(float(gaps.mean()))
        tests.append(p_value(differences[-1], resample(gaps, np.mean), int(np.count_nonzero(gaps))))
    tested = zip(rows[1:], differences, holm(tests), strict=True)
    return [*rows[:1], *(replace(row, difference=gap, p=p) for row, gap, p in tested)]
