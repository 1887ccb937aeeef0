"""Finding and reading recipe files."""

import re
import tomllib
from pathlib import Path
from typing import Any

from stylekit.data.text import read_text
from stylekit.errors import StylekitError, choices

_PACKAGED = Path(__file__).parent / "shipped"
# An editable install has no packaged copy, and uses the checkout's.
SHIPPED = (_PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2] / "recipes").resolve()
BACKSLASHES = (
    "Between double quotes, a backslash starts an escape. "
    r"Write a Windows path in single quotes, as in 'C:\data\a.csv', or with forward slashes."
)


def shipped_recipes() -> dict[str, Path]:
    """Return the file of each recipe that comes with stylekit, by its name."""
    return {shipped_name(path): path for path in sorted(SHIPPED.rglob("*.toml"))}


def shipped_name(path: Path) -> str:
    """Return the name of a shipped recipe's file, such as "models/t5", or "" for any other file."""
    if not path.is_relative_to(SHIPPED):
        return ""
    return path.relative_to(SHIPPED).with_suffix("").as_posix()


def find_recipe(name: str | Path, folder: Path = Path(), child: Path | None = None) -> Path:
    """Return the file that a recipe's name means.

    Args:
        name: A path, with or without `.toml`, or else a shipped recipe's name.
        folder: Where a relative path starts.
        child: The file that extends this recipe, if there is one.
    """
    path = folder / Path(name).expanduser()
    for candidate in (path, Path(f"{path}.toml")):
        # A local bible_kjv_asv.toml that extends "bible_kjv_asv" means the shipped one.
        if candidate.is_file() and (candidate == path or candidate.resolve() != child):
            return candidate
    shipped = shipped_recipes()
    stem = Path(name).as_posix().removesuffix(".toml")
    if stem.removeprefix("recipes/") in shipped:
        return shipped[stem.removeprefix("recipes/")]
    nearby = [str(Path(name).parent / other.name) for other in path.parent.glob("*.toml")]
    raise StylekitError(f"There is no recipe {str(name)!r}. {choices(stem, [*shipped, *nearby])}")


def read_toml(path: Path) -> dict[str, Any]:
    """Read one TOML file as it stands."""
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        advice = f". {BACKSLASHES}" if re.search(r"hex value|Unescaped|Escaped", str(error)) else ""
        raise StylekitError(f"{path} is not valid TOML: {error}{advice}") from error
