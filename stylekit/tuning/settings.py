"""The recipe's [tune] table. docs/tuning.md explains each key."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from stylekit.data.corpus import Task
from stylekit.errors import choices
from stylekit.evaluation.scoring import Scorer
from stylekit.recipe.layers import Layer, under
from stylekit.recipe.options import check_table, read_options, to_toml
from stylekit.recipe.recipe import Recipe
from stylekit.tuning.space import Space

DEFAULT_TRIALS = 16
UNMET = 1e6  # ranks every trial that breaks a constraint below every one that breaks none


@dataclass(frozen=True, kw_only=True)
class TuneSettings:
    trials: PositiveInt | None = None
    algorithm: Literal["optuna", "random", "grid"] = "optuna"
    objective: str | None = None
    asha: bool = True
    grace: Annotated[float, Field(gt=0, lt=1)] = 0.5
    reduction: Annotated[float, Field(gt=1)] = 2.0
    concurrent: PositiveInt | None = None
    storage: Path | None = None


@dataclass(frozen=True, kw_only=True)
class Resources:
    cpu: PositiveFloat = 1.0
    gpu: Annotated[float, Field(ge=0, le=1)] | None = None


@dataclass(frozen=True, kw_only=True)
class Bounds:
    min: float | None = None
    max: float | None = None

    def shortfall(self, score: float) -> float:
        below = 0.0 if self.min is None else self.min - score
        return max(0.0, below, 0.0 if self.max is None else score - self.max)


@dataclass(frozen=True)
class Objective:
    metric: str
    higher_is_better: bool
    constraints: Mapping[str, Bounds]

    @property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys([self.metric, *self.constraints]))

    def shortfall(self, scores: Mapping[str, float]) -> float:
        return sum(bounds.shortfall(scores[name]) for name, bounds in self.constraints.items())

    def value(self, scores: Mapping[str, float]) -> float:
        """One number to raise. While a constraint is broken, only coming nearer to it counts."""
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
    """The whole table, checked. Only the `dev` tasks can say which metrics may be the objective."""

    def __init__(self, recipe: Recipe, dev: Sequence[Task] = ()) -> None:
        layers, tables = under(recipe.layers, "tune"), ("space", "resources", "constraints")
        self.settings = TuneSettings(**read_options(TuneSettings, layers, reserved=tables))
        self.resources = Resources(**read_options(Resources, under(layers, "resources")))
        scorer = Scorer(recipe.metrics)
        with recipe.blamed():
            name = self.settings.objective or scorer.headline(recipe.train.keep_best, dev)
        self.objective = _objective(recipe, scorer, name, under(layers, "constraints"))
        for name in self.objective.metrics:
            if dev and not scorer.can_score(name, dev):
                raise recipe.error(
                    "tune", f"{name!r} needs references, and the dev split has none."
                )
        # A trial keeps the weights that serve the objective. Under a constraint the best by the
        # objective alone would be those that break it, so it keeps the last.
        keeping = {}
        if self.objective.metric in scorer.ranking:
            keeping["train.keep_best"] = self.objective.metric
        if self.objective.constraints and not recipe.has_system:
            keeping["train.keep"] = "last"
        self.space = Space(recipe.overridden(keeping), under(layers, "space"))
        if self.settings.algorithm == "grid":
            self.space.grid()
        elif self.settings.trials is None:
            self.settings = replace(self.settings, trials=DEFAULT_TRIALS)

    def to_table(self) -> dict[str, Any]:
        return to_toml(
            asdict(self.settings)
            | {
                "resources": asdict(self.resources),
                "constraints": asdict(self.objective)["constraints"],
                "space": {key: {d.kind: d.values} for key, d in self.space.dimensions.items()},
            }
        )


def _objective(recipe: Recipe, scorer: Scorer, name: str, layers: list[Layer]) -> Objective:
    constraints = {}
    if name not in scorer.metrics:
        message = f"{name!r} is not one of the recipe's metrics."
        raise recipe.error("tune.objective", f"{message} {choices(name, scorer.metrics)}")
    for layer in layers:
        check_table(layer)
    for metric in dict.fromkeys(metric for layer in layers for metric in layer.value):
        last = under(layers, metric)[-1]
        if last.value is False:
            continue
        if metric not in scorer.metrics:
            raise last.error(f"The recipe has no such metric. {choices(metric, scorer.metrics)}")
        if not (isinstance(last.value, dict) and last.value):
            raise last.error("Expected bounds, such as { min = 80 } or { max = 300 }.")
        tables = [layer for layer in under(layers, metric) if layer.value is not False]
        constraints[metric] = bounds = Bounds(**read_options(Bounds, tables))
        if bounds.min is not None and bounds.shortfall(bounds.min):
            raise last.error("Its min is above its max.")
    if name not in scorer.ranking and not constraints:
        message = f"{name!r} alone cannot say which trial is better. Add one of tune.constraints."
        raise recipe.error("tune.objective", message)
    return Objective(name, scorer.metrics[name].higher_is_better is not False, constraints)
