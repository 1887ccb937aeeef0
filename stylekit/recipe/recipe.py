"""A recipe as the user wrote it: a file, the files that it extends, and any `--set`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from stylekit.recipe.config import Config
from stylekit.recipe.files import find_recipe
from stylekit.recipe.keys import Overrides, Source, parse_overrides, precedence
from stylekit.recipe.layers import (
    Layer,
    Patch,
    check_keys,
    file_layer,
    patch_layer,
    under,
    with_ancestors,
)
from stylekit.recipe.resolve import resolve
from stylekit.recipe.settings import TOP_LEVEL
from stylekit.registry import REGISTRIES, Origins, PluginFile, Scope


@dataclass(frozen=True)
class Recipe:
    """Settings that are not yet merged. A command adjusts them, and then calls `resolve`."""

    name: str  # the run's name in tables, and its default folder
    scope: Scope = field(default_factory=Scope)  # its local plugin files, which have been run
    _layers: Sequence[Layer] = ()

    def resolve(self, lenient: bool = False) -> Config:
        """Merge and check every key, and fill in the defaults.

        Args:
            lenient: Keeps whatever cannot be checked, such as the table of a missing plugin. The
                config can then be compared, but perhaps not built.
        """
        return resolve(self.name, self._layers, self.scope, lenient)

    def overridden(
        self,
        overrides: Overrides,
        only: Sequence[str] = TOP_LEVEL,
        sources: Mapping[str, Source] | None = None,
    ) -> "Recipe":
        """Return the recipe with some keys changed.

        Args:
            overrides: The new values, by dotted key.
            only: The top-level keys that the command reads. Any other is refused, not ignored.
            sources: Where some of the keys came from, if not from `--set`.
        """
        values = parse_overrides(overrides)
        added = [
            patch_layer(key, values[key], (sources or {}).get(key) or Source("--set"))
            for key in sorted(values, key=precedence)
        ]
        check_keys(added, TOP_LEVEL)
        for layer in added:
            (section,) = layer.value
            if section not in only:
                while isinstance(layer.value, Patch):
                    layer = layer[next(iter(layer.value))]
                raise layer.error(f"This command can change only: {', '.join(only)}.")
        return self._with_layers(added)

    def mentions(self, section: str) -> bool:
        """Say whether any file or flag gives this top-level key."""
        return bool(under(self._layers, section))

    def only(self, *sections: str) -> "Recipe":
        """Return the recipe with no top-level keys but these."""
        return replace(self, _layers=[layer.only(sections) for layer in self._layers])

    def without(self, *sections: str) -> "Recipe":
        """Return the recipe without these top-level keys."""
        return replace(self, _layers=[layer.without(*sections) for layer in self._layers])

    def followed_by(self, other: "Recipe") -> "Recipe":
        """Return the recipe that extends this one and then `other`."""
        layers = [*self._layers, *other._layers]
        return replace(self.with_files(other.scope.files), _layers=layers)

    def with_files(self, files: Sequence[PluginFile]) -> "Recipe":
        """Return the recipe with further local plugin files, which are run now."""
        scope = replace(self.scope, files=tuple(dict.fromkeys([*self.scope.files, *files])))
        for file in files:
            file.load()
            for registry in REGISTRIES:
                for name in registry.registered_by(file.module):
                    registry.source(name, Scope(scope.files))  # refuses a name that is taken twice
        return replace(self, scope=scope)

    def with_origins(self, origins: Origins) -> "Recipe":
        """Return the recipe with its plugins' names held to those that a stored run used."""
        return replace(self, scope=replace(self.scope, origins=origins))

    def baselines(self, names: Sequence[str]) -> list["Recipe"]:
        """Return a recipe for each of the `baselines`, with this one's data and metrics."""
        shared = self.without("system", "baselines", "rerank", "trackers", "tune")
        recipes: dict[str, Recipe] = {}
        for name in dict.fromkeys(names):
            named = under(self._layers, "baselines")[-1]
            label = Path(name).stem
            if label in recipes:
                raise named.error(f"Two of them are called {label!r}. Rename one.")
            own = shared.overridden({"system": name}, sources={"system": named.source})
            recipes[label] = replace(own, name=label)
        return list(recipes.values())

    def _with_layers(self, added: Sequence[Layer]) -> "Recipe":
        check_keys(added, [*TOP_LEVEL, "extends"])
        files = []
        for plugins in under(added, "plugins"):
            for path in plugins.paths():
                if not path.is_file():
                    raise plugins.error(f"There is no file {path}.")
                files.append(PluginFile(path, path.read_bytes()))
        return replace(self.with_files(files), _layers=[*self._layers, *added])


def read_recipe(name: str | Path, overrides: Overrides = ()) -> Recipe:
    """Read a recipe by its path or its shipped name, and run its local plugin files."""
    path = find_recipe(name)
    layers = with_ancestors(file_layer(path), path)
    return Recipe(path.stem)._with_layers(layers).overridden(overrides)


def recipe_from_table(name: str, table: Mapping[str, Any], source: Source) -> Recipe:
    """Make a recipe from what its file would hold, and run its local plugin files."""
    return Recipe(name)._with_layers(with_ancestors(Layer(dict(table), source)))
