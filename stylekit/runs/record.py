"""The record of how a run was made: its manifest, its recipe and its copies of local plugins."""

import hashlib
import platform
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import tomli_w

from stylekit.data.controls import values_of
from stylekit.data.corpus import Corpus, Direction
from stylekit.data.files import write_json, write_whole
from stylekit.errors import StylekitError, UnknownPlugin, UntrustedRun
from stylekit.recipe.config import Config
from stylekit.recipe.keys import Source
from stylekit.recipe.recipe import Recipe, recipe_from_table
from stylekit.registry import REGISTRIES, Part, PluginFile, origin
from stylekit.runs import migrate
from stylekit.runs.folder import RunFolder
from stylekit.runs.identity import input_hashes

PACKAGES = (
    *("stylekit", "torch", "numpy", "sacrebleu", "regex", "textblob", "nltk", "stanza"),
    *("scikit-learn", "sentencepiece", "transformers", "sentence-transformers", "peft", "openai"),
)


@dataclass(frozen=True)
class Record:
    """What a stored run, or a stored search, says about how it was made."""

    manifest: Mapping[str, Any]
    table: Mapping[str, Any]  # its recipe, with every default filled in
    path: Path  # the file that holds that recipe

    @classmethod
    def of_run(cls, folder: RunFolder) -> "Record":
        """Read the record in a run folder."""
        manifest = folder.read_manifest()
        folder.require(folder.recipe, "which says what the system is")
        return cls(manifest, migrate.read_recipe_table(folder.recipe), folder.recipe)

    @property
    def source(self) -> Source:
        """The stored recipe, as the source of a value."""
        return Source(str(self.path), self.path.resolve().parent, "stored")

    def recipe(self, files: Sequence[PluginFile] = ()) -> Recipe:
        """Return the stored recipe, with the given local plugin files in place of its own."""
        table = {key: value for key, value in self.table.items() if key != "plugins"}
        recipe = recipe_from_table(self.manifest["name"], table, self.source)
        return recipe.with_files(files).with_origins(self.manifest["origins"])

    def for_rewriting(self, trusted: bool) -> Recipe:
        """Return the stored recipe without what only training reads, whose plugins may be gone.

        The folder's copies of local plugins are code, so they are run only if `trusted`.
        """
        files = self._plugin_files() if trusted else ()
        return self.recipe(files).without("losses", "trackers", "baselines")

    def _plugin_files(self) -> list[PluginFile]:
        files = []
        for copy, digest in self.manifest["plugins"].items():
            path = self.path.parent / copy
            code = path.read_bytes()
            if hashlib.sha256(code).hexdigest() != digest:
                raise StylekitError(f"{path} has changed since the run was trained.")
            files.append(PluginFile(path.resolve(), code))
        return files

    @contextmanager
    def explaining_plugins(self, trusted: bool) -> Iterator[None]:
        """Explain a plugin that is missing because the folder's own copies were not trusted."""
        try:
            yield
        except UnknownPlugin as error:
            copies = ", ".join(self.manifest["plugins"])
            if trusted or not copies:
                raise
            raise UntrustedRun(
                f"{error}\n{self.path.parent} has its own copies of local plugins: {copies}. They "
                "are code. If you trust them, add --trust-plugins (trust_plugins=True in Python)."
            ) from error


def check_trained(folder: RunFolder) -> None:
    """Refuse a folder that holds no saved system, and say why it has none."""
    kind = folder.read_manifest()["kind"]
    if kind not in ("run", "export"):
        raise StylekitError(f"{folder.path} holds scores from `{kind}`, and no model.")
    lost = folder.lost_files() if folder.read_fitted() else [folder.fitted]
    if lost and (folder.is_paused() or not folder.metrics.exists()):
        raise StylekitError(f"The run in {folder.path} is not finished. Use run --resume.")
    for file in lost:
        folder.require(file, "so it cannot rewrite")


def describe_config(config: Config, corpus: Corpus | None) -> dict[str, Any]:
    """Return what a run's manifest, or a search's search.json, records about a config."""
    copies = plugin_copies(config)
    return {
        "format": migrate.FORMAT,
        "name": config.name,
        "data": corpus.hashes() if corpus else {},
        "plugins": {copy: file.sha256 for copy, file in copies.items()},
        "inputs": input_hashes(config),
        "origins": origins_of(part for _, part in config.parts()),
        "user_keys": config.user_keys,
        "shipped": list(config.shipped),
    }


def make_manifest(
    config: Config,
    corpus: Corpus | None,
    directions: Sequence[Direction],
    kind: str = "run",
    split: str = "test",
) -> dict[str, Any]:
    """Return a new manifest. `kind` is the command that writes it, and `split` what is scored."""
    return describe_config(config, corpus) | {
        "kind": kind,
        "seed": config.seed,
        "styles": list(corpus.styles) if corpus else [],
        "directions": directions,
        "direction_names": [str(direction) for direction in directions],
        "controls": values_of(corpus) if corpus else {},
        "split": split,
        "sample": config.test_sample,
        "pretrained": {},
        "provenance": {},
        "saved_in": "system",
        "work_in": "work",
        "versions": package_versions(),
    }


def write_recipe(folder: RunFolder, config: Config, table: Mapping[str, Any]) -> None:
    """Write `table` as the folder's recipe.toml, with copies of the config's local plugins."""
    copies = plugin_copies(config)
    for copy, file in copies.items():
        write_whole(folder.path / copy, file.code)
    write_whole(folder.recipe, tomli_w.dumps({**table, "plugins": list(copies)}))


def write_record(
    folder: RunFolder, manifest: Mapping[str, Any], config: Config, table: Mapping[str, Any]
) -> None:
    """Write the manifest, and then the recipe."""
    write_json(folder.manifest, manifest)
    write_recipe(folder, config, table)


def origins_of(parts: Iterable[Part[Any]]) -> dict[str, dict[str, str]]:
    """Return where each plugin comes from, by its kind and its name."""
    origins: dict[str, dict[str, str]] = {}
    for part in parts:
        origins.setdefault(part.registry.kind, {})[part.name] = origin(part)
    return origins


def plugin_copies(config: Config) -> dict[str, PluginFile]:
    """Return each local plugin file by its place in a run folder. Namesakes are numbered."""
    names = [file.path.name for file in config.scope.files]
    return {
        f"plugins/{index}_{name}" if names.count(name) > 1 else f"plugins/{name}": file
        for index, (name, file) in enumerate(zip(names, config.scope.files, strict=True))
    }


@cache
def package_versions() -> dict[str, str]:
    """Return the versions of Python, of the libraries that matter, and of plugin packages."""
    versions = {"python": platform.python_version()}
    groups = {f"stylekit.{registry.plural}" for registry in REGISTRIES}
    for package in metadata.distributions():
        if package.name in PACKAGES or groups & package.entry_points.groups:
            versions.setdefault(package.name, package.version)
    return dict(sorted(versions.items()))
