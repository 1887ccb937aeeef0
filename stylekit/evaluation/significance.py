"""Bootstrap intervals and paired tests (Koehn 2004), over test sentences and over seeds."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

RESAMPLES = 1000
LEVEL = 0.05


def resample(
    statistics: np.ndarray, total: Callable[[np.ndarray], float], groups: np.ndarray | None = None
) -> np.ndarray:
    """The totals [R] of R test sets, each drawn from the rows with replacement.

    Rows with the same number in `groups` [N] are not independent, and are drawn together.
    The draws depend only on the test set, so systems scored at different times are paired.
    Stored results rely on that, and on RandomState, whose stream NumPy never changes.
    """
    groups = np.arange(len(statistics)) if groups is None else groups
    times = _times_drawn(int(groups.max()) + 1)
    return np.array([total(statistics.repeat(each[groups], axis=0)) for each in times])


@lru_cache(maxsize=2)  # every metric, and the copy row, has the same draws
def _times_drawn(count: int) -> np.ndarray:
    """[R,count]: how often each resampled test set holds each of the real one's groups."""
    draws, times = np.random.RandomState(12345), np.empty((RESAMPLES, count), dtype=np.uint8)
    for row in times:
        row[:] = np.bincount(draws.randint(count, size=count), minlength=count)
    return times


def over_seeds(runs: Sequence[np.ndarray], stream: int = 0) -> np.ndarray:
    """Each run's totals [R] -> their mean [R], moved by the luck of the seeds.

    That luck is drawn from Student's t. Resampling two or three seeds would understate it.
    """
    totals = np.stack(runs)
    if len(runs) == 1:
        return totals[0]
    error = totals.mean(1).std(ddof=1) / len(runs) ** 0.5
    return totals.mean(0) + error * np.random.RandomState(stream).standard_t(
        len(runs) - 1, RESAMPLES
    )


def interval(totals: np.ndarray) -> tuple[float, float]:
    low, high = np.quantile(totals, [LEVEL / 2, 1 - LEVEL / 2])
    return float(low), float(high)


def p_value(difference: float, resampled: np.ndarray, differing: int) -> float:
    """Two-sided: how often resampling moves the difference by as much as the difference itself.

    The bootstrap is too sure when few sentences differ between the systems. With k of them, even
    a win on all has the chance 2 / 2^k, so p is at least that. Identical systems get 1.
    """
    as_far = np.abs(resampled - difference) >= abs(difference) - 1e-9
    return min(1.0, max(float(as_far.sum() + 1) / (len(resampled) + 1), 2.0 ** (1 - differing)))


def holm(p_values: Sequence[float]) -> list[float]:
    """Corrected for their number (Holm 1979), so that any false alarm is as rare as one."""
    order = np.argsort(p_values, kind="stable")
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return corrected.clip(max=1).tolist()
