"""The keys that a search varies, and the recipe for each choice of their values."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from stylekit.errors import StylekitError, UnknownKey
from stylekit.recipe.config import Config
from stylekit.recipe.keys import Source, is_within, join_key
from stylekit.recipe.recipe import Recipe

Point = dict[str, Any]  # a value for each searched key that applies


def format_value(value: Any) -> str:
    """Return a value as text, which also tells two values or two points apart."""
    return value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)


@dataclass(frozen=True)
class Dimension:
    """One searched key, with its range."""

    key: str
    kind: str  # "choice", "int", "uniform" or "loguniform"
    values: Sequence[Any]  # the choices, or the two ends of a range
    source: Source  # where it was written

    def error(self, message: str) -> StylekitError:
        """Return an error that names the file and the key."""
        return StylekitError(f"{self.source.name}: {self.key}: {message}")


class Space:
    """The keys of [tune.space]. An option that only some choices have is searched only with those.

    Args:
        base: The recipe to which each trial adds its values.
        config: The search's own config, which knows where each range was written.
        ranges: The entries of [tune.space].
    """

    def __init__(
        self, base: Recipe, config: Config, ranges: Mapping[str, Mapping[str, Sequence[Any]]]
    ) -> None:
        if not ranges:
            example = '"train.learning_rate" = { loguniform = [1e-4, 1e-2] }'
            raise config.error("tune.space", f"Give a key to search, such as {example}.")
        self.base = base
        self.dimensions: dict[str, Dimension] = {}
        for key, entry in ranges.items():
            ((kind, values),) = entry.items()
            source = config.sources[join_key("tune.space", key)]
            source = replace(source, name=f"{source.name}: tune.space", owner="user")
            self.dimensions[key] = Dimension(key, kind, values, source)
        self._check()

    def recipe(self, point: Point) -> Recipe:
        """Return the recipe of the trial at a point."""
        sources = {key: self.dimensions[key].source for key in point}
        return self.base.overridden(point, sources=sources)

    def points(self, values: Callable[[Dimension], Sequence[Any]]) -> Iterator[Point]:
        """Yield every combination of the values offered for each key, where the key applies."""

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
        """Whether the space has a grid, and so can be used up."""
        return all(dimension.kind in ("choice", "int") for dimension in self.dimensions.values())

    def grid(self) -> Iterator[Point]:
        """Yield every point of a finite space."""
        for dimension in self.dimensions.values():
            if dimension.kind not in ("choice", "int"):
                raise dimension.error(
                    f"A grid needs a choice or an int here, not {dimension.kind}."
                )
        return self.points(
            lambda d: d.values if d.kind == "choice" else range(d.values[0], d.values[1] + 1)
        )

    def corner_configs(self) -> list[Config]:
        """Resolve a few trials that between them have each choice, and each end of each range."""
        return [self.recipe(point).resolve() for point in self._corners()]

    def _corners(self) -> list[Point]:
        corners: dict[str, Point] = {}
        for dimension in self.dimensions.values():
            varied = [dimension.key, *self._owners(dimension)]

            def offered(other: Dimension, varied: list[str] = varied) -> Sequence[Any]:
                return other.values if other.key in varied else other.values[:1]

            corners |= {format_value(point): point for point in self.points(offered)}
        return list(corners.values())

    def _applies(self, point: Point, dimension: Dimension) -> bool:
        """Whether the plugins that the point has chosen so far have the dimension's key."""
        owners = self._owners(dimension)
        chosen = {key: point[key] for key in owners if key in point}
        if not chosen:
            return not owners
        if any(value is False for value in chosen.values()):
            return False
        try:
            self.recipe(chosen | {dimension.key: dimension.values[0]}).resolve()
        except StylekitError as error:  # any other may be mended by the keys still to come
            return not isinstance(error, UnknownKey)
        return True

    def _owners(self, dimension: Dimension) -> list[str]:
        """The searched keys that choose the plugin, or the plugins above it, of this one."""
        tables = {key: key.removesuffix(".name") for key in self.dimensions if key != dimension.key}
        return [key for key, table in tables.items() if dimension.key.startswith(f"{table}.")]

    def _check(self) -> None:
        corners = self._corners()
        configs = [self.recipe(point).resolve() for point in corners]
        for key, dimension in self.dimensions.items():
            if not any(key in point for point in corners):  # resolving it says why it never applies
                self.recipe(corners[0] | {key: dimension.values[0]}).resolve()
            if all(is_within(key, config.unread) for config in configs):
                raise dimension.error("The recipe has a [system], which does not read this.")
