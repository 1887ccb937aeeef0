"""A recipe and its data as Python values, where a command has files."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from collections.abc import Set as AbstractSet
from pathlib import Path
from typing import Any

from stylekit.data.files import cache_folder, write_whole
from stylekit.data.text import MAX_LINE, too_long
from stylekit.errors import StylekitError
from stylekit.recipe.keys import Overrides, Source
from stylekit.recipe.recipe import Recipe, read_recipe, recipe_from_table

RecipeLike = str | Path | Mapping[str, Any]  # a name, a file, or what such a file holds
Data = Mapping[str, Iterable[str]]  # a list of sentences for each style, matching line by line


def recipe_of(recipe: RecipeLike, overrides: Overrides = (), data: Data | None = None) -> Recipe:
    """Read a recipe that is given as a name, a file or a dict, with any data of the caller's."""
    if isinstance(recipe, Mapping):
        parents = recipe.get("extends") or "recipe"
        last = parents[-1] if isinstance(parents, list | tuple) else parents
        read = recipe_from_table(Path(str(last)).stem, recipe, Source("the recipe"))
    else:
        read = read_recipe(recipe)
    return with_data(read, data).overridden(overrides)


def with_data(recipe: Recipe, data: Data | None) -> Recipe:
    """Return the recipe with lists of sentences in place of its dataset, if any are given."""
    if data is None:
        return recipe
    return recipe.without("dataset").overridden({"dataset": _stored(data)})


def lines_in(texts: Iterable[str], name: str) -> list[str]:
    """Check that the argument `name` is a list of strings, and put each on one line."""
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
    """Refuse lists, given by name, that are empty or that differ in length."""
    lengths = set(map(len, lists.values()))
    if len(lengths) > 1 or not all(lengths):
        counts = ", ".join(f"{name} has {len(items):,}" for name, items in lists.items())
        raise StylekitError(f"The lists must match line by line, and not be empty: {counts}.")


def _stored(data: Data) -> dict[str, Any]:
    """A [dataset] table for the text, which is put in the cache so that a recipe can name it."""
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
