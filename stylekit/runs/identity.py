"""The one answer to "is this the same run?".

A run's identity is its settings, without those marked FREE, and the content of what it reads,
wherever that is. Resuming, searches, `init_from` and the pooling of seeds all compare identities.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from stylekit.errors import StylekitError
from stylekit.recipe.config import Config
from stylekit.recipe.flatten import settings_of
from stylekit.recipe.keys import is_within
from stylekit.recipe.schema import Mark, to_toml
from stylekit.runs.folder import RunFolder

LOCATION = "(a location)"  # stands for every path, since what counts is the content


class Difference(NamedTuple):
    """A setting that has changed. False stands for one that is off or absent."""

    key: str
    before: Any
    now: Any

    def __str__(self) -> str:
        return f"{self.key} was {self.before!r} and is now {self.now!r}."


class Identity:
    """What decides a run's results.

    Args:
        config: Its settings.
        hashes: Those of its "data", its "plugins" and its "inputs", as its manifest has them.
    """

    def __init__(self, config: Config, hashes: Mapping[str, Any] | None = None) -> None:
        self.hashes = hashes or {"data": {}, "plugins": {}, "inputs": {}}
        self.settings: dict[str, Any] = {}
        self.locations: dict[str, Path] = {}
        for setting in settings_of(config):
            if not setting.marks & {Mark.FREE, Mark.STORED_ONLY}:
                self.settings[setting.key] = to_toml(setting.value, lambda _: Path(LOCATION))
                self.locations.update(setting.paths())

    def changed_settings(self, now: "Identity", ignoring: Sequence[str] = ()) -> list[Difference]:
        """List the settings that differ. A plugin that was replaced counts once.

        Args:
            now: The identity to compare this one with.
            ignoring: Dotted keys that may differ, with everything inside them.
        """
        differences: list[Difference] = []
        for key in {**self.settings, **now.settings}:
            before = self.settings.get(key, False)
            after = now.settings.get(key, False)
            # To Python 0 == False, but a key that is 0 is not off.
            is_same = before == after and (before is False) == (after is False)
            # A pretrained model that was given by its name may since have been put in a folder.
            if is_same or (after == LOCATION and isinstance(before, str)):
                continue
            if not is_within(key, [*ignoring, *(difference.key for difference in differences)]):
                differences.append(Difference(key, before, after))
        if self.settings["system"] != now.settings["system"]:  # and with it every key of a network
            return [difference for difference in differences if difference.key == "system"]
        return differences

    def changed_contents(self, now: "Identity") -> list[str]:
        """Say, a sentence for each, which of the data, the plugin files and the inputs differ."""
        changes = [
            f"The {split} data has changed."
            for split, digest in now.hashes["data"].items()
            if digest != self.hashes["data"].get(split)
        ]
        for key, digest in now.hashes["inputs"].items():
            if self.hashes["inputs"].get(key, digest) != digest:
                is_run = key in now.locations and now.locations[key].is_dir()
                option = key.rstrip("0123456789").rstrip(".")
                what = f"weights of a run in {option} have" if is_run else f"file {key} has"
                changes.append(f"The {what} changed.")
        before, after = self.hashes["plugins"], now.hashes["plugins"]
        for copy in {**before, **after}:
            if copy not in before:
                changes.append(f"The plugin file {Path(copy).name} is new.")
            elif copy not in after:
                changes.append(f"The plugin file {Path(copy).name} is gone.")
            elif before[copy] != after[copy]:
                changes.append(f"The plugin file {Path(copy).name} has changed.")
        return changes

    def unverified_moves(self, now: "Identity") -> list[str]:
        """List the keys whose paths differ, with no hashes to show that the content is the same."""
        return [
            key
            for key in {**self.locations, **now.locations}
            if self.locations.get(key) != now.locations.get(key)
            and not (key in self.hashes["inputs"] and key in now.hashes["inputs"])
        ]


def refuse_changes(folder: Path, kind: str, changes: Sequence[object]) -> None:
    """Refuse to resume the run or the search in `folder`, if anything about it has changed."""
    if changes:
        listed = "".join(f"\n  {change}" for change in changes)
        raise StylekitError(
            f"{folder} cannot be resumed, because this is not the same {kind}:{listed}\n"
            "Undo the change, or choose another folder with --out."
        )


def input_hashes(config: Config) -> dict[str, str]:
    """Hash each file and each finished run that an option names, by its dotted key.

    The dataset is left out, since its text is hashed once it is read.
    """
    hashes = {}
    for setting in settings_of(config):
        if Mark.FREE in setting.marks or is_within(setting.key, ["dataset", "tune"]):
            continue
        for key, path in setting.paths():
            if path.is_file():
                hashes[key] = _sha256([path])
            elif digest := run_hash(path, weights_only=Mark.WEIGHTS in setting.marks):
                hashes[key] = digest
    return hashes


def run_hash(path: Path, weights_only: bool) -> str | None:
    """Hash a finished run's weights, or all that decides its rewrites. None if there is no run."""
    run = RunFolder(path)
    files = [run.weights]
    if not weights_only:
        files += [run.recipe, *sorted(run.path.glob("system/**/*"))]
    files = [file for file in files if file.is_file()]
    return _sha256(files) if files and run.manifest.exists() else None


def runs_used(config: Config) -> list[Path]:
    """List the finished runs that the system is made of, and whose text it has therefore seen."""
    paths = [path for setting in settings_of(config) for _, path in setting.paths()]
    return [path for path in paths if path.is_dir() and RunFolder(path).seen.exists()]


def _sha256(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for file in files:
        with file.open("rb") as opened:
            while chunk := opened.read(1 << 20):
                digest.update(chunk)
    return digest.hexdigest()
