"""Choosing the hyperparameters, or "point", of a search's next trial.

Optuna's study is rebuilt from the trials for each choice, and so is never stored.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import optuna
from optuna import distributions
from optuna.trial import TrialState

from stylekit.hardware import seed_of
from stylekit.tuning.objective import Tuning
from stylekit.tuning.space import Dimension, Point, format_value
from stylekit.tuning.trials import Trial

RANDOM_START = 6  # random trials before Optuna's model takes over
REDRAWS = 20  # draws that repeat a tried point, before the space is taken to be used up
FEWEST_RANKS = 4  # the fewest distinct scores from which importances mean anything
STATES = {
    "running": TrialState.RUNNING,
    "done": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "failed": TrialState.PRUNED,  # with no score it ranks last, so similar points are avoided
}


class Proposals:
    """Proposes points by grid search, random search or Optuna's TPE sampler."""

    def __init__(self, tuning: Tuning) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.tuning = tuning
        self.space = tuning.space
        self.grid = self.space.grid() if tuning.settings.algorithm == "grid" else iter(())

    def next(self, trials: Sequence[Trial]) -> Point | None:
        """Return a point that none of `trials` has tried, or None if there is none left."""
        tried = {format_value(trial.point) for trial in trials}
        algorithm = self.tuning.settings.algorithm
        seed = self.tuning.config.seed
        for attempt in range(0 if algorithm == "grid" else REDRAWS):
            attempt_seed = seed_of(seed, len(trials), attempt)
            if algorithm == "optuna" and not attempt:
                sampler = optuna.samplers.TPESampler(
                    seed=attempt_seed, n_startup_trials=RANDOM_START
                )
                point = self._draw(self._study(trials, sampler))
            else:
                point = self._draw(self._study((), optuna.samplers.RandomSampler(attempt_seed)))
            if format_value(point) not in tried:
                return point
        if algorithm != "grid" and self.space.is_finite:
            self.grid = self.space.grid()
        return next((point for point in self.grid if format_value(point) not in tried), None)

    def importances(self, trials: Sequence[Trial]) -> dict[str, float]:
        """Return each hyperparameter's share of the importance, or {} if too few scores differ.

        The method is PED-ANOVA (Watanabe et al. 2023), which needs only a ranking of the trials.
        """
        objective = self.tuning.objective.value
        scored = [trial for trial in trials if trial.status in ("done", "pruned")]
        standings = [
            (trial.status == "done", len(trial.curve), objective(trial.scores)) for trial in scored
        ]
        ranks = {standing: rank for rank, standing in enumerate(sorted(set(standings)))}
        if len(ranks) < FEWEST_RANKS:
            return {}
        study = self._study((), None)
        for trial, standing in zip(scored, standings, strict=True):
            study.add_trial(self._record(trial, value=ranks[standing]))
        keys = [key for key in self.space.dimensions if any(key in trial.point for trial in scored)]
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.25)
        with warnings.catch_warnings(action="ignore"):  # Optuna warns if a key has had few trials
            return optuna.importance.get_param_importances(study, evaluator=evaluator, params=keys)

    def _draw(self, study: optuna.Study) -> Point:
        trial = study.ask()

        def draw(dimension: Dimension) -> list[Any]:
            if dimension.kind == "choice":
                names = [format_value(value) for value in dimension.values]
                chosen = trial.suggest_categorical(dimension.key, names)
                return [dimension.values[names.index(chosen)]]
            low, high = dimension.values
            if dimension.kind == "int":
                return [trial.suggest_int(dimension.key, low, high)]
            log_scale = dimension.kind == "loguniform"
            value = trial.suggest_float(dimension.key, low, high, log=log_scale)
            return [min(max(float(f"{value:.4g}"), low), high)]  # short enough to quote

        return next(self.space.points(draw))

    def _study(
        self, trials: Sequence[Trial], sampler: optuna.samplers.BaseSampler | None
    ) -> optuna.Study:
        """Build an Optuna study that holds the given trials and their learning curves."""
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
                key: format_value(value) if used[key].kind == "choice" else value
                for key, value in trial.point.items()
            },
            distributions={key: _distribution(dimension) for key, dimension in used.items()},
            **outcome,
        )


def _distribution(dimension: Dimension) -> distributions.BaseDistribution:
    if dimension.kind == "choice":
        return distributions.CategoricalDistribution(
            [format_value(value) for value in dimension.values]
        )
    low, high = dimension.values
    if dimension.kind == "int":
        return distributions.IntDistribution(low, high)
    return distributions.FloatDistribution(low, high, log=dimension.kind == "loguniform")
