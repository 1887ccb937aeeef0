"""A whole recipe, checked, with every default filled in."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field, PositiveInt

from stylekit import registry
from stylekit.contracts.sizes import STAND_IN
from stylekit.data.corpus import Corpus
from stylekit.errors import BadKey, StylekitError
from stylekit.recipe.layers import (
    EDITION,
    Layer,
    Overrides,
    Patch,
    find_recipe,
    override_layers,
    read_layers,
    under,
)
from stylekit.recipe.nesting import NETWORK, system_layers
from stylekit.recipe.options import (
    Labelled,
    Option,
    check_keys,
    keyed_parts,
    labelled_table,
    read_options,
    read_part,
    read_value,
    to_toml,
)
from stylekit.recipe.sections import read_losses, read_parts, read_rerankers
from stylekit.recipe.settings import (
    ANY_SYSTEMS_TRAIN_KEYS,
    FIRST_TRAIN_SETTINGS,
    SearchSettings,
    TrainSettings,
)
from stylekit.registry import Origins, Part, PluginFile, Registry, Scope

if TYPE_CHECKING:
    from stylekit.contracts.dataset import Dataset
    from stylekit.contracts.metric import Metric
    from stylekit.contracts.model import Model
    from stylekit.contracts.system import System
    from stylekit.contracts.tagger import Tagger
    from stylekit.contracts.tokenizer import Tokenizer
    from stylekit.contracts.tracker import Tracker

SECTIONS = (  # those that decide a run
    *("seed", "test_sample", "plugins", "dataset", "system", "tokenizer", "tagger", "model"),
    *("losses", "metrics", "train", "search", "rerank", "judge_sample", "baselines", "trackers"),
)
KEYS = (*SECTIONS, "tune")
WORD_HIDING = ("unknown_rate", "unknown_count")
SEED = Option("seed", Annotated[int, Field(ge=0, lt=2**63)], 1, required=False)
TEST_SAMPLE = Option("test_sample", PositiveInt | None, None, required=False)
# With fewer, a resampled test set might hold none of them.
JUDGE_SAMPLE = Option("judge_sample", Annotated[int, Field(ge=20)] | None, None, required=False)
BASELINES = Option("baselines", list[str] | None, None, required=False)
PLAIN = ("seed", "test_sample", "judge_sample", "baselines", "plugins", "train", "search")


@dataclass(frozen=True)
class Recipe:
    """Each section is checked when it is read, so a command imports only the plugins it uses."""

    name: str
    layers: Sequence[Layer]
    files: Sequence[PluginFile]
    origins: Origins = field(default_factory=dict)  # of a stored run's plugins
    path: Path | None = None  # the file that it was read from
    edition: int = EDITION  # of the shipped recipes among its layers

    @property
    def scope(self) -> Scope:
        return Scope(self.files, self.origins, self.edition)

    @property
    def seed(self) -> int:
        return self._value(SEED)

    @property
    def test_sample(self) -> int | None:
        return self._value(TEST_SAMPLE)

    @property
    def judge_sample(self) -> int | None:
        return self._value(JUDGE_SAMPLE)

    @property
    def baselines(self) -> list[str] | None:
        return self._value(BASELINES)

    @property
    def has_system(self) -> bool:
        """Without a [system], the recipe's `network` is its system."""
        return bool(system_layers(self.layers))

    @property
    def system(self) -> "Part[System]":
        layers = system_layers(self.layers)
        try:
            return read_part(registry.systems, layers, None, self.scope)
        except RecursionError:
            raise layers[-1].error("Its stages extend a recipe that holds them.") from None

    @property
    def network(self) -> dict[str, Any]:
        """The options of the system that a [model] table builds."""
        return {section: getattr(self, section) for section in NETWORK}

    @property
    def dataset(self) -> "Part[Dataset]":
        return self._part(registry.datasets)

    @property
    def tokenizer(self) -> "Part[Tokenizer]":
        """A model's own replaces one that the recipe inherits, and refuses one that it adds."""
        if not (own := self._own_tokenizer):
            return self._part(registry.tokenizers, "word")
        last = max(index for index, layer in enumerate(self.layers) if "model" in layer.value)
        later = under(self.layers[last:], "tokenizer")
        if later and to_toml(read_part(registry.tokenizers, later, own, self.scope)) != to_toml(
            own
        ):
            raise later[-1].error(f"The model {self.model.name!r} brings its own. Remove this.")
        return own

    @property
    def _own_tokenizer(self) -> "Part[Tokenizer] | None":
        model = self.model if under(self.layers, "model") and not self.has_system else None
        return model.plugin.own_tokenizer(model.options) if model else None

    @property
    def tagger(self) -> "Part[Tagger]":
        return self._part(registry.taggers, "none")

    @property
    def model(self) -> "Part[Model]":
        return self._part(registry.models)

    @property
    def losses(self) -> Labelled:
        losses = read_losses(under(self.layers, "losses"), self.scope)
        return Labelled((key, each) for key, each in losses.items() if key not in self.unfit_losses)

    @cached_property
    def unfit_losses(self) -> list[str]:
        """Those that came with another model, and need what this one cannot do."""
        if not under(self.layers, "model"):
            return []
        own = under(self._since_model_was_named(), "losses")
        needs = {
            label: part.plugin.needs
            for label, (part, _) in read_losses(under(self.layers, "losses"), self.scope).items()
            if not under(own, label) and part.plugin.needs - self.model.plugin.abilities
        }
        if not needs:
            return []
        from stylekit.hardware import forked_random_state, within_memory  # which imports torch

        with forked_random_state(), within_memory():  # its options may give it more abilities
            abilities = self.model(STAND_IN).abilities
        return [label for label in needs if needs[label] - abilities]

    @property
    def metrics(self) -> "dict[str, Part[Metric]]":
        return read_parts(registry.metrics, under(self.layers, "metrics"), self.scope)

    @property
    def trackers(self) -> "dict[str, Part[Tracker]]":
        return read_parts(registry.trackers, under(self.layers, "trackers"), self.scope)

    @property
    def rerank(self) -> Labelled:
        return read_rerankers(under(self.layers, "rerank"), self.scope)

    @property
    def train(self) -> TrainSettings:
        layers = under(self.layers, "train")
        values = read_options(TrainSettings, layers)
        if self.edition == 1:
            values |= {k: v for k, v in FIRST_TRAIN_SETTINGS.items() if not under(layers, k)}
        elif self._own_tokenizer:
            # It has a piece for every word, so hiding words would only teach it to write <unk>.
            since = under(self._since_model_was_named(), "train")
            values |= {key: 0.0 for key in WORD_HIDING if not under(since, key)}
        either = "max_steps", "epochs"
        budgets = [
            (layer, [key for key in either if type(layer.value.get(key)) in (int, float)])
            for layer in layers
        ]
        if budgets := [(layer, keys) for layer, keys in budgets if keys]:
            layer, keys = budgets[-1]
            if len(keys) == 2:
                raise layer.error("Give max_steps or epochs, not both.")
            values["epochs" if keys == ["max_steps"] else "max_steps"] = None
        return TrainSettings(**values)

    @property
    def search(self) -> SearchSettings:
        return SearchSettings(**read_options(SearchSettings, under(self.layers, "search")))

    @property
    def sections(self) -> list[str]:
        """Those that a run of this recipe reads."""
        unread = set(NETWORK) - {"train"} if self.has_system else {"system"}
        return [section for section in SECTIONS if section not in unread]

    @property
    def is_data_alone(self) -> bool:
        """Such a recipe serves `score`, `evaluate` and `prepare`, and others extend it."""
        return not (self.has_system or under(self.layers, "model") or under(self.layers, "losses"))

    def parts(self, *sections: str) -> list[Part[Any]]:
        """Every plugin in those of the sections that a run reads. An inner one comes first."""
        read = (key for key in sections or SECTIONS if key in self.sections and key not in PLAIN)
        return [part for section in read for _, part in keyed_parts(getattr(self, section))]

    def in_edition(self, edition: int) -> "Recipe":
        """With each shipped recipe among its files as that edition had it."""
        if self.path is None or edition == self.edition:
            return self
        edition = min(edition, EDITION)
        added = self.layers[len(read_layers(self.path, self.edition)) :]
        return replace(self, layers=[*read_layers(self.path, edition), *added], edition=edition)

    def unbound(self, *kinds: str) -> "Recipe":
        """With plugins of these kinds found afresh, whichever a stored run used."""
        return replace(self, origins={k: v for k, v in self.origins.items() if k not in kinds})

    def load_corpus(self) -> Corpus:
        dataset = self.dataset
        if not isinstance(corpus := dataset().load(), Corpus):
            raise StylekitError(f"{dataset.label} must return a stylekit.Corpus from `load`.")
        return corpus

    def overridden(
        self,
        overrides: Overrides,
        only: Sequence[str] = KEYS,
        flags: Mapping[str, str] | None = None,
    ) -> "Recipe":
        """`only` lists the keys that the command reads, so that no `--set` is ignored.

        `flags` names where a key came from, for messages, if not from `--set`.
        """
        added = override_layers(overrides, flags or {})
        check_keys(added, KEYS)
        for layer in added:
            while layer.key not in only:
                if not isinstance(layer.value, Patch):
                    raise layer.error(f"This command can change only: {', '.join(only)}.")
                layer = layer[next(iter(layer.value))]
        files = list(dict.fromkeys([*self.files, *_load_plugin_files(added)]))
        return replace(self, layers=[*self.layers, *added], files=files)

    def error(self, key: str, message: str) -> StylekitError:
        """An error about a dotted key, naming the file that set it."""
        layers = list(self.layers)
        for name in key.split("."):
            layers = under([layer for layer in layers if isinstance(layer.value, dict)], name)
        return StylekitError(f"{layers[-1].origin if layers else self.name}: {key}: {message}")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Adds the file's name to an error about a key."""
        try:
            yield
        except BadKey as error:
            raise self.error(error.key, error.message) from error

    def to_table(self, *sections: str, place: Callable[[Path], Path] = Path) -> dict[str, Any]:
        """The given sections, or all that a run reads, checked and with the defaults filled in."""
        return {section: self._filled(section, place) for section in sections or self.sections}

    def _value(self, option: Option) -> Any:
        given = under(self.layers, option.name)
        return read_value(option, given) if given else option.default

    def _since_model_was_named(self) -> Sequence[Layer]:
        """The layers from the one that chose this model in place of another."""
        tables = (layer.value.get("model", {}) for layer in self.layers)
        names = [table.get("name") if isinstance(table, dict) else table for table in tables]
        name = self.model.name
        others = [index for index, each in enumerate(names) if each not in (None, name)]
        return self.layers[names.index(name, others[-1]) :] if others else self.layers

    def _filled(self, section: str, place: Callable[[Path], Path]) -> Any:
        if section in ("metrics", "trackers"):
            parts = getattr(self, section)
            return {key: labelled_table(key, part, place) for key, part in parts.items()}
        if section == "plugins":
            return to_toml([file.path for file in self.files], place)
        table = to_toml(getattr(self, section), place)
        if section == "train" and self.has_system:
            return {key: table[key] for key in ANY_SYSTEMS_TRAIN_KEYS}
        return table

    def _part(self, kind: Registry, default: str | None = None) -> Part[Any]:
        layers = under(self.layers, kind.kind)
        if not (layers or default):
            other = ", or a [system]" if kind is registry.models else ""
            raise self.error(
                kind.kind, f"The recipe needs a [{kind.kind}] table with a name{other}."
            )
        return read_part(kind, layers, Part(kind, default) if default else None, self.scope)


def read_recipe(name: str | Path, overrides: Overrides = ()) -> Recipe:
    """Reads a recipe by its path or shipped name, and runs its local plugin files."""
    path = find_recipe(name)
    return replace(recipe_from(path.stem, read_layers(path)), path=path).overridden(overrides)


def recipe_from(name: str, layers: Sequence[Layer]) -> Recipe:
    for layer in layers:
        check_keys([layer], [*KEYS, "extends"])
    return Recipe(name, layers, _load_plugin_files(layers))


def _load_plugin_files(layers: Sequence[Layer]) -> list[PluginFile]:
    files = []
    for layer in under(layers, "plugins"):
        for name in layer.strings():
            path = (layer.folder / Path(name).expanduser()).resolve()
            if not path.is_file():
                raise layer.error(f"There is no file {path}.")
            files.append(PluginFile(path, path.read_bytes()))
    files = list(dict.fromkeys(files))
    for file in files:
        file.load()
        for kind in registry.REGISTRIES:
            for name in kind.registered_by(file.module):
                kind.source(name, files)  # refuses a name that is taken twice
    return files
