"""The registries, which map a name in a recipe to a class.

A class arrives by an entry point, or by `register` in a local plugin file or the user's own
program. Nothing is imported until it is named, so a broken plugin harms only its own users.
Any other plugin wins over a built-in of its name, so that a new built-in breaks nobody's recipe.
"""

import hashlib
import importlib
import inspect
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.metadata import Distribution, EntryPoint, EntryPoints, entry_points
from pathlib import Path
from typing import Any, Generic, TypeVar

from stylekit.errors import StylekitError, choices, describe

T = TypeVar("T")
LOCAL_PREFIX = "stylekit_local_"  # starts the module name of every local plugin file
BUILT_IN = "built-in"
Origins = Mapping[str, Mapping[str, str]]  # by kind and name: BUILT_IN, or a package or a file
Provider = EntryPoint | type  # a plugin's class, or the entry point that would import it


@dataclass(frozen=True)
class PluginFile:
    """A Python file from a recipe's `plugins` list. Its names hold for that recipe alone."""

    path: Path = field(compare=False)
    code: bytes

    @property
    def sha256(self) -> str:
        """The hash of the file's code."""
        return hashlib.sha256(self.code).hexdigest()

    @property
    def module(self) -> str:
        """The name of the module that the file is run as. It changes whenever the code does."""
        return LOCAL_PREFIX + self.sha256[:16]

    def load(self) -> None:
        """Run the file, unless the same code has run already."""
        if self.module in sys.modules:
            return
        module = sys.modules[self.module] = types.ModuleType(self.module)
        module.__file__ = str(self.path)
        try:
            exec(compile(self.code, self.path, "exec"), module.__dict__)
        except (Exception, SystemExit) as error:
            del sys.modules[self.module]
            for registry in REGISTRIES:
                registry.forget(self.module)
            raise StylekitError(
                f"The plugin file {self.path} cannot be loaded: {describe(error, str(self.path))}"
            ) from error


@dataclass(frozen=True)
class Scope:
    """What decides which class a name means in one recipe."""

    files: tuple[PluginFile, ...] = ()  # the recipe's local plugin files
    # Where a stored run's plugins came from. Its names keep those meanings.
    origins: Origins = field(default_factory=dict, hash=False)


NO_RECIPE = Scope()


class Registry:
    """The plugins of one kind, such as adjusters. `contract` names their base class."""

    def __init__(self, kind: str, plural: str, contract: str) -> None:
        self.kind = kind
        self.plural = plural
        self.contract = contract
        self._registered: list[tuple[str, type]] = []

    def register(self, name: str) -> Callable[[T], T]:
        """Return a decorator that makes a class available to recipes under `name`.

        A metric may also be a function of the source and the output.
        """
        if not isinstance(name, str):
            raise StylekitError(f'Give it a name: @stylekit.{self.plural}.register("name").')

        def add(given: T) -> T:
            plugin: Any = given
            if not isinstance(given, type) and hasattr(self._base, "from_function"):
                plugin = self._base.from_function(given)
            if not plugin.__module__.startswith(LOCAL_PREFIX):
                # Running a notebook's cell again defines the same class again.
                self._registered = [
                    (taken, other)
                    for taken, other in self._registered
                    if (taken, _identity(other)) != (name, _identity(plugin))
                ]
                self._refuse_two(name, [*self._external(name, NO_RECIPE), plugin])
            self._registered.append((name, plugin))
            return given

        return add

    @contextmanager
    def with_registered(self, plugins: Mapping[str, Any]) -> Iterator[None]:
        """Register some plugins by their names, only within the context."""
        before = list(self._registered)
        added: list[tuple[str, type]] = []
        try:
            for name, plugin in plugins.items():
                self.register(name)(plugin)
                added.append(self._registered[-1])
            yield
        finally:
            others = [pair for pair in self._registered if pair not in before + added]
            self._registered = before + others

    def names(self, scope: Scope = NO_RECIPE) -> list[str]:
        """List the names that a recipe may use."""
        return sorted({*self._installed.names, *(name for name, _ in self._visible(scope))})

    def source(self, name: str, scope: Scope = NO_RECIPE) -> str:
        """Return the package or file that a plugin comes from. Fails if there are none, or two."""
        return _source(self._find(name, scope))

    def get(self, name: str, scope: Scope = NO_RECIPE) -> type:
        """Return the class called `name`, importing it if need be."""
        provider = self._find(name, scope)
        label = f"The {self.kind} {name!r} from {_source(provider)}"
        try:
            plugin = provider.load() if isinstance(provider, EntryPoint) else provider
        except (Exception, SystemExit) as error:
            raise StylekitError(f"{label} cannot be loaded: {describe(error)}") from error
        if not (isinstance(plugin, type) and issubclass(plugin, self._base)):
            raise StylekitError(f"{label} must be a subclass of stylekit.{self.contract}.")
        if missing := sorted(getattr(plugin, "__abstractmethods__", ())):
            raise StylekitError(f"{label} must define {' and '.join(missing)}.")
        return plugin

    def name_of(self, plugin: type) -> str | None:
        """Return the name that a class goes by, if it is one of this registry's."""
        names = [name for name, other in self._registered if other is plugin]
        names += [entry.name for entry in self._installed if _identity(entry) == _identity(plugin)]
        return names[0] if names else None

    def forget(self, module: str) -> None:
        """Remove every plugin that a module has registered."""
        self._registered = [pair for pair in self._registered if pair[1].__module__ != module]

    def registered_by(self, module: str) -> list[str]:
        """List the names that a module has registered."""
        return [name for name, plugin in self._registered if plugin.__module__ == module]

    @property
    def _base(self) -> Any:
        return getattr(importlib.import_module("stylekit"), self.contract)

    @cached_property
    def _installed(self) -> EntryPoints:
        return _entry_points().select(group=f"stylekit.{self.plural}")

    @cached_property
    def _built_in(self) -> dict[str, EntryPoint]:
        ours = [entry for entry in self._installed if _source(entry).startswith("stylekit ")]
        return {entry.name: entry for entry in ours}

    def _visible(self, scope: Scope) -> list[tuple[str, type]]:
        """The registered classes of the scope's files and of the user's program."""
        modules = {file.module for file in scope.files}
        paths = {str(file.path) for file in scope.files}
        return [
            (name, plugin)
            for name, plugin in self._registered
            if plugin.__module__ in modules
            # A listed file that the user's program has also imported counts once.
            or not (plugin.__module__.startswith(LOCAL_PREFIX) or source_file(plugin) in paths)
        ]

    def _external(self, name: str, scope: Scope) -> list[Provider]:
        """The plugins of that name that do not come with stylekit."""
        built_in = self._built_in.get(name)
        installed = [entry for entry in self._installed.select(name=name) if entry is not built_in]
        return [*installed, *(plugin for taken, plugin in self._visible(scope) if taken == name)]

    def _find(self, name: str, scope: Scope) -> Provider:
        stored = scope.origins.get(self.kind, {}).get(name)
        external = [] if stored == BUILT_IN else self._external(name, scope)
        if external:
            self._refuse_two(name, external)
            return external[0]
        if name not in self._built_in:
            raise StylekitError(
                f"There is no {self.kind} called {name!r}. {choices(name, self.names(scope))}"
            )
        if stored not in (None, BUILT_IN):
            raise StylekitError(
                f"This run's {self.kind} {name!r} is from {stored}, and is not here. The built-in "
                "of that name is another plugin. Install or register the run's own."
            )
        return self._built_in[name]

    def _refuse_two(self, name: str, providers: list[Provider]) -> None:
        first, *others = providers
        for other in others:
            # A package may both declare an entry point and use the decorator.
            if _identity(other) != _identity(first):
                raise StylekitError(
                    f"The {self.kind} name {name!r} is taken twice: by {_identity(first)[1]} from "
                    f"{_source(first)} and by {_identity(other)[1]} from {_source(other)}."
                )


@dataclass(frozen=True)
class Part(Generic[T]):
    """A plugin with its options chosen. Call it with what its contract supplies to build it.

    A constructor's option of type `Part[StyleAdjuster]` is a nested table in the recipe, and one of
    type `list[Part[System]]` is a list of them.
    """

    registry: Registry
    name: str
    options: Mapping[str, Any] = field(default_factory=dict)
    scope: Scope = NO_RECIPE

    @property
    def plugin(self) -> type[T]:
        """The plugin's class."""
        return self.registry.get(self.name, self.scope)

    @property
    def label(self) -> str:
        """The start of a message about the plugin, as in "The loss 'mine' from mine.py"."""
        source = self.registry.source(self.name, self.scope)
        return f"The {self.registry.kind} {self.name!r} from {source}"

    def __call__(self, *supplied: Any) -> T:
        return construct(self.plugin, self.label, self.options, *supplied)


def built_ins(registry: Registry) -> list[str]:
    """List the names of the registry's plugins that come with stylekit."""
    return list(registry._built_in)


def origin(part: Part[Any]) -> str:
    """Return BUILT_IN, or else the package or the file that the plugin comes from."""
    provider = part.registry._find(part.name, part.scope)
    return BUILT_IN if provider is part.registry._built_in.get(part.name) else _source(provider)


def shadowing_note(part: Part[Any]) -> str | None:
    """Say which plugin is used, if a built-in and another plugin both have the part's name."""
    external = part.registry._external(part.name, part.scope)
    if not (external and part.name in built_ins(part.registry)):
        return None
    theirs = f"The {part.registry.kind} {part.name!r} from {_source(external[0])}"
    if origin(part) == BUILT_IN:
        return f"{theirs} is not used, because the run was made with the built-in one."
    return f"{theirs} is used in place of the built-in one."


def construct(plugin: type[T], label: str, options: Mapping[str, Any], *supplied: Any) -> T:
    """Build a plugin. Its constructor may leave out the `supplied` values that it does not need."""
    wanted = [
        parameter.name
        for parameter in constructor_parameters(plugin)
        if parameter.kind is not parameter.KEYWORD_ONLY
    ]
    if extra := wanted[len(supplied) :]:
        raise StylekitError(
            f"{label}: put `*` before {extra[0]!r} in its constructor. "
            "A recipe's options are keyword-only parameters."
        )
    try:
        return plugin(*supplied[: len(wanted)], **options)
    except StylekitError:
        raise
    except Exception as error:
        reason = describe(error, source_file(plugin))
        raise StylekitError(f"{label} cannot be built: {reason}") from error


def constructor_parameters(plugin: type) -> list[inspect.Parameter]:
    """List the named parameters of a class's constructor, without `self`."""
    parameters = list(inspect.signature(plugin.__init__).parameters.values())[1:]  # type: ignore[misc]
    return [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def find_registry(kind: str) -> Registry:
    """Return the registry of a kind of plugin, given in the singular or the plural."""
    for registry in REGISTRIES:
        if kind in (registry.kind, registry.plural):
            return registry
    valid = [registry.plural for registry in REGISTRIES]
    raise StylekitError(f"There is no kind of plugin called {kind!r}. {choices(kind, valid)}")


def source_file(plugin: type) -> str | None:
    """Return the path of the file that defines a class, if it has one."""
    return getattr(sys.modules.get(plugin.__module__), "__file__", None)


@cache
def _entry_points() -> Any:
    return entry_points()  # it reads every installed package's files, so it is done once


def _identity(provider: Provider) -> tuple[str, str]:
    """The top-level package and the class's name."""
    if isinstance(provider, EntryPoint):
        return provider.module.partition(".")[0], provider.attr
    return provider.__module__.partition(".")[0], provider.__qualname__


@cache
def _package(distribution: Distribution) -> str:
    return f"{distribution.name} {distribution.version}"  # each of the two parses a file


def _source(provider: Provider) -> str:
    if isinstance(provider, EntryPoint):
        return _package(provider.dist) if provider.dist else provider.module
    return source_file(provider) or provider.__module__


systems = Registry("system", "systems", "System")
models = Registry("model", "models", "Model")
encoders = Registry("encoder", "encoders", "Encoder")
adjusters = Registry("adjuster", "adjusters", "StyleAdjuster")
decoders = Registry("decoder", "decoders", "Decoder")
losses = Registry("loss", "losses", "Loss")
datasets = Registry("dataset", "datasets", "Dataset")
metrics = Registry("metric", "metrics", "Metric")
tokenizers = Registry("tokenizer", "tokenizers", "Tokenizer")
taggers = Registry("tagger", "taggers", "Tagger")
trackers = Registry("tracker", "trackers", "Tracker")

REGISTRIES = (
    *(systems, models, encoders, adjusters, decoders),
    *(losses, datasets, metrics, tokenizers, taggers, trackers),
)
