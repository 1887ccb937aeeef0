"""The runs that one command asks for: each recipe, with each varied value and each seed."""

import itertools
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from stylekit.errors import StylekitError
from stylekit.recipe.layers import EDITION, find_recipe, parse_overrides, parse_value, split_key
from stylekit.recipe.recipe import Recipe, read_recipe
from stylekit.runs.folder import RunFolder
from stylekit.runs.upgrades import stored_edition


def plan_runs(
    recipes: Sequence[str],
    overrides: Sequence[str],
    seeds: str | None,
    vary: Sequence[str],
    out: Path | None,
) -> list[tuple[Recipe, Path]]:
    """Each run with its folder: `out` itself for a single one, and else `out/NAME/seed-N`."""
    varied = dict(map(_varied, vary))
    if len(varied) < len(vary):
        raise StylekitError("--vary names a key twice. List all its values at once: KEY=A,B,C.")
    seedings = [{"seed": seed} for seed in _values(seeds)] if seeds is not None else [{}]
    flags = dict.fromkeys(varied, "--vary") | dict.fromkeys(seedings[0], "--seeds")
    runs: dict[Path, Recipe] = {}
    for name, path in _named(recipes).items():
        for values in itertools.product(*varied.values()):
            choice = dict(zip(varied, values, strict=True))
            label = ",".join([name, *(f"{key}={_spelt(value)}" for key, value in choice.items())])
            for seeding in seedings:
                settings = parse_overrides(overrides) | choice | seeding
                recipe = read_recipe(path).overridden(settings, flags=flags)
                folder = Path(re.sub(r"[^\w.,=+-]", "_", label), f"seed-{recipe.seed}")
                if folder in runs:
                    raise StylekitError(f"Two runs would share the folder {folder}.")
                runs[folder] = replace(recipe, name=label)
    if len(runs) == 1:
        ((folder, recipe),) = runs.items()
        return [(recipe, out or "runs" / folder.parent)]
    planned = [(recipe, (out or Path("runs")) / folder) for folder, recipe in runs.items()]
    for _, folder in planned:
        for parent in folder.parents[:2]:
            if RunFolder(parent).manifest.exists():
                raise StylekitError(
                    f"{parent} holds a single run. Choose another folder with --out."
                )
    return planned


def in_one_edition(runs: Sequence[tuple[Recipe, Path]]) -> list[tuple[Recipe, Path]]:
    """Runs that have yet to start get the shipped recipes that their recipe's stored runs had."""
    stored = [(recipe.path, RunFolder(folder)) for recipe, folder in runs]
    editions = {
        path: stored_edition(folder.read_manifest())
        for path, folder in stored
        if folder.manifest.exists()
    }
    return [
        (recipe.in_edition(editions.get(recipe.path, EDITION)), folder) for recipe, folder in runs
    ]


def baseline_folder(runs: Sequence[tuple[Recipe, Path]], name: str) -> Path:
    """The parent of one system's runs. `name` is the system's, or else one of its varied values."""
    systems = {recipe.name: folder.parent for recipe, folder in runs}
    if len(systems) == 1:
        raise StylekitError("--baseline needs several systems: give more recipes, or --vary.")
    found = [name] if name in systems else [each for each in systems if f"={name}," in f"{each},"]
    if len(found) != 1:
        raise StylekitError(f"--baseline {name}: Name one of the systems: {'; '.join(systems)}.")
    return systems[found[0]]


def _named(recipes: Sequence[str]) -> dict[str, Path]:
    """A recipe goes by its file's name, after its folder's if another has the same."""
    paths = list({path.resolve(): path for path in map(find_recipe, recipes)}.values())
    stems = [path.stem for path in paths]
    named = {
        f"{path.resolve().parent.name}-{path.stem}"
        if stems.count(path.stem) > 1
        else path.stem: path
        for path in paths
    }
    if len(named) < len(paths):
        raise StylekitError("Two recipes have the same name. Rename one of them.")
    return named


def _varied(text: str) -> tuple[str, list[Any]]:
    key, equals, values = text.partition("=")
    if not equals:
        raise StylekitError(f"--vary {text}: Expected KEY=A,B, as in model.copy=true,false.")
    split_key(key, "--vary")
    return key.strip(), _values(values)


def _values(text: str) -> list[Any]:
    """A TOML list without its brackets, or else values between commas."""
    values = parse_value(f"[{text}]")
    if not (values and isinstance(values, list)):
        values = [parse_value(part.strip()) for part in text.split(",")]
    return values


def _spelt(value: Any) -> str:
    return (
        value if isinstance(value, str) else json.dumps(value, default=str, separators=(",", ":"))
    )
