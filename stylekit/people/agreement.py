"""How far raters agree with each other, and metrics with them."""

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
from stylekit.people.ratings import Item

FEWEST = 5  # source sentences, for a correlation


@dataclass(frozen=True)
class Correlation:
    items: int
    spearman: float
    spearman_interval: tuple[float, float]
    kendall: float
    kendall_interval: tuple[float, float]
    p: dict[str, float]  # that its Spearman differs from each other metric's, on the items of both


class Drawn(NamedTuple):
    value: float
    resamples: np.ndarray  # [R]
    items: int
    sources: int


def krippendorff_alpha(units: Sequence[Sequence[float]]) -> float | None:
    """On an interval scale, from each item's ratings. None if none has two, or all are alike.

    α = 1 - (mean squared difference within items) / (that between any two ratings)
    """
    units = [unit for unit in units if len(unit) > 1]
    every = np.array([rating for unit in units for rating in unit])
    if not units or not every.var():
        return None
    within = sum(len(unit) * np.var(unit, ddof=1) for unit in units) / len(every)
    return float(1 - within / every.var(ddof=1))


def sentence_scores(scorer: Scorer, items: Sequence[Item]) -> dict[str, np.ndarray]:
    """[N] for each metric, NaN where it lacks a reference. Higher is better, if either end is."""
    scores = {name: np.full(len(items), np.nan) for name in scorer.metrics}
    groups: dict[tuple[str, bool], list[int]] = {}
    for row, item in enumerate(items):
        groups.setdefault((item.to, bool(item.references)), []).append(row)
    for (to, _), rows in groups.items():
        own = [items[row] for row in rows]
        task = Task(Direction("source", to), [i.source for i in own], [i.references for i in own])
        for name in scorer.usable(task):
            sign = -1 if scorer.metrics[name].higher_is_better is False else 1
            scores[name][rows] = sign * scorer.sentences(name, task, [i.output for i in own])
    if lacking := [name for name, each in scores.items() if np.isnan(each).all()]:
        raise StylekitError(
            f"The metric {lacking[0]!r} needs references, and the ratings have none."
        )
    return scores


def correlations(
    items: Sequence[Item], scores: Mapping[str, np.ndarray], aspect: str
) -> dict[str, Correlation]:
    """Each metric's, with the mean rating. One that gives every item the same score has none."""
    rated = np.array([fmean(item.ratings.get(aspect, [np.nan])) for item in items])
    # Rewrites of one source are not independent, so they are drawn together.
    sources = np.unique([item.source for item in items], return_inverse=True)[1]

    def drawn(columns: list[np.ndarray], total: Callable[[np.ndarray], float]) -> Drawn | None:
        """On the items that have a rating and each of those scores."""
        rows = np.stack([*columns, rated], axis=1)
        kept = ~np.isnan(rows).any(1)
        rows, groups = rows[kept], np.unique(sources[kept], return_inverse=True)[1]
        if len(set(groups)) < FEWEST or not np.ptp(rows, axis=0).all():
            return None
        return Drawn(total(rows), resample(rows, total, groups), len(rows), len(set(groups)))

    found, spearmans = {}, {}
    for name, own in scores.items():
        if (rho := drawn([own], _spearman)) and (tau := drawn([own], _kendall)):
            spearmans[name] = rho
            found[name] = Correlation(
                rho.items,
                rho.value,
                interval(rho.resamples),
                tau.value,
                interval(tau.resamples),
                p={},
            )
    for first, second in combinations(found, 2):
        a, b = spearmans[first], spearmans[second]
        gap: Drawn | None = a._replace(value=a.value - b.value, resamples=a.resamples - b.resamples)
        if not np.array_equal(np.isnan(scores[first]), np.isnan(scores[second])):
            gap = drawn([scores[first], scores[second]], _lead)
        if gap:
            found[first].p[second] = found[second].p[first] = p_value(
                gap.value, gap.resamples, gap.sources
            )
    return found


def _lead(rows: np.ndarray) -> float:
    """rows [N,3]: two metrics' scores, and the ratings."""
    return _spearman(rows[:, [0, 2]]) - _spearman(rows[:, [1, 2]])


def _spearman(pairs: np.ndarray) -> float:
    """pairs [N,2]. A resample in which either side is constant shows no agreement."""
    return float(stats.spearmanr(*pairs.T).statistic) if np.ptp(pairs, axis=0).all() else 0.0


def _kendall(pairs: np.ndarray) -> float:
    """τ-b, which allows for ties."""
    if not np.ptp(pairs, axis=0).all():
        return 0.0
    return float(stats.kendalltau(*pairs.T).statistic)
