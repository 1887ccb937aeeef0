"""A recipe as a stack of layers: its ancestors, the file itself, and then each `--set`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from stylekit.errors import StylekitError, UnknownKey, choices
from stylekit.recipe.files import find_recipe, read_toml, shipped_name
from stylekit.recipe.keys import Source, split_key


class Patch(dict[str, Any]):
    """A table implied by the dots of a `--set` key. It changes one entry and keeps the others."""


@dataclass(frozen=True)
class Layer:
    """What one file, or one `--set`, says under one key."""

    value: Any
    source: Source
    key: str = ""  # as that file spells it
    chosen: str = ""  # the name of the shipped recipe that this is, if the user named it

    def __getitem__(self, name: str) -> "Layer":
        return replace(self, value=self.value[name], key=f"{self.key}.{name}".lstrip("."))

    def only(self, names: Iterable[str]) -> "Layer":
        """Return the table with no keys but these."""
        wanted = set(names)
        return replace(self, value={k: v for k, v in self.value.items() if k in wanted})

    def without(self, *names: str) -> "Layer":
        """Return the table without these keys."""
        return self.only(self.value.keys() - names)

    def error(self, message: str, kind: type[StylekitError] = StylekitError) -> StylekitError:
        """Return an error that names the file and the key."""
        return kind(": ".join(filter(None, [self.source.name, self.key, message])))

    def strings(self) -> list[str]:
        """Return the value of a key that takes one string or a list of them."""
        items = self.value if isinstance(self.value, list | tuple) else [self.value]
        if not all(isinstance(item, str | Path) for item in items):
            raise self.error(f"Expected a string or a list of strings, not {self.value!r}.")
        return list(map(str, items))

    def paths(self) -> list[Path]:
        """Return the absolute paths of a key that takes one path or a list of them."""
        return [(self.source.folder / Path(name).expanduser()).resolve() for name in self.strings()]


def under(layers: Iterable[Layer], name: str) -> list[Layer]:
    """Return the layers that say something about `name`, one level down."""
    return [layer[name] for layer in layers if name in layer.value]


def check_table(layer: Layer) -> None:
    """Refuse a value that is not a table."""
    if not isinstance(layer.value, dict):
        raise layer.error(f"Expected a table, not {layer.value!r}.")


def check_keys(layers: Iterable[Layer], valid: Sequence[str]) -> None:
    """Refuse a table that has a key other than the `valid` ones."""
    for layer in layers:
        check_table(layer)
        for key in layer.value:
            if key not in valid:
                raise layer[key].error(f"Unknown key. {choices(key, valid)}", UnknownKey)


def patch_layer(key: str, value: Any, source: Source) -> Layer:
    """Return the layer that sets one dotted key."""
    for name in reversed(split_key(key)):
        value = Patch({name: value})
    return Layer(value, source)


def file_layer(path: Path, named_by_user: bool = True) -> Layer:
    """Read one recipe file, without its ancestors."""
    shipped = shipped_name(path.resolve())
    source = Source(str(path), path.resolve().parent, "shipped" if shipped else "user")
    return Layer(read_toml(path), source, chosen=shipped if named_by_user else "")


def with_ancestors(child: Layer, file: Path | None = None) -> list[Layer]:
    """Return the recipes that `child` extends, earliest first, and then `child` itself.

    An ancestor of two parents counts once, so that it cannot undo what the first parent changed.
    `file` is the child's own, if it has one.
    """
    layers: dict[Path | None, Layer] = {}

    def visit(layer: Layer, path: Path | None, descendants: tuple[Path, ...]) -> None:
        lineage = (*descendants, path) if path else descendants
        if path in descendants:
            circle = " -> ".join(map(str, lineage))
            raise StylekitError(f"Recipes extend each other in a circle: {circle}")
        for extends in under([layer], "extends"):
            for name in extends.strings():
                try:
                    parent = find_recipe(name, layer.source.folder, path)
                except StylekitError as error:
                    raise extends.error(str(error)) from error
                visit(file_layer(parent, layer.source.owner == "user"), parent.resolve(), lineage)
        layers.setdefault(path, layer.without("extends"))

    visit(child, file.resolve() if file else None, ())
    return list(layers.values())


def table_layer(table: Mapping[str, Any], key: str) -> Layer:
    """Return a layer of defaults, which no file gave."""
    return Layer(dict(table), Source("the default", owner="shipped"), key)
