"""Merging the layers of a recipe's [tune] table."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any

from pydantic import Field, PositiveFloat

from stylekit.errors import choices
from stylekit.recipe.keys import join_key, precedence, split_key
from stylekit.recipe.layers import Layer, check_keys, check_table, under
from stylekit.recipe.merge import Merger
from stylekit.recipe.schema import Option, options_of
from stylekit.recipe.settings import TOP_LEVEL, Bounds, Resources, TuneSettings

TABLES = ("resources", "constraints", "space")
RANGES = {
    "choice": Option("choice", Annotated[list[Any], Field(min_length=1)]),
    "int": Option("int", tuple[int, int]),
    "uniform": Option("uniform", tuple[float, float]),
    "loguniform": Option("loguniform", tuple[PositiveFloat, PositiveFloat]),
}
FIXED = ("plugins", "test_sample", "judge_sample", "baselines", "trackers", "tune")
ALLOCATED = ("train.device", "train.threads")


def read_tune(merger: Merger, layers: Sequence[Layer]) -> TuneSettings:
    """Return the settings of a search, with its constraints and its space."""
    check_keys(layers, list(options_of(TuneSettings)))
    plain = merger.options(TuneSettings, [layer.without(*TABLES) for layer in layers], "tune")
    plain["resources"] = merger.settings(Resources, under(layers, "resources"), "tune.resources")
    plain["constraints"] = _constraints(merger, under(layers, "constraints"))
    plain["space"] = _space(merger, under(layers, "space"))
    return TuneSettings(**plain)


def _constraints(merger: Merger, layers: Sequence[Layer]) -> dict[str, Bounds]:
    for layer in layers:
        check_table(layer)
    constraints = {}
    for metric in dict.fromkeys(metric for layer in layers for metric in layer.value):
        key = join_key("tune.constraints", metric)
        last = under(layers, metric)[-1]
        merger.sources[key] = last.source
        if last.value is False:
            continue
        if not (isinstance(last.value, dict) and last.value):
            raise last.error("Expected bounds, such as { min = 80 } or { max = 300 }.")
        tables = [layer for layer in under(layers, metric) if layer.value is not False]
        bounds = merger.settings(Bounds, tables, key)
        if bounds.min is not None and bounds.shortfall(bounds.min):
            raise last.error("Its min is above its max.")
        constraints[metric] = bounds
    return constraints


def _space(merger: Merger, layers: Sequence[Layer]) -> dict[str, dict[str, Sequence[Any]]]:
    """An entry replaces an inherited one whole, and `false` removes it."""
    entries = {key: entry for layer in layers for key, entry in _entries(layer)}
    space = {}
    for key in sorted(entries, key=precedence):
        merger.sources[join_key("tune.space", key)] = entries[key].source
        if entries[key].value is not False:
            space[key] = _range(merger, key, entries[key])
    return space


def _entries(layer: Layer, prefix: str = "") -> Iterator[tuple[str, Layer]]:
    """A dotted key may be quoted, or be bare and so make nested tables."""
    check_table(layer)
    for name, value in layer.value.items():
        inner = list(value.values()) if isinstance(value, dict) else []
        if inner and all(isinstance(item, dict) or item is False for item in inner):
            yield from _entries(layer[name], f"{prefix}{name}.")
        else:
            yield prefix + name, layer[name]


def _range(merger: Merger, key: str, layer: Layer) -> dict[str, Sequence[Any]]:
    searchable = [section for section in TOP_LEVEL if section not in FIXED]
    section = split_key(key)[0]
    if section not in searchable:
        raise layer.error(f"Unknown key. {choices(section, searchable)}")
    if key in ALLOCATED:
        raise layer.error("It follows from tune.resources, and cannot be searched.")
    if not (isinstance(layer.value, dict) and len(layer.value) == 1):
        kinds = ", ".join(RANGES)
        raise layer.error(f"Expected a table with one of {kinds}, such as {{ choice = [1, 2] }}.")
    check_keys([layer], list(RANGES))
    (kind,) = layer.value
    values = list(merger.value(RANGES[kind], [layer[kind]]))
    if kind != "choice" and values[0] >= values[1]:
        raise layer.error(f"The first end must be the lower, not {values}.")
    return {kind: list({repr(value): value for value in values}.values())}
