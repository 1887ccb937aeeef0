"""Dotted keys such as `train.max_steps`, and where their values come from."""

import json
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from stylekit.errors import StylekitError

Overrides = Iterable[str] | Mapping[str, Any]  # KEY=VALUE strings, or values by their keys

NEURAL = "neural"  # the system that a recipe's [model] table builds
# The options of that system, which a recipe may give as tables of its own.
NETWORK = ("tokenizer", "tagger", "model", "losses", "train", "search")


@dataclass(frozen=True)
class Source:
    """The file or the flag that gave a value."""

    name: str  # for messages: a file's path, or a flag such as --set
    folder: Path = field(default_factory=Path.cwd)  # where its relative paths start
    # "user" is the user's own file or flag, "shipped" a recipe that comes with stylekit, and
    # "stored" the recipe that a run folder keeps.
    owner: Literal["user", "shipped", "stored"] = "user"


def parse_value(text: str) -> Any:
    """Read the value of a `--set` as TOML, or else as a string."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def parse_overrides(overrides: Overrides) -> dict[str, Any]:
    """Return values by their dotted keys, given `KEY=VALUE` strings or such a mapping."""
    if isinstance(overrides, Mapping):
        return dict(overrides)
    parsed = {}
    for text in [overrides] if isinstance(overrides, str) else overrides:
        key, equals, value = text.partition("=")
        if not equals:
            raise StylekitError(f"--set {text}: Expected KEY=VALUE, as in train.max_steps=100.")
        parsed[key.strip()] = parse_value(value)
    return parsed


def split_key(key: str, flag: str = "--set") -> list[str]:
    """Split a dotted key into its names, as TOML does. An error is blamed on `flag`."""
    try:
        table = tomllib.loads(f"{key} = 0")
    except tomllib.TOMLDecodeError:
        table = {}
    names = []
    while isinstance(table, dict) and table:
        name, table = table.popitem()
        names.append(name)
    if not names:
        raise StylekitError(f"{flag}: {key!r} is not a key such as train.max_steps.")
    return names


def join_key(table: str, name: str) -> str:
    """Return the dotted key of `name` within `table`, which is "" for the recipe itself."""
    if not re.fullmatch(r"[\w-]+", name, re.ASCII):
        name = json.dumps(name, ensure_ascii=False)
    return f"{table}.{name}" if table else name


def table_value(table: Mapping[str, Any], key: str) -> Any:
    """Return the value of a dotted key in a TOML table, or False if it has none."""
    value: Any = table
    for name in split_key(key):
        if isinstance(value, list):  # its items go by number, from 1
            value = {str(number): item for number, item in enumerate(value, 1)}
        value = value.get(name, False) if isinstance(value, Mapping) else False
    return value


def is_within(key: str, tables: Iterable[str]) -> bool:
    """Say whether a dotted key is one of `tables`, or lies inside one."""
    return any(f"{key}.".startswith(f"{table}.") for table in tables)


def precedence(key: str) -> tuple[int, bool]:
    """Order overrides so that none undoes another: a new `name` empties its table, so it leads."""
    names = split_key(key)
    return len(names), names[-1] != "name"
