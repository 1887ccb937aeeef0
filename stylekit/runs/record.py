"""The record of how a run was made."""

import hashlib
import platform
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import tomli_w

from stylekit.data.controls import values_of
from stylekit.data.corpus import Corpus, Direction
from stylekit.data.files import write_json, write_whole
from stylekit.recipe.options import keyed_parts, walk
from stylekit.recipe.origins import origins_of
from stylekit.recipe.recipe import Recipe
from stylekit.registry import REGISTRIES, Part
from stylekit.runs.folder import FORMAT, RunFolder

PACKAGES = (
    *("stylekit", "torch", "numpy", "sacrebleu", "regex", "textblob", "nltk", "stanza"),
    *("scikit-learn", "sentencepiece", "transformers", "sentence-transformers", "peft", "openai"),
)
# What a run reads from outside its folder may be elsewhere on another machine.
# By convention, a plugin names it in one of these options.
MOVABLE = ("base", "folder")


def make_manifest(
    recipe: Recipe,
    corpus: Corpus | None,
    directions: Sequence[Direction],
    parts: Sequence[Part[Any]],
    kind: str = "run",
    split: str = "test",
) -> dict[str, Any]:
    """`kind` is the command that writes the folder, `split` what it scores, `parts` its plugins."""
    copies = plugin_copies(recipe)
    has_network = kind != "score" and not recipe.has_system
    return {
        "format": FORMAT,
        "kind": kind,
        "name": recipe.name,
        "seed": recipe.seed,
        "styles": list(corpus.styles) if corpus else [],
        "directions": directions,
        "controls": values_of(corpus) if corpus else {},
        "split": split,
        "sample": recipe.test_sample,
        "data": corpus.hashes() if corpus else {},
        "plugins": {copy: file.sha256 for copy, file in zip(copies, recipe.files, strict=True)},
        "origins": origins_of(parts),
        "edition": recipe.edition,
        "partners": weights_of(recipe.search.ensemble or ()) if has_network else [],
        "versions": package_versions(),
    }


@cache
def package_versions() -> dict[str, str]:
    """Python, the libraries that results depend on, and every package that offers a plugin."""
    versions = {"python": platform.python_version()}
    groups = {f"stylekit.{registry.plural}" for registry in REGISTRIES}
    for package in metadata.distributions():
        if package.name in PACKAGES or groups & package.entry_points.groups:
            versions.setdefault(package.name, package.version)
    return dict(sorted(versions.items()))


def weights_of(runs: Iterable[Path]) -> list[str]:
    """The sha256 of each run's weights, or else its place."""
    found = []
    for run in runs:
        try:
            with RunFolder(run).weights.open("rb") as file:
                found.append(hashlib.file_digest(file, "sha256").hexdigest())
        except OSError:
            found.append(str(run))
    return found


def named_files(recipe: Recipe) -> dict[str, str]:
    """The sha256 of each file that a loss's or a system's option names. It is training data too."""
    section = "system" if recipe.has_system else "losses"
    return {
        key: hashlib.sha256(value.read_bytes()).hexdigest()
        for table, part in keyed_parts(getattr(recipe, section), section)
        for key, value in _paths(part.options, table)
        if value.is_file()
    }


def _paths(options: Mapping[str, Any], within: str) -> Iterator[tuple[str, Path]]:
    for name, value in options.items():
        if isinstance(value, Path):
            yield f"{within}.{name}", value
        elif isinstance(value, dict):
            yield from _paths(value, f"{within}.{name}")


def write_record(
    folder: RunFolder, manifest: dict[str, Any], recipe: Recipe, table: dict[str, Any]
) -> None:
    write_json(folder.manifest, manifest)
    copies = plugin_copies(recipe)
    write_whole(folder.recipe, tomli_w.dumps({**table, "plugins": copies}))
    for copy, file in zip(copies, recipe.files, strict=True):
        write_whole(folder.path / copy, file.code)


def path_keys(part: Part[Any], table: str) -> Iterator[str]:
    for key, inner in keyed_parts(part, table):
        yield from (f"{key}.{name}" for name, value in inner.options.items() if _is_path(value))


def movable_keys(table: dict[str, Any], within: str) -> Iterator[str]:
    """The dotted keys of a stored plugin's table, at any depth, that name something outside."""
    for key, value in walk(table, within):
        if key.rpartition(".")[2] in MOVABLE and not isinstance(value, dict | list):
            yield key


def _is_path(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_is_path, value.values() if isinstance(value, dict) else value))
    return isinstance(value, Path)


def plugin_copies(recipe: Recipe) -> list[str]:
    """Where the run folder keeps each local plugin file. Files of one name are numbered."""
    names = [file.path.name for file in recipe.files]
    return [
        f"plugins/{index}_{name}" if names.count(name) > 1 else f"plugins/{name}"
        for index, name in enumerate(names)
    ]
