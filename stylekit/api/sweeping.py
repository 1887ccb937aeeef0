"""Several runs at once: each recipe, with each varied value and each seed."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from stylekit.api.recipes import Data, RecipeLike, recipe_of, with_data
from stylekit.api.results import Comparison, Result
from stylekit.api.running import run_recipe
from stylekit.blame import explain
from stylekit.errors import StylekitError
from stylekit.evaluation.comparison import compare
from stylekit.experiments.grouping import read_systems
from stylekit.experiments.sweep import (
    PlannedRun,
    baseline_folder,
    checked_runs,
    plan_runs,
    read_recipes,
)
from stylekit.recipe.keys import Overrides

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sweep:
    """What `stylekit.sweep` returns."""

    results: list[Result]  # of the runs that finished, in the order that they ran
    failures: dict[Path, str]  # why each of the others failed, by its folder
    comparison: Comparison  # of the finished runs, with the seeds of one system together


def sweep(
    recipes: RecipeLike | Sequence[RecipeLike],
    out: str | Path = "runs",
    *,
    seeds: Sequence[int] | None = None,
    vary: Mapping[str, Sequence[Any]] | None = None,
    baseline: str | None = None,
    overrides: Overrides = (),
    resume: bool = False,
    data: Data | None = None,
) -> Sweep:
    """Run each recipe with each varied value and each seed, and compare the results.

    Every run is checked before the first starts. One that then fails does not stop the others.

    Args:
        recipes: One recipe or a list of them, each as `stylekit.run` takes it. A dict among
            several is named by its place in the list, as in `lstm-2`.
        out: The parent of the run folders, which are `out/NAME/seed-N`.
        seeds: The seeds of each system. By default, each recipe's own.
        vary: A list of values for each dotted key, as in `{"model.copy": [True, False]}`.
        baseline: The recipe or the varied value that the others are tested against.
        overrides: Changes to every recipe, as `--set` gives them.
        resume: Whether to take up the runs that `out` holds already.
        data: A list of sentences for each style, in place of the recipes' data. `out` keeps a copy.
    """
    listed = [recipes] if isinstance(recipes, str | Path | Mapping) else list(recipes)
    lists = {"recipes": listed, **({} if seeds is None else {"seeds": seeds}), **(vary or {})}
    for name, values in lists.items():
        if isinstance(values, str) or not (isinstance(values, Sequence) and values):
            raise StylekitError(f"{name} must be a list of one or more values, not {values!r}.")
    read = read_recipes([recipe for recipe in listed if isinstance(recipe, str | Path)])
    for number, recipe in enumerate(listed, 1):
        if isinstance(recipe, Mapping):
            own = recipe_of(recipe)
            read.append(replace(own, name=f"{own.name}-{number}") if listed[1:] else own)
    read = [with_data(recipe, data, Path(out)) for recipe in read]
    runs = plan_runs(read, overrides, seeds, vary or {}, Path(out).expanduser())
    return run_sweep(runs, baseline, resume)


def run_sweep(runs: Sequence[PlannedRun], baseline: str | None, resume: bool) -> Sweep:
    """Do a sweep's runs one after another. It fails only if all of them do."""
    against = baseline_folder(runs, baseline) if baseline else None
    done, failures = [], {}
    for number, (recipe, folder) in enumerate(checked_runs(runs, resume), 1):
        log.info("Run %d of %d: %s", number, len(runs), folder)
        try:
            done.append(run_recipe(recipe, folder, resume).folder)
        except Exception as error:  # one that diverges must not cost the others their night
            message = explain(error)
            if message is None:
                raise
            failures[folder] = message
            log.warning("It failed: %s", message)
    if not done:
        raise sweep_error(failures, len(runs))
    chosen = next((folder for folder in done if folder.parent == against), None)
    if against and not chosen:
        log.warning("The baseline's runs failed, so the tests are against copying.")
    comparison = Comparison(compare(*read_systems(done, chosen)))
    return Sweep([Result(folder) for folder in done], failures, comparison)


def sweep_error(failures: Mapping[Path, str], total: int) -> StylekitError:
    """Return the error that lists a sweep's failed runs."""
    listed = "".join(f"\n  {folder}: {message}" for folder, message in failures.items())
    return StylekitError(f"{len(failures)} of {total} runs failed.{listed}")
