"""A resolved recipe: complete, checked and frozen. It is what a run builds, stores and compares."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stylekit.data.corpus import Corpus
from stylekit.errors import BadKey, StylekitError
from stylekit.recipe.keys import NETWORK, NEURAL, Source, is_within, split_key, table_value
from stylekit.recipe.schema import (
    Labelled,
    keyed_parts,
    labelled_table,
    options_of,
    to_toml,
)
from stylekit.recipe.settings import RunSettings, TopSettings, TuneSettings
from stylekit.registry import Part, Scope

if TYPE_CHECKING:
    from stylekit.contracts.dataset import Dataset
    from stylekit.contracts.metric import Metric
    from stylekit.contracts.system import System
    from stylekit.contracts.tracker import Tracker


@dataclass(frozen=True, kw_only=True)
class Config(TopSettings):
    """Every setting of one run, with the defaults filled in."""

    name: str  # the run's name in tables
    dataset: "Part[Dataset] | None"  # where the text comes from
    system: "Part[System]"  # what rewrites. A recipe's [model] makes it the system `neural`
    train: RunSettings  # the directions, the dev score and the device
    metrics: Mapping[str, "Part[Metric]"]  # what scores the rewrites, by label
    rerank: Labelled  # the metrics that choose among the system's candidates
    trackers: Mapping[str, "Part[Tracker]"]  # where the training log is also sent
    tune: TuneSettings | None  # what a search varies
    scope: Scope  # the local plugin files

    # How the recipe came to these values. None of this changes a result.
    sources: Mapping[str, Source]  # the file or the flag that gave each dotted key
    shipped: Sequence[str]  # the shipped recipes that the user named
    dropped_losses: Sequence[str]  # inherited ones that the chosen model cannot serve
    unread: Sequence[str]  # keys that were given, and that this system does not read

    @property
    def is_neural(self) -> bool:
        """Whether the system is the network that a [model] table builds."""
        return self.system.name == NEURAL

    @property
    def system_key(self) -> str:
        """The table that holds the system's options. Those of `neural` are the recipe's own."""
        return "" if self.is_neural else "system"

    @property
    def is_data_alone(self) -> bool:
        """Whether there is nothing to train. Such a recipe serves `score` and `prepare`."""
        return self.is_neural and not (self.get("model") or self.get("losses"))

    @property
    def user_keys(self) -> list[str]:
        """The dotted keys whose values come from the user's own files and flags."""
        return [key for key, source in self.sources.items() if source.owner == "user"]

    def sections(self) -> dict[str, Any]:
        """Return the value of each top-level key, as the stored recipe has them."""
        sections = {name: getattr(self, name) for name in options_of(TopSettings)}
        sections["plugins"] = [file.path for file in self.scope.files]
        if self.dataset:
            sections["dataset"] = self.dataset
        if self.is_neural:
            sections |= self.system.options
        else:
            sections |= {"system": self.system, "train": self.train}
        sections |= {"metrics": self.metrics, "rerank": self.rerank, "trackers": self.trackers}
        if self.tune:
            sections["tune"] = self.tune
        return sections

    def parts(self, *sections: str) -> list[tuple[str, Part[Any]]]:
        """List the plugins in the given top-level tables, or in all, each with its dotted key.

        A plugin comes after those inside it.
        """
        parts = list(keyed_parts(self.sections()))
        if self.is_neural:
            parts.append(("", self.system))
        return [(key, part) for key, part in parts if not sections or is_within(key, sections)]

    def to_table(self, *sections: str, place: Callable[[Path], Path] = Path) -> dict[str, Any]:
        """Return the given top-level keys, or all, as TOML. `place` may move each path."""
        table = {}
        for name, value in self.sections().items():
            if sections and name not in sections:
                continue
            if name in ("metrics", "trackers"):
                table[name] = {key: labelled_table(key, part, place) for key, part in value.items()}
            else:
                table[name] = to_toml(value, place)
        return table

    def get(self, key: str) -> Any:
        """Return the value of a dotted key as TOML. It is False if the key is off or absent."""
        return table_value(self.to_table(split_key(key)[0]), key)

    def overrides_for(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return the overrides that give this config's dotted keys new values.

        A recipe may have spelt its network as [model] or as [system], so they say it both ways.
        """
        inner = [key for key in values if self.is_neural and is_within(key, NETWORK)]
        return {**values, **{f"system.{key}": values[key] for key in inner}}

    def build_dataset(self) -> "Dataset":
        """Build the dataset's plugin, which reads nothing yet."""
        if self.dataset is None:
            raise self.error("dataset", "The recipe needs a [dataset] table with a name.")
        return self.dataset()

    def load_corpus(self) -> Corpus:
        """Read the dataset's text."""
        corpus = self.build_dataset().load()
        if self.dataset and not isinstance(corpus, Corpus):
            raise StylekitError(f"{self.dataset.label} must return a stylekit.Corpus from `load`.")
        return corpus

    def error(self, key: str, message: str) -> StylekitError:
        """Return an error about a dotted key, which names the file that set it."""
        inside = [source for inner, source in self.sources.items() if is_within(inner, [key])]
        source = self.sources.get(key) or (inside[-1] if inside else None)
        return StylekitError(f"{source.name if source else self.name}: {key}: {message}")

    @contextmanager
    def naming_files(self) -> Iterator[None]:
        """Add the name of the file that set a key to any `BadKey` that is raised inside."""
        try:
            yield
        except BadKey as error:
            raise self.error(error.key, error.message) from error
