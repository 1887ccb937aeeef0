"""The keys that a search varies, and the recipe for each choice of their values."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

from pydantic import Field, PositiveFloat

from stylekit.errors import StylekitError, choices
from stylekit.recipe.layers import Layer, patch, precedence, split_key
from stylekit.recipe.nesting import is_for_network
from stylekit.recipe.options import Option, UnknownKey, check_keys, check_table, read_value
from stylekit.recipe.recipe import SECTIONS, Recipe

Point = dict[str, Any]  # a value for each searched key that applies
KINDS: dict[str, Any] = {
    "choice": Annotated[list[Any], Field(min_length=1)],
    "int": tuple[int, int],
    "uniform": tuple[float, float],
    "loguniform": tuple[PositiveFloat, PositiveFloat],
}
SEARCHABLE = [
    section
    for section in SECTIONS
    if section not in ("plugins", "test_sample", "judge_sample", "baselines", "trackers")
]
ALLOCATED = ("train.device", "train.threads")


def spelt(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)


@dataclass(frozen=True)
class Dimension:
    key: str
    kind: str
    values: Sequence[Any]  # the choices, or the two ends of a range
    layer: Layer  # where it was written


class Space:
    """An option that only some choices have is searched only with those."""

    def __init__(self, recipe: Recipe, layers: Sequence[Layer]) -> None:
        self.base = recipe
        entries = {key: entry for layer in layers for key, entry in _entries(layer)}
        found = [_dimension(key, each) for key, each in entries.items() if each.value is not False]
        self.dimensions = {
            each.key: each for each in sorted(found, key=lambda d: precedence(d.key))
        }
        if not found:
            example = '"train.learning_rate" = { loguniform = [1e-4, 1e-2] }'
            raise recipe.error("tune.space", f"Give a key to search, such as {example}.")
        self._check()

    def recipe(self, point: Point) -> Recipe:
        added = [
            Layer(patch(key, point[key]), f"{each.layer.origin}: tune.space", each.layer.folder)
            for key, each in self.dimensions.items()
            if key in point
        ]
        return replace(self.base, layers=[*self.base.layers, *added])

    def points(self, values: Callable[[Dimension], Sequence[Any]]) -> Iterator[Point]:
        """Every combination of the values offered for each key, where the key applies."""

        def extend(point: Point, rest: Sequence[Dimension]) -> Iterator[Point]:
            if not rest:
                yield point
            elif not self._applies(point, rest[0]):
                yield from extend(point, rest[1:])
            else:
                for value in values(rest[0]):
                    yield from extend(point | {rest[0].key: value}, rest[1:])

        return extend({}, list(self.dimensions.values()))

    @property
    def is_finite(self) -> bool:
        return all(each.kind in ("choice", "int") for each in self.dimensions.values())

    def grid(self) -> Iterator[Point]:
        for each in self.dimensions.values():
            if each.kind not in ("choice", "int"):
                raise each.layer.error(f"A grid needs a choice or an int here, not {each.kind}.")
        return self.points(
            lambda d: d.values if d.kind == "choice" else range(d.values[0], d.values[1] + 1)
        )

    def corners(self) -> list[Point]:
        """A few points that between them have each choice and each end of a range, under each
        plugin that it belongs to."""
        found: dict[str, Point] = {}
        for each in self.dimensions.values():
            varied = [each.key, *self._owners(each)]

            def offered(other: Dimension, varied: list[str] = varied) -> Sequence[Any]:
                return other.values if other.key in varied else other.values[:1]

            found |= {spelt(point): point for point in self.points(offered)}
        return list(found.values())

    def _applies(self, point: Point, dimension: Dimension) -> bool:
        owners = self._owners(dimension)
        if not (chosen := {key: point[key] for key in owners if key in point}):
            return not owners
        if any(value is False for value in chosen.values()):
            return False
        trial = self.recipe(chosen | {dimension.key: dimension.values[0]})
        try:
            trial.to_table(split_key(dimension.key)[0])
        except StylekitError as error:  # any other may be mended by the keys still to come
            return not isinstance(error, UnknownKey)
        return True

    def _owners(self, dimension: Dimension) -> list[str]:
        """The searched keys that choose the plugin, or the plugins above it, of this one."""
        tables = {key: key.removesuffix(".name") for key in self.dimensions if key != dimension.key}
        return [key for key, table in tables.items() if dimension.key.startswith(f"{table}.")]

    def _check(self) -> None:
        corners = self.corners()
        if all(self.recipe(point).has_system for point in corners):
            for key, each in self.dimensions.items():
                if is_for_network(key):
                    raise each.layer.error("The recipe has a [system], which does not read this.")
        for key, each in self.dimensions.items():
            if not any(key in point for point in corners):  # so that the recipe says why
                corners.append(corners[0] | {key: each.values[0]})
        for point in corners:
            self.recipe(point).to_table()


def _entries(layer: Layer, prefix: str = "") -> Iterator[tuple[str, Layer]]:
    """A dotted key may be quoted, or be bare and so make nested tables."""
    check_table(layer)
    for name, value in layer.value.items():
        inner = list(value.values()) if isinstance(value, dict) else []
        if inner and all(isinstance(each, dict) or each is False for each in inner):
            yield from _entries(layer[name], f"{prefix}{name}.")
        else:
            yield prefix + name, layer[name]


def _dimension(key: str, layer: Layer) -> Dimension:
    if (section := split_key(key)[0]) not in SEARCHABLE:
        raise layer.error(f"Unknown key. {choices(section, SEARCHABLE)}")
    if key in ALLOCATED:
        raise layer.error("It follows from tune.resources, and cannot be searched.")
    if not (isinstance(layer.value, dict) and len(layer.value) == 1):
        kinds = ", ".join(KINDS)
        raise layer.error(f"Expected a table with one of {kinds}, such as {{ choice = [1, 2] }}.")
    check_keys([layer], list(KINDS))
    (kind,) = layer.value
    values = read_value(Option(kind, KINDS[kind], None, required=True), [layer[kind]])
    if kind != "choice" and values[0] >= values[1]:
        raise layer.error(f"The first end must be the lower, not {list(values)}.")
    return Dimension(key, kind, list({spelt(value): value for value in values}.values()), layer)
