"""`baselines`: other systems, which a run trains on its own data and shows beside the copy row."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from stylekit.recipe.layers import Layer, under
from stylekit.recipe.recipe import Recipe


def baseline_recipes(recipe: Recipe) -> list[Recipe]:
    """Each has the recipe's data, directions and metrics, and nothing else of it."""
    recipes: dict[str, Recipe] = {}
    for name in dict.fromkeys(recipe.baselines or ()):
        named = under(recipe.layers, "baselines")[-1]
        without: dict[str, Any] = {"system": False, "baselines": False}
        without |= {
            key: dict.fromkeys(getattr(recipe, key), False) for key in ("rerank", "trackers")
        }
        added = [Layer(value, named.origin, named.folder) for value in (without, {"system": name})]
        if (label := Path(name).stem) in recipes:
            raise named.error(f"Two of them are called {label!r}. Rename one.")
        recipes[label] = replace(recipe, name=label, layers=[*recipe.layers, *added])
    return list(recipes.values())
