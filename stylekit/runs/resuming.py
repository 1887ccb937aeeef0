"""The check that a resumed run, or a resumed search, is still the same one."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from stylekit.data.corpus import Corpus
from stylekit.errors import StylekitError
from stylekit.recipe.layers import EDITION, read_layer
from stylekit.recipe.options import entries, walk
from stylekit.recipe.recipe import Recipe
from stylekit.registry import PluginFile, systems
from stylekit.runs.folder import RunFolder
from stylekit.runs.record import MOVABLE, named_files, path_keys, plugin_copies, weights_of
from stylekit.runs.upgrades import with_new_defaults

# A job that moves to another machine, or gets more time, is the same run.
MAY_CHANGE = {
    *(
        "plugins",
        "baselines",
        "trackers",
        "search.batch_size",
        "search.draft",
        "train.checkpoint_steps",
        "train.max_minutes",
    ),
    *("train.device", "train.precision", "train.threads"),
}
log = logging.getLogger(__name__)


def check_same_run(folder: RunFolder, recipe: Recipe, corpus: Corpus) -> None:
    manifest = folder.read_manifest()
    differences = [
        f"The {split} data has changed."
        for split, digest in corpus.hashes().items()
        if digest != manifest["data"][split]
    ]
    files, stored_files = named_files(recipe), manifest.get("files", {})
    both = [key for key in files if key in stored_files]
    differences += [
        f"The file {key} has changed." for key in both if files[key] != stored_files[key]
    ]
    stored = manifest["plugins"]
    current = dict(zip(plugin_copies(recipe), (file.sha256 for file in recipe.files), strict=True))
    for copy in {**stored, **current}:
        if stored.get(copy) != current.get(copy):
            change = (
                "is new" if copy not in stored else "has changed" if copy in current else "is gone"
            )
            differences.append(f"The plugin file {Path(copy).name} {change}.")
    if any(each.exists() for each in (folder.checkpoint, folder.fitted, folder.metrics)):
        folder.require(folder.recipe, "so there is no telling whether this is the same run")
    partners = [] if recipe.has_system else weights_of(recipe.search.ensemble or ())
    if manifest.get("partners", partners) != partners and folder.checkpoint.exists():
        differences.append("The weights of a run in search.ensemble have changed.")
    if folder.recipe.exists():
        # Data may move: its hashes say whether it is the same.
        moved = {*both, *path_keys(recipe.dataset, "dataset")}
        sections = ["system"] if recipe.has_system else ["model", "tokenizer"]
        folders = {key for each in sections for key in path_keys(getattr(recipe, each), each)}
        moved |= {key for key in folders if key.rpartition(".")[2] in MOVABLE}
        before = read_layer(folder.recipe).value
        if (parent := before["train"].get("init_from")) and not Path(parent).exists():
            moved.add("train.init_from")
        before = with_new_defaults(before, recipe.scope)
        moved |= {*free_keys(before, recipe.scope)}
        differences += changed_keys(before, recipe.to_table(), MAY_CHANGE | moved)
        if (total := before["train"].get("accumulate", 1)) != recipe.train.accumulate:
            advice = f"Set it to {total} divided by their number."
            differences.append(f"Under torchrun, train.accumulate counts every process. {advice}")
    refuse_changes(folder.path, "run", differences)


def free_keys(recipe: Mapping[str, Any], files: Sequence[PluginFile]) -> Iterator[str]:
    """The dotted keys of the `free_options` of a stored recipe's system, and of its stages."""
    for key, table in walk({"system": recipe.get("system")}):
        if isinstance(table, dict) and isinstance(table.get("name"), str):
            with suppress(StylekitError):
                system: Any = systems.get(table["name"], files)
                yield from (f"{key}.{option}" for option in system.free_options)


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
    if all(_is_tables(each) for each in (before, now)):
        before, now = dict(entries(before)), dict(entries(now))
    if isinstance(before, dict) and isinstance(now, dict):
        for name in {**before, **now}:
            inner = f"{key}.{name}".lstrip(".")
            yield from changed_keys(before.get(name), now.get(name), ignored, inner)
    else:
        before, now = ("absent" if value is None else repr(value) for value in (before, now))
        yield f"{key} was {before} and is now {now}."


def _is_tables(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict) for item in value)
