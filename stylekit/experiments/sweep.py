"""The runs of a sweep: each recipe, with each varied value and each seed."""

import itertools
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from stylekit.data.names import fitted_name
from stylekit.errors import StylekitError
from stylekit.experiments.checks import check_baselines, check_config
from stylekit.experiments.continuing import resolve_with_stored
from stylekit.experiments.run import check_free
from stylekit.recipe.files import find_recipe
from stylekit.recipe.keys import Overrides, Source, parse_overrides, split_key
from stylekit.recipe.recipe import Recipe, read_recipe
from stylekit.runs.folder import RunFolder


class PlannedRun(NamedTuple):
    """One run of a sweep."""

    recipe: Recipe  # with its varied values and its seed, and named after the values
    folder: Path


def plan_runs(
    recipes: Sequence[Recipe],
    overrides: Overrides,
    seeds: Sequence[Any] | None,
    vary: Mapping[str, Sequence[Any]],
    out: Path,
) -> list[PlannedRun]:
    """List a sweep's runs, each with the folder `out/NAME/seed-N`.

    Args:
        recipes: The recipes, which must have different names.
        overrides: Changes to every one of them.
        seeds: The seeds of each system. None keeps each recipe's own.
        vary: Values by dotted key. Every combination of them is a system.
        out: The parent of all the folders.
    """
    for key in vary:
        split_key(key, "--vary")
    seedings = [{}] if seeds is None else [{"seed": seed} for seed in seeds]
    sources = {key: Source("--vary") for key in vary}
    if seeds is not None:
        sources["seed"] = Source("--seeds")
    runs: dict[Path, Recipe] = {}
    for base, values, seeding in itertools.product(
        recipes, itertools.product(*vary.values()), seedings
    ):
        choice = dict(zip(vary, values, strict=True))
        name = ",".join([base.name, *(f"{key}={_as_text(value)}" for key, value in choice.items())])
        recipe = base.overridden(parse_overrides(overrides) | choice | seeding, sources=sources)
        seed = recipe.only("seed").resolve().seed
        folder = out / fitted_name(re.sub(r"[^\w.,=+-]", "_", name)) / f"seed-{seed}"
        if folder in runs:
            raise StylekitError(f"Two runs would share the folder {folder}.")
        runs[folder] = replace(recipe, name=name)
    return [PlannedRun(recipe, folder) for folder, recipe in runs.items()]


def checked_runs(runs: Sequence[PlannedRun], resume: bool) -> list[PlannedRun]:
    """Check every run, so that a mistake in the last does not wait for the first.

    With `resume`, a run that has yet to start takes the settings of a stored run of its recipe.
    """
    stored = [run for run in runs if resume and RunFolder(run.folder).recipe.exists()]
    checked = []
    for run in runs:
        for parent in run.folder.parents[:2]:
            if RunFolder(parent).manifest.exists():
                raise StylekitError(
                    f"{parent} holds a single run. Choose another folder with --out."
                )
        relatives = [other for other in stored if _recipe_name(other) == _recipe_name(run)]
        relatives.sort(key=lambda other: (other is not run, other.recipe.name != run.recipe.name))
        nearest = RunFolder(relatives[0].folder) if relatives else None
        recipe, config = resolve_with_stored(run.recipe.without("tune"), nearest)
        check_config(config)
        check_baselines(recipe, config)
        check_free(RunFolder(run.folder), resume)
        checked.append(PlannedRun(recipe, run.folder))
    return checked


def baseline_folder(runs: Sequence[PlannedRun], name: str) -> Path:
    """Return the parent of one system's runs. `name` is the system's, or one of its values."""
    systems = {run.recipe.name: run.folder.parent for run in runs}
    if len(systems) == 1:
        raise StylekitError("--baseline needs several systems: give more recipes, or --vary.")
    with_value = [system for system in systems if f"={name}," in f"{system},"]
    matches = [name] if name in systems else with_value
    if len(matches) != 1:
        raise StylekitError(f"--baseline {name}: Name one of the systems: {'; '.join(systems)}.")
    return systems[matches[0]]


def read_recipes(names: Sequence[str | Path]) -> list[Recipe]:
    """Read several recipes. Two files of one name are told apart by their folders' names."""
    paths = list({path.resolve(): path for path in map(find_recipe, names)}.values())
    stems = [path.stem for path in paths]
    recipes = {}
    for path in paths:
        is_shared = stems.count(path.stem) > 1
        name = f"{path.resolve().parent.name}-{path.stem}" if is_shared else path.stem
        if name in recipes:
            raise StylekitError("Two recipes have the same name. Rename one of them.")
        recipes[name] = replace(read_recipe(path), name=name)
    return list(recipes.values())


def _recipe_name(run: PlannedRun) -> str:
    return run.recipe.name.partition(",")[0]


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, default=str, separators=(",", ":"))
