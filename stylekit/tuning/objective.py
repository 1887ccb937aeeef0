"""What a search aims for, and the recipe whose keys it varies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from stylekit.data.corpus import Task
from stylekit.errors import choices
from stylekit.evaluation.scoring import Scorer
from stylekit.recipe.config import Config
from stylekit.recipe.keys import join_key
from stylekit.recipe.recipe import Recipe
from stylekit.recipe.settings import Bounds, TuneSettings
from stylekit.tuning.space import Space

DEFAULT_TRIALS = 16
UNMET = 1e6  # ranks every trial that breaks a constraint below every one that breaks none


@dataclass(frozen=True)
class Objective:
    """The dev score that ranks trials, and the bounds that a winner must keep on others."""

    metric: str  # its label in the recipe
    higher_is_better: bool
    constraints: Mapping[str, Bounds]  # by the metric's label

    @property
    def metrics(self) -> list[str]:
        """The labels of all the metrics that a trial must report."""
        return list(dict.fromkeys([self.metric, *self.constraints]))

    def shortfall(self, scores: Mapping[str, float]) -> float:
        """Return how far some scores are from meeting the constraints, or 0 if they meet them."""
        return sum(bounds.shortfall(scores[name]) for name, bounds in self.constraints.items())

    def broken(self, scores: Mapping[str, float]) -> list[str]:
        """Return the labels of the metrics whose constraints these scores break."""
        return [name for name, bounds in self.constraints.items() if bounds.shortfall(scores[name])]

    def value(self, scores: Mapping[str, float]) -> float:
        """Return one number to raise. While a constraint is broken, only nearing it counts."""
        if shortfall := self.shortfall(scores):
            return -UNMET - shortfall
        return scores[self.metric] * (1 if self.higher_is_better else -1)

    def __str__(self) -> str:
        limits = [
            f"{name} {sign} {limit:g}"
            for name, bounds in self.constraints.items()
            for sign, limit in (("≥", bounds.min), ("≤", bounds.max))
            if limit is not None
        ]
        aim = f"the {'highest' if self.higher_is_better else 'lowest'} dev {self.metric}"
        return f"{aim} with {' and '.join(limits)}" if limits else aim


class Tuning:
    """A recipe's [tune] table, checked against the rest of the recipe.

    Args:
        recipe: The recipe, to which each trial adds its own values.
        config: That recipe, resolved.
        dev: The dev set, if it has been read. It says which metrics may be the objective.
    """

    def __init__(self, recipe: Recipe, config: Config, dev: Sequence[Task] = ()) -> None:
        self.config = config
        self.settings = config.tune or TuneSettings()
        scorer = Scorer(config.metrics)
        self.objective = _objective(config, self.settings, scorer, dev)

        # A trial keeps the weights that serve the objective. Under a constraint the best by the
        # objective alone would be those that break it, so it keeps the last.
        keeping: dict[str, Any] = {}
        if self.objective.metric in scorer.ranking:
            keeping["train.keep_best"] = self.objective.metric
        if self.objective.constraints and config.get("train.keep"):
            keeping["train.keep"] = "last"
        base = recipe.without("tune").overridden(config.overrides_for(keeping))
        self.space = Space(base, config, self.settings.space)
        if self.settings.algorithm == "grid":
            self.space.grid()  # which refuses a range that has no grid
        elif self.settings.trials is None:
            self.settings = replace(self.settings, trials=DEFAULT_TRIALS)


def _objective(
    config: Config, settings: TuneSettings, scorer: Scorer, dev: Sequence[Task]
) -> Objective:
    with config.naming_files():
        name = settings.objective or scorer.headline(config.train.keep_best, dev)
    if name not in scorer.metrics:
        message = f"{name!r} is not one of the recipe's metrics."
        raise config.error("tune.objective", f"{message} {choices(name, scorer.metrics)}")
    for metric in settings.constraints:
        if metric not in scorer.metrics:
            message = f"The recipe has no such metric. {choices(metric, scorer.metrics)}"
            raise config.error(join_key("tune.constraints", metric), message)
    if name not in scorer.ranking and not settings.constraints:
        message = f"{name!r} alone cannot say which trial is better. Add one of tune.constraints."
        raise config.error("tune.objective", message)
    for metric in (name, *settings.constraints):
        if dev and not scorer.can_score(metric, dev):
            raise config.error("tune", f"{metric!r} needs references, and the dev split has none.")
    higher_is_better = scorer.metrics[name].higher_is_better is not False
    return Objective(name, higher_is_better, settings.constraints)
