"""The record of how a run was made, and the check that a resumed run is still the same one."""

import hashlib
import logging
import platform
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import tomli_w

from stylekit.contracts.model import Model
from stylekit.data.corpus import Corpus, Direction
from stylekit.data.files import write_json, write_whole
from stylekit.errors import StylekitError
from stylekit.recipe.layers import EDITION, read_layer
from stylekit.recipe.origins import origins_of
from stylekit.recipe.recipe import Recipe
from stylekit.registry import REGISTRIES, Part
from stylekit.runs.folder import FORMAT, RunFolder
from stylekit.runs.upgrades import with_new_defaults

PACKAGES = (
    *("stylekit", "torch", "numpy", "sacrebleu", "regex", "textblob", "nltk", "stanza"),
    *("scikit-learn", "sentencepiece", "transformers", "sentence-transformers", "peft"),
)
# A job that moves to another machine, or gets more time, is the same run.
MAY_CHANGE = {
    *("plugins", "search.batch_size", "train.checkpoint_steps", "train.max_minutes"),
    *("train.device", "train.precision", "train.threads"),
}
# What a run reads from outside its folder may be elsewhere on another machine.
# By convention, a plugin names it in one of these options.
MOVABLE = ("base", "folder")

log = logging.getLogger(__name__)


def make_manifest(
    recipe: Recipe,
    corpus: Corpus | None,
    directions: Sequence[Direction],
    parts: Sequence[Part[Any]],
    kind: str = "run",
    split: str = "test",
) -> dict[str, Any]:
    """`kind` is the command that writes the folder, `split` what it scores, `parts` its plugins."""
    copies = _plugin_copies(recipe)
    return {
        "format": FORMAT,
        "kind": kind,
        "name": recipe.name,
        "seed": recipe.seed,
        "styles": list(corpus.styles) if corpus else [],
        "directions": directions,
        "split": split,
        "data": corpus.hashes() if corpus else {},
        "plugins": {copy: file.sha256 for copy, file in zip(copies, recipe.files, strict=True)},
        "origins": origins_of(parts),
        "edition": recipe.edition,
        "partners": weights_of(recipe.search.ensemble or ()) if kind != "score" else [],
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


def revisions(model: Model) -> dict[str, str]:
    """The version of each pretrained network within a model."""
    found = (getattr(module, "revisions", {}) for module in model.modules())
    return {name: revision for each in found for name, revision in each.items()}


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


def loss_files(recipe: Recipe) -> dict[str, str]:
    """The sha256 of each file that a loss's option names. Such a file is training data too."""
    return {
        f"losses.{name}.{key}": hashlib.sha256(value.read_bytes()).hexdigest()
        for name, (part, _) in recipe.losses.items()
        for key, value in part.options.items()
        if isinstance(value, Path) and value.is_file()
    }


def write_record(
    folder: RunFolder, manifest: dict[str, Any], recipe: Recipe, table: dict[str, Any]
) -> None:
    write_json(folder.manifest, manifest)
    copies = _plugin_copies(recipe)
    write_whole(folder.recipe, tomli_w.dumps({**table, "plugins": copies}))
    for copy, file in zip(copies, recipe.files, strict=True):
        write_whole(folder.path / copy, file.code)


def check_same_run(folder: RunFolder, recipe: Recipe, corpus: Corpus) -> None:
    manifest = folder.read_manifest()
    differences = [
        f"The {split} data has changed."
        for split, digest in corpus.hashes().items()
        if digest != manifest["data"][split]
    ]
    files, stored_files = loss_files(recipe), manifest.get("files", {})
    both = [key for key in files if key in stored_files]
    differences += [
        f"The file {key} has changed." for key in both if files[key] != stored_files[key]
    ]
    stored = manifest["plugins"]
    current = dict(zip(_plugin_copies(recipe), (file.sha256 for file in recipe.files), strict=True))
    for copy in {**stored, **current}:
        if stored.get(copy) != current.get(copy):
            change = (
                "is new" if copy not in stored else "has changed" if copy in current else "is gone"
            )
            differences.append(f"The plugin file {Path(copy).name} {change}.")
    if folder.checkpoint.exists() or folder.metrics.exists():
        folder.require(folder.recipe, "so there is no telling whether this is the same run")
    partners = weights_of(recipe.search.ensemble or ())
    if manifest.get("partners", partners) != partners and folder.checkpoint.exists():
        differences.append("The weights of a run in search.ensemble have changed.")
    if folder.recipe.exists():
        # Data may move: its hashes say whether it is the same.
        moved = {*both, *path_keys(recipe.dataset, "dataset")}
        folders = {*path_keys(recipe.model, "model"), *path_keys(recipe.tokenizer, "tokenizer")}
        moved |= {key for key in folders if key.rpartition(".")[2] in MOVABLE}
        before = read_layer(folder.recipe).value
        if (parent := before["train"]["init_from"]) and not Path(parent).exists():
            moved.add("train.init_from")
        before = with_new_defaults(before, recipe.scope)
        differences += changed_keys(before, recipe.to_table(), MAY_CHANGE | moved)
    refuse_changes(folder.path, "run", differences)


def note_edition(recipe: Recipe) -> None:
    """Names each setting that is an earlier release's, because a stored run has it."""
    if recipe.edition == EDITION:
        return
    with suppress(StylekitError):  # today's recipe may not even take this one's keys
        if changes := [
            *changed_keys(recipe.to_table(), recipe.in_edition(EDITION).to_table(), set())
        ]:
            listed = "".join(f"\n  {change}" for change in changes)
            log.warning(
                "Some defaults have changed since, and this run keeps the old ones:%s", listed
            )


def refuse_changes(folder: Path, kind: str, differences: Sequence[str]) -> None:
    if differences:
        listed = "".join(f"\n  {difference}" for difference in differences)
        raise StylekitError(
            f"{folder} cannot be resumed, because this is not the same {kind}:{listed}\n"
            "Undo the change, or choose another folder with --out."
        )


def changed_keys(before: Any, now: Any, ignored: set[str], key: str = "") -> Iterator[str]:
    if key in ignored or before == now:
        return
    if isinstance(before, dict) and isinstance(now, dict):
        for name in {**before, **now}:
            inner = f"{key}.{name}".lstrip(".")
            yield from changed_keys(before.get(name), now.get(name), ignored, inner)
    else:
        before, now = ("absent" if value is None else repr(value) for value in (before, now))
        yield f"{key} was {before} and is now {now}."


def path_keys(part: Part[Any], table: str) -> Iterator[str]:
    for key, value in part.options.items():
        if isinstance(value, Part):
            yield from path_keys(value, f"{table}.{key}")
        elif _is_path(value):
            yield f"{table}.{key}"


def movable_keys(table: dict[str, Any], within: str) -> Iterator[str]:
    """The dotted keys of a stored plugin's table, at any depth, that name something outside."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from movable_keys(value, f"{within}.{key}")
        elif key in MOVABLE:
            yield f"{within}.{key}"


def _is_path(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_is_path, value.values() if isinstance(value, dict) else value))
    return isinstance(value, Path)


def _plugin_copies(recipe: Recipe) -> list[str]:
    """Where the run folder keeps each local plugin file. Files of one name are numbered."""
    names = [file.path.name for file in recipe.files]
    return [
        f"plugins/{index}_{name}" if names.count(name) > 1 else f"plugins/{name}"
        for index, name in enumerate(names)
    ]
