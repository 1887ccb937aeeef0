"""Choosing the next point. Optuna's study is rebuilt from the trials, and so is never stored."""

import warnings
from collections.abc import Sequence
from typing import Any

import optuna
from optuna import distributions
from optuna.trial import TrialState

from stylekit.hardware import seed_of
from stylekit.tuning.settings import Tuning
from stylekit.tuning.space import Dimension, Point, spelt
from stylekit.tuning.trials import Trial

RANDOM_START = 6  # trials before Optuna's model takes over
REDRAWS = 20  # of a point that has been tried, before taking the space to be used up
FEWEST_RANKS = 4  # different scores, for an importance to mean anything
STATES = {
    "running": TrialState.RUNNING,
    "done": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "failed": TrialState.PRUNED,  # with no score, it ranks last, so its like are avoided
}


class Proposals:
    def __init__(self, tuning: Tuning) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.tuning, self.space = tuning, tuning.space
        self.grid = self.space.grid() if tuning.settings.algorithm == "grid" else iter(())

    def next(self, trials: Sequence[Trial]) -> Point | None:
        """A point that has not been tried, or None if there is none."""
        tried = {spelt(trial.point) for trial in trials}
        algorithm, seed = self.tuning.settings.algorithm, self.space.base.seed
        for attempt in range(0 if algorithm == "grid" else REDRAWS):
            own = seed_of(seed, len(trials), attempt)
            if algorithm == "optuna" and not attempt:
                sampler = optuna.samplers.TPESampler(seed=own, n_startup_trials=RANDOM_START)
                point = self._draw(self._study(trials, sampler))
            else:
                point = self._draw(self._study((), optuna.samplers.RandomSampler(own)))
            if spelt(point) not in tried:
                return point
        if algorithm != "grid" and self.space.is_finite:
            self.grid = self.space.grid()
        return next((point for point in self.grid if spelt(point) not in tried), None)

    def importances(self, trials: Sequence[Trial]) -> dict[str, float]:
        """Each key's share, by PED-ANOVA (Watanabe et al. 2023), which needs only a ranking."""
        objective = self.tuning.objective.value
        scored = [trial for trial in trials if trial.status in ("done", "pruned")]
        standings = [(t.status == "done", len(t.curve), objective(t.scores)) for t in scored]
        ranks = {standing: rank for rank, standing in enumerate(sorted(set(standings)))}
        if len(ranks) < FEWEST_RANKS:
            return {}
        study = self._study((), None)
        for trial, standing in zip(scored, standings, strict=True):
            study.add_trial(self._record(trial, value=ranks[standing]))
        keys = [key for key in self.space.dimensions if any(key in each.point for each in scored)]
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.25)
        with warnings.catch_warnings(action="ignore"):  # that some key has had few trials
            return optuna.importance.get_param_importances(study, evaluator=evaluator, params=keys)

    def _draw(self, study: optuna.Study) -> Point:
        asked = study.ask()

        def draw(each: Dimension) -> list[Any]:
            if each.kind == "choice":
                names = [spelt(value) for value in each.values]
                return [each.values[names.index(asked.suggest_categorical(each.key, names))]]
            low, high = each.values
            if each.kind == "int":
                return [asked.suggest_int(each.key, low, high)]
            value = asked.suggest_float(each.key, low, high, log=each.kind == "loguniform")
            return [min(max(float(f"{value:.4g}"), low), high)]  # short enough to quote

        return next(self.space.points(draw))

    def _study(
        self, trials: Sequence[Trial], sampler: optuna.samplers.BaseSampler | None
    ) -> optuna.Study:
        study = optuna.create_study(direction="maximize", sampler=sampler)
        objective = self.tuning.objective.value
        for trial in trials:
            curve = () if trial.status == "failed" else trial.curve
            record = self._record(
                trial,
                state=STATES[trial.status],
                value=objective(trial.scores) if trial.status == "done" else None,
                intermediate_values={round(100 * at): objective(scores) for at, scores in curve},
            )
            study.add_trial(record)
        return study

    def _record(self, trial: Trial, **outcome: Any) -> optuna.trial.FrozenTrial:
        used = {key: self.space.dimensions[key] for key in trial.point}
        return optuna.trial.create_trial(
            params={
                key: spelt(value) if used[key].kind == "choice" else value
                for key, value in trial.point.items()
            },
            distributions={key: _distribution(each) for key, each in used.items()},
            **outcome,
        )


def _distribution(each: Dimension) -> distributions.BaseDistribution:
    if each.kind == "choice":
        return distributions.CategoricalDistribution([spelt(value) for value in each.values])
    low, high = each.values
    if each.kind == "int":
        return distributions.IntDistribution(low, high)
    return distributions.FloatDistribution(low, high, log=each.kind == "loguniform")
