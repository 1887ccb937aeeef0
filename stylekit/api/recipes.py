"""A recipe and its data as Python values, where a command has files."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from collections.abc import Set as AbstractSet
from dataclasses import replace
from pathlib import Path
from typing import Any

from stylekit.data.files import cache_folder, write_whole
from stylekit.data.text import MAX_LINE, too_long
from stylekit.errors import StylekitError
from stylekit.recipe.layers import Layer, Overrides, find_recipe, read_layers, under
from stylekit.recipe.recipe import Recipe, read_recipe, recipe_from

RecipeLike = str | Path | Mapping[str, Any]  # a name, a file, or what such a file holds
Data = Mapping[str, Iterable[str]]


def recipe_of(recipe: RecipeLike, overrides: Overrides = (), data: Data | None = None) -> Recipe:
    if isinstance(recipe, Mapping):
        own = Layer(dict(recipe), "the recipe", Path.cwd())
        parents = [name for each in under([own], "extends") for name in _names(each)]
        layers = {each.origin: each for name in parents for each in read_layers(find_recipe(name))}
        read = recipe_from(Path(parents[-1]).stem if parents else "recipe", [*layers.values(), own])
    else:
        read = read_recipe(recipe)
    if data is not None:  # `false` first, so that no key of the recipe's own table is left
        read = read.overridden({"dataset": False}).overridden({"dataset": _stored(data)})
    return read.overridden(overrides)


def lines_in(texts: Iterable[str], name: str) -> list[str]:
    """Each text on one line, as it would be in a file."""
    if isinstance(texts, str | Path | Mapping | AbstractSet) or not isinstance(texts, Iterable):
        raise StylekitError(f"{name} must be a list of strings, not a {type(texts).__name__}.")
    lines = []
    for index, text in enumerate(texts):
        if not isinstance(text, str):
            raise StylekitError(f"{name}[{index}] must be a string, not {text!r:.60}.")
        if len(text) > MAX_LINE:
            raise StylekitError(f"{name}[{index}]: {too_long()}")
        lines.append(" ".join(filter(None, (part.strip() for part in text.splitlines()))))
    return lines


def check_lengths(lists: Mapping[str, list[Any]]) -> None:
    if len(lengths := set(map(len, lists.values()))) > 1 or not all(lengths):
        counts = ", ".join(f"{name} has {len(each):,}" for name, each in lists.items())
        raise StylekitError(f"The lists must match line by line, and not be empty: {counts}.")


def _names(extends: Layer) -> list[str]:
    items = extends.value if isinstance(extends.value, list | tuple) else [extends.value]
    return replace(extends, value=[str(x) if isinstance(x, Path) else x for x in items]).strings()


def _stored(data: Data) -> dict[str, Any]:
    """In the cache, since a run's recipe must say where its text is, and workers must read it."""
    if not hasattr(data, "keys"):
        raise StylekitError(
            'data must have a list for each style: {"plain": [...], "formal": [...]}.'
        )
    columns = {str(style): lines_in(data[style], f"data[{style!r}]") for style in data}
    check_lengths(columns)
    text = json.dumps(
        [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    )
    path = cache_folder("corpora") / f"{hashlib.sha256(text.encode()).hexdigest()[:16]}.json"
    write_whole(path, text)
    return {"name": "table", "path": str(path), "columns": list(columns)}
