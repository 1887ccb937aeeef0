"""Agreement between human raters, and the correlation of metrics with their ratings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy import stats

from stylekit.data.corpus import Direction, Task
from stylekit.errors import StylekitError
from stylekit.evaluation.scoring import Scorer
from stylekit.evaluation.significance import interval, p_value, resample
from stylekit.human_evaluation.ratings import Item

FEWEST = 5  # the fewest source sentences from which a correlation is computed


@dataclass(frozen=True)
class Correlation:
    """How well one metric agrees with the mean human rating of one aspect."""

    items: int  # the number of rewrites that have both a score and a rating
    spearman: float  # Spearman's ρ
    spearman_interval: tuple[float, float]  # its 95% bootstrap interval
    kendall: float  # Kendall's τ-b
    kendall_interval: tuple[float, float]  # its 95% bootstrap interval
    # For each other metric, the p-value of the difference in ρ, on the items that both have scored.
    p: dict[str, float]


class Bootstrapped(NamedTuple):
    """A statistic, with its value on each bootstrap resample."""

    value: float  # its value on the real items
    resamples: np.ndarray  # [R]
    items: int  # the number of rewrites that it was computed from
    sources: int  # the number of distinct sources among them


def krippendorff_alpha(units: Sequence[Sequence[float]]) -> float | None:
    """Return Krippendorff's α on an interval scale, given each item's ratings.

    α = 1 - (mean squared difference within items) / (that between any two ratings)

    The result is None if no item has two ratings, or if all the ratings are equal.
    """
    units = [unit for unit in units if len(unit) > 1]
    ratings = np.array([rating for unit in units for rating in unit])
    if not units or not ratings.var():
        return None
    within = sum(len(unit) * np.var(unit, ddof=1) for unit in units) / len(ratings)
    return float(1 - within / ratings.var(ddof=1))


def sentence_scores(scorer: Scorer, items: Sequence[Item]) -> dict[str, np.ndarray]:
    """Return each metric's score of each item [N], with NaN where it has none to give.

    The scores of a metric for which lower is better are negated.
    """
    scores = {name: np.full(len(items), np.nan) for name in scorer.metrics}
    groups: dict[tuple[str, bool], list[int]] = {}
    for row, item in enumerate(items):
        groups.setdefault((item.to, bool(item.references)), []).append(row)
    for (to, _), rows in groups.items():
        group = [items[row] for row in rows]
        sources = [item.source for item in group]
        references = [item.references for item in group]
        outputs = [item.output for item in group]
        task = Task(Direction("source", to), sources, references)
        for name in scorer.usable(task):
            sign = -1 if scorer.metrics[name].higher_is_better is False else 1
            scores[name][rows] = sign * scorer.sentences(name, task, outputs)
    for name, metric in scorer.metrics.items():
        if metric.needs_references and not any(item.references for item in items):
            raise StylekitError(f"The metric {name!r} needs references, and the ratings have none.")
    return scores


def correlations(
    items: Sequence[Item], scores: Mapping[str, np.ndarray], aspect: str
) -> dict[str, Correlation]:
    """Correlate each metric with the mean rating of one aspect, and test each pair of metrics.

    A metric is left out if it gives every item the same score, or has scored too few sources.

    Args:
        items: The N rated rewrites.
        scores: Each metric's scores [N], from `sentence_scores`.
        aspect: What was rated, such as "meaning".
    """
    mean_ratings = np.array([fmean(item.ratings.get(aspect, [np.nan])) for item in items])
    # Rewrites of one source are not independent, so they are drawn together.
    sources = np.unique([item.source for item in items], return_inverse=True)[1]

    def bootstrap(
        columns: list[np.ndarray], total: Callable[[np.ndarray], float]
    ) -> Bootstrapped | None:
        """Bootstrap a statistic on the items that have a rating and a score in every column."""
        rows = np.stack([*columns, mean_ratings], axis=1)
        kept = ~np.isnan(rows).any(1)
        rows = rows[kept]
        groups = np.unique(sources[kept], return_inverse=True)[1]
        if len(set(groups)) < FEWEST or not np.ptp(rows, axis=0).all():
            return None
        return Bootstrapped(total(rows), resample(rows, total, groups), len(rows), len(set(groups)))

    results = {}
    spearmans = {}
    for name, metric_scores in scores.items():
        rho = bootstrap([metric_scores], _spearman)
        tau = bootstrap([metric_scores], _kendall)
        if rho and tau:
            spearmans[name] = rho
            results[name] = Correlation(
                rho.items,
                rho.value,
                interval(rho.resamples),
                tau.value,
                interval(tau.resamples),
                p={},
            )
    for first, second in combinations(results, 2):
        a = spearmans[first]
        b = spearmans[second]
        gap: Bootstrapped | None
        if np.array_equal(np.isnan(scores[first]), np.isnan(scores[second])):
            # Both were resampled on the same items, so their resamples are already paired.
            gap = a._replace(value=a.value - b.value, resamples=a.resamples - b.resamples)
        else:
            gap = bootstrap([scores[first], scores[second]], _spearman_difference)
        if gap:
            p = p_value(gap.value, gap.resamples, gap.sources)
            results[first].p[second] = p
            results[second].p[first] = p
    return results


def _spearman_difference(rows: np.ndarray) -> float:
    """Return one metric's ρ less another's, from rows [N,3] of their scores and the rating."""
    return _spearman(rows[:, [0, 2]]) - _spearman(rows[:, [1, 2]])


def _spearman(pairs: np.ndarray) -> float:
    """Return Spearman's ρ of pairs [N,2], or 0 for a resample in which a side is constant."""
    return float(stats.spearmanr(*pairs.T).statistic) if np.ptp(pairs, axis=0).all() else 0.0


def _kendall(pairs: np.ndarray) -> float:
    """Return Kendall's τ-b, which allows for ties, or 0 if either side is constant."""
    if not np.ptp(pairs, axis=0).all():
        return 0.0
    return float(stats.kendalltau(*pairs.T).statistic)
