"""A recipe as a stack of layers: its ancestors, the file itself, and then each `--set`."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from stylekit.data.text import read_text
from stylekit.errors import StylekitError, choices

_PACKAGED = Path(__file__).parent / "shipped"
# An editable install has no packaged copy, and uses the checkout's.
SHIPPED = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2] / "recipes"

# When a shipped recipe's settings change, the edition goes up, and the old file goes to
# former/EDITION/. A run that was begun with it can then be resumed by the same command.
EDITION = 6
FORMER = Path(__file__).parent / "former"

BACKSLASHES = (
    "Between double quotes, a backslash starts an escape. "
    r"Write a Windows path in single quotes, as in 'C:\data\a.csv', or with forward slashes."
)

Overrides = Iterable[str] | Mapping[str, Any]


class Patch(dict[str, Any]):
    """A table implied by the dots of a `--set` key. It changes one entry and keeps the others."""


@dataclass(frozen=True)
class Layer:
    """What one file, or one `--set`, says under one key."""

    value: Any
    origin: str
    folder: Path  # relative paths start here
    key: str = ""

    def __getitem__(self, name: str) -> "Layer":
        return replace(self, value=self.value[name], key=f"{self.key}.{name}".lstrip("."))

    def error(self, message: str) -> StylekitError:
        return StylekitError(": ".join(filter(None, [self.origin, self.key, message])))

    def strings(self) -> list[str]:
        """The value of a key that takes one string or a list of them."""
        items = self.value if isinstance(self.value, list) else [self.value]
        if not all(isinstance(item, str) for item in items):
            raise self.error(f"Expected a string or a list of strings, not {self.value!r}.")
        return items


def under(layers: Iterable[Layer], name: str) -> list[Layer]:
    """The layers that say something about `name`, one level down."""
    return [layer[name] for layer in layers if name in layer.value]


def shipped_recipes() -> dict[str, Path]:
    paths = sorted(SHIPPED.rglob("*.toml"))
    return {path.relative_to(SHIPPED).with_suffix("").as_posix(): path for path in paths}


def find_recipe(name: str | Path, folder: Path = Path(), child: Path | None = None) -> Path:
    """A path, with or without `.toml`, or else a shipped recipe's name."""
    path = folder / Path(name).expanduser()
    for candidate in (path, Path(f"{path}.toml")):
        # A local bible_kjv_asv.toml that extends "bible_kjv_asv" means the shipped one.
        if candidate.is_file() and (candidate == path or candidate.resolve() != child):
            return candidate
    shipped = shipped_recipes()
    bare = Path(name).as_posix().removesuffix(".toml")
    if bare.removeprefix("recipes/") in shipped:
        return shipped[bare.removeprefix("recipes/")]
    nearby = [str(Path(name).parent / other.name) for other in path.parent.glob("*.toml")]
    raise StylekitError(f"There is no recipe {str(name)!r}. {choices(bare, [*shipped, *nearby])}")


def read_layer(path: Path) -> Layer:
    try:
        return Layer(tomllib.loads(read_text(path)), str(path), path.resolve().parent)
    except tomllib.TOMLDecodeError as error:
        advice = f". {BACKSLASHES}" if re.search(r"hex value|Unescaped|Escaped", str(error)) else ""
        raise StylekitError(f"{path} is not valid TOML: {error}{advice}") from error


def _in_edition(path: Path, edition: int) -> Layer:
    layer = read_layer(path)
    if path.resolve().is_relative_to(shipped := SHIPPED.resolve()):
        for number in range(edition, EDITION):
            if (former := FORMER / str(number) / path.resolve().relative_to(shipped)).exists():
                return replace(layer, value=read_layer(former).value)
    return layer


def read_layers(path: Path, edition: int = EDITION) -> list[Layer]:
    """The file after its ancestors, earliest first.

    An ancestor of two parents counts once, so that it cannot undo what the first parent changed.
    """
    layers: dict[Path, Layer] = {}

    def visit(file: Path, descendants: tuple[Path, ...]) -> None:
        identity = file.resolve()
        if identity in descendants:
            circle = " -> ".join(str(step) for step in (*descendants, identity))
            raise StylekitError(f"Recipes extend each other in a circle: {circle}")
        layer = _in_edition(file, edition)
        for extends in under([layer], "extends"):
            for name in extends.strings():
                try:
                    parent = find_recipe(name, layer.folder, identity)
                except StylekitError as error:
                    raise extends.error(str(error)) from error
                visit(parent, (*descendants, identity))
        layer.value.pop("extends", None)
        layers.setdefault(identity, layer)

    visit(path, ())
    return list(layers.values())


def parse_value(text: str) -> Any:
    """TOML, or else a string."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def parse_overrides(overrides: Overrides) -> dict[str, Any]:
    """Dotted keys and their values, from `KEY=VALUE` strings or from a mapping of the same."""
    if isinstance(overrides, Mapping):
        return dict(overrides)
    parsed = {}
    for text in [overrides] if isinstance(overrides, str) else overrides:
        key, equals, value = text.partition("=")
        if not equals:
            raise StylekitError(f"--set {text}: Expected KEY=VALUE, as in train.max_steps=100.")
        parsed[key.strip()] = parse_value(value)
    return parsed


def override_layers(overrides: Overrides, flags: Mapping[str, str]) -> list[Layer]:
    settings = parse_overrides(overrides)
    keys = sorted(settings, key=precedence)
    return [Layer(patch(key, settings[key]), flags.get(key, "--set"), Path.cwd()) for key in keys]


def precedence(key: str) -> tuple[int, bool]:
    """A new name empties its table, so names go first: the order of the keys then loses nothing."""
    names = split_key(key)
    return len(names), names[-1] != "name"


def patch(key: str, value: Any) -> Patch:
    for name in reversed(split_key(key)):
        value = Patch({name: value})
    return value


def split_key(key: str, flag: str = "--set") -> list[str]:
    try:
        table = tomllib.loads(f"{key} = 0")
    except tomllib.TOMLDecodeError as error:
        raise StylekitError(f"{flag}: {key!r} is not a key such as train.max_steps.") from error
    names = []
    while isinstance(table, dict) and table:
        name, table = table.popitem()
        names.append(name)
    if not names:
        raise StylekitError(f"{flag}: {key!r} is not a key such as train.max_steps.")
    return names
