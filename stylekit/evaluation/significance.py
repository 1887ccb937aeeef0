"""Bootstrap intervals and paired tests (Koehn 2004), over test sentences and over seeds."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

RESAMPLES = 1000  # R, the number of bootstrap resamples
LEVEL = 0.05  # the significance level, which also makes intervals cover 95%


def resample(
    statistics: np.ndarray, total: Callable[[np.ndarray], float], groups: np.ndarray | None = None
) -> np.ndarray:
    """Score R bootstrap test sets, each drawn from the N sentences with replacement.

    The draws depend only on the test set, so systems that are scored at different times are paired.
    Stored results rely on that, and on RandomState, whose stream NumPy never changes.

    Args:
        statistics: A row of a metric's statistics for each sentence, as [N] or [N,K].
        total: The function that turns a selection of those rows into a score.
        groups: A group number for each row [N]. Rows of one group are not independent, and are
            drawn together. By default, each row is a group.

    Returns:
        The score of each resampled test set [R].
    """
    groups = np.arange(len(statistics)) if groups is None else groups
    times = _times_drawn(int(groups.max()) + 1)
    totals = np.array([total(statistics.repeat(counts[groups], axis=0)) for counts in times])
    # If a metric has judged only a few sentences, a resample may hold none of them.
    if np.isnan(totals).any():
        totals[np.isnan(totals)] = total(statistics)
    return totals


@lru_cache(maxsize=2)  # every metric, and the copy row, has the same draws
def _times_drawn(count: int) -> np.ndarray:
    """Return how often each resampled test set holds each of the groups, as [R,count]."""
    generator = np.random.RandomState(12345)
    times = np.empty((RESAMPLES, count), dtype=np.uint8)
    for row in times:
        row[:] = np.bincount(generator.randint(count, size=count), minlength=count)
    return times


def over_seeds(runs: Sequence[np.ndarray], stream: int = 0) -> np.ndarray:
    """Average several seeds' bootstrap scores [R], adding the uncertainty due to the seeds.

    That uncertainty is drawn from Student's t, since resampling two or three seeds would understate
    it.

    Args:
        runs: The result of `resample` for each seed's run.
        stream: The seed of the draws from Student's t.
    """
    totals = np.stack(runs)
    if len(runs) == 1:
        return totals[0]
    standard_error = totals.mean(1).std(ddof=1) / len(runs) ** 0.5
    noise = np.random.RandomState(stream).standard_t(len(runs) - 1, RESAMPLES)
    return totals.mean(0) + standard_error * noise


def interval(totals: np.ndarray) -> tuple[float, float]:
    """Return the 95% percentile interval of bootstrap scores [R]."""
    low, high = np.quantile(totals, [LEVEL / 2, 1 - LEVEL / 2])
    return float(low), float(high)


def p_value(difference: float, resampled: np.ndarray, differing: int) -> float:
    """Return the two-sided p-value of a paired bootstrap test between two systems.

    It is how often resampling moves the difference by as much as the difference itself. The
    bootstrap is overconfident when few sentences differ between the systems. With k of them, even a
    win on all has the chance 2 / 2^k, so p is at least that. Identical systems get 1.

    Args:
        difference: The difference between the systems' scores on the real test set.
        resampled: That difference on each resampled test set [R].
        differing: k, the number of sentences on which the systems differ.
    """
    as_extreme = np.abs(resampled - difference) >= abs(difference) - 1e-9
    return min(1.0, max(float(as_extreme.sum() + 1) / (len(resampled) + 1), 2.0 ** (1 - differing)))


def holm(p_values: Sequence[float]) -> list[float]:
    """Correct p-values for multiple comparisons (Holm 1979), and return them in the same order.

    A false alarm in any of the tests is then as rare as one in a single test.
    """
    order = np.argsort(p_values, kind="stable")
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return corrected.clip(max=1).tolist()
