"""Bootstrap intervals and paired tests (Koehn 2004), over test sentences and over seeds."""

from collections.abc import Callable, Sequence

import numpy as np

RESAMPLES = 1000
LEVEL = 0.05


def resample(statistics: np.ndarray, total: Callable[[np.ndarray], float]) -> np.ndarray:
    """The totals [R] of R test sets, each drawn from the rows with replacement.

    The draws depend only on the number of rows, so systems scored at different times are paired.
    Stored results rely on that, and on RandomState, whose stream NumPy never changes.
    """
    draws, rows = np.random.RandomState(12345), len(statistics)
    return np.array([total(statistics[draws.randint(rows, size=rows)]) for _ in range(RESAMPLES)])


def over_seeds(runs: Sequence[np.ndarray], stream: int = 0) -> np.ndarray:
    """Each run's totals [R] -> [R] means over runs that are themselves drawn with replacement.

    An interval then covers the luck of the seeds too (Sellam et al. 2022).
    """
    drawn = np.random.RandomState(stream).randint(len(runs), size=(len(runs), RESAMPLES))
    return np.take_along_axis(np.stack(runs), drawn, axis=0).mean(0)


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
