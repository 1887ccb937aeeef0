"""The registries, which map a name in a recipe to a class.

A class arrives by an entry point, or by `register` in a local plugin file or the user's own
program. Nothing is imported until it is named, so a broken plugin harms only its own users.
Any other plugin wins over a built-in of its name, so that a new built-in breaks nobody's recipe.
"""

import hashlib
import importlib
import inspect
import sys
import traceback
import types
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.metadata import Distribution, EntryPoint, entry_points
from pathlib import Path
from typing import Any, Generic, TypeVar

from stylekit.errors import StylekitError, choices

T = TypeVar("T")
LOCAL_PREFIX = "stylekit_local_"
BUILT_IN = "built-in"
Origins = Mapping[str, Mapping[str, str]]  # by kind and name: BUILT_IN, or a package or a file


@dataclass(frozen=True)
class PluginFile:
    """A Python file from a recipe's `plugins` list. Its names hold for that recipe alone."""

    path: Path = field(compare=False)
    code: bytes

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.code).hexdigest()

    @property
    def module(self) -> str:
        return LOCAL_PREFIX + self.sha256[:16]

    def load(self) -> None:
        """Runs the file, unless the same code has run already."""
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


class Scope(list[PluginFile]):
    """A recipe's plugin files, with the origins that a stored run's names are held to."""

    def __init__(
        self, files: Iterable[PluginFile], origins: Origins, edition: int | None = None
    ) -> None:
        super().__init__(files)
        self.origins, self.edition = origins, edition  # of the shipped recipes that it may name


class Registry:
    """The plugins of one kind."""

    def __init__(self, kind: str, plural: str, contract: str) -> None:
        self.kind, self.plural, self.contract = kind, plural, contract
        self._registered: list[tuple[str, type]] = []

    def register(self, name: str) -> Callable[[type[T]], type[T]]:
        """A class decorator that makes the class available to recipes under `name`."""
        if not isinstance(name, str):
            raise StylekitError(f'Give it a name: @stylekit.{self.plural}.register("name").')

        def add(plugin: type[T]) -> type[T]:
            if not plugin.__module__.startswith(LOCAL_PREFIX):
                # Running a notebook's cell again defines the same class again.
                self._registered = [
                    (taken, other)
                    for taken, other in self._registered
                    if (taken, _identity(other)) != (name, _identity(plugin))
                ]
                self._only(name, [*self._external(name, ()), plugin])
            self._registered.append((name, plugin))
            return plugin

        return add

    def names(self, files: Sequence[PluginFile] = ()) -> list[str]:
        return sorted({*self._installed.names, *(name for name, _ in self._visible(files))})

    def source(self, name: str, files: Sequence[PluginFile] = ()) -> str:
        """The package or file that a plugin comes from. Fails if there are none, or two."""
        return _source(self._find(name, files))

    def get(self, name: str, files: Sequence[PluginFile] = ()) -> type:
        """The class called `name`, imported if need be."""
        found = self._find(name, files)
        label = f"The {self.kind} {name!r} from {_source(found)}"
        try:
            plugin = found.load() if isinstance(found, EntryPoint) else found
        except (Exception, SystemExit) as error:
            raise StylekitError(f"{label} cannot be loaded: {describe(error)}") from error
        base = getattr(importlib.import_module("stylekit"), self.contract)
        if not (isinstance(plugin, type) and issubclass(plugin, base)):
            raise StylekitError(f"{label} must be a subclass of stylekit.{self.contract}.")
        if missing := sorted(getattr(plugin, "__abstractmethods__", ())):
            raise StylekitError(f"{label} must define {' and '.join(missing)}.")
        return plugin

    def name_of(self, plugin: type) -> str | None:
        """The name that a class goes by, if it is one of this registry's."""
        names = [name for name, other in self._registered if other is plugin]
        names += [each.name for each in self._installed if _identity(each) == _identity(plugin)]
        return names[0] if names else None

    def forget(self, module: str) -> None:
        self._registered = [pair for pair in self._registered if pair[1].__module__ != module]

    def registered_by(self, module: str) -> list[str]:
        return [name for name, plugin in self._registered if plugin.__module__ == module]

    @cached_property
    def _installed(self) -> Any:
        return _entry_points().select(group=f"stylekit.{self.plural}")

    @cached_property
    def _built_in(self) -> dict[str, EntryPoint]:
        return {
            each.name: each for each in self._installed if _source(each).startswith("stylekit ")
        }

    def _visible(self, files: Sequence[PluginFile]) -> list[tuple[str, type]]:
        modules = {file.module for file in files}
        paths = {str(file.path) for file in files}
        return [
            (name, plugin)
            for name, plugin in self._registered
            if plugin.__module__ in modules
            # A listed file that the user's program has also imported counts once.
            or not (plugin.__module__.startswith(LOCAL_PREFIX) or source_file(plugin) in paths)
        ]

    def _external(self, name: str, files: Sequence[PluginFile]) -> list[EntryPoint | type]:
        """The plugins of that name that do not come with stylekit."""
        own = self._built_in.get(name)
        installed = [each for each in self._installed.select(name=name) if each is not own]
        return [*installed, *(plugin for taken, plugin in self._visible(files) if taken == name)]

    def _find(self, name: str, files: Sequence[PluginFile]) -> EntryPoint | type:
        stored = files.origins.get(self.kind, {}).get(name) if isinstance(files, Scope) else None
        if stored != BUILT_IN and (external := self._external(name, files)):
            return self._only(name, external)
        if name not in self._built_in:
            raise StylekitError(
                f"There is no {self.kind} called {name!r}. {choices(name, self.names(files))}"
            )
        if stored not in (None, BUILT_IN):
            raise StylekitError(
                f"This run's {self.kind} {name!r} is from {stored}, and is not here. The built-in "
                "of that name is another plugin. Install or register the run's own."
            )
        return self._built_in[name]

    def _only(self, name: str, candidates: list[EntryPoint | type]) -> EntryPoint | type:
        first = candidates[0]
        for other in candidates[1:]:
            # A package may both declare an entry point and use the decorator.
            if _identity(other) != _identity(first):
                raise StylekitError(
                    f"The {self.kind} name {name!r} is taken twice: by {_identity(first)[1]} from "
                    f"{_source(first)} and by {_identity(other)[1]} from {_source(other)}."
                )
        return first


@dataclass(frozen=True)
class Part(Generic[T]):
    """A plugin with its options chosen. Call it with what its contract supplies to build it.

    A constructor's option of type `Part[StyleAdjuster]` is a nested table in the recipe, and one of
    type `list[Part[System]]` is a list of them.
    """

    registry: Registry
    name: str
    options: Mapping[str, Any] = field(default_factory=dict)
    files: Sequence[PluginFile] = ()

    @property
    def plugin(self) -> type[T]:
        return self.registry.get(self.name, self.files)

    @property
    def label(self) -> str:
        source = self.registry.source(self.name, self.files)
        return f"The {self.registry.kind} {self.name!r} from {source}"

    def __call__(self, *supplied: Any) -> T:
        return construct(self.plugin, self.label, self.options, *supplied)


def built_ins(registry: Registry) -> list[str]:
    return list(registry._built_in)


def origin(part: Part[Any]) -> str:
    """BUILT_IN, or else the plugin's package or file."""
    found = part.registry._find(part.name, part.files)
    return BUILT_IN if found is part.registry._built_in.get(part.name) else _source(found)


def rivalry(part: Part[Any]) -> str | None:
    """Says which is used, if a built-in and another plugin both have the part's name."""
    external = part.registry._external(part.name, part.files)
    if not (external and part.name in built_ins(part.registry)):
        return None
    theirs = f"The {part.registry.kind} {part.name!r} from {_source(external[0])}"
    if origin(part) == BUILT_IN:
        return f"{theirs} is not used, because the run was made with the built-in one."
    return f"{theirs} is used in place of the built-in one."


def construct(plugin: type[T], label: str, options: Mapping[str, Any], *supplied: Any) -> T:
    """A constructor may leave out the positional parameters that it does not need."""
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
    """The named parameters of a class's constructor, without `self`."""
    parameters = list(inspect.signature(plugin.__init__).parameters.values())[1:]  # type: ignore[misc]
    return [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def describe(error: BaseException, file: str | None = None) -> str:
    """An exception in one line, with the last line of `file` that it passed through."""
    lines = [at.lineno for at in traceback.extract_tb(error.__traceback__) if at.filename == file]
    return f"{type(error).__name__}: {error}" + (f" (line {lines[-1]})" if lines else "")


def blame(error: BaseException) -> str | None:
    """Names the innermost plugin that an exception passed through, if there is one."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if frame.f_globals.get("__name__", "").partition(".")[0] in ("stylekit", "torch"):
            continue  # a method that a plugin only inherits
        for registry in REGISTRIES:
            if name := registry.name_of(type(frame.f_locals.get("self"))):
                return (
                    f"The {registry.kind} {name!r} failed at {frame.f_code.co_filename}, line "
                    f"{line}: {describe(error)}\nSet STYLEKIT_DEBUG=1 to see the traceback."
                )
    return None


def find_registry(kind: str) -> Registry:
    for registry in REGISTRIES:
        if kind in (registry.kind, registry.plural):
            return registry
    valid = [registry.plural for registry in REGISTRIES]
    raise StylekitError(f"There is no kind of plugin called {kind!r}. {choices(kind, valid)}")


@cache
def _entry_points() -> Any:
    return entry_points()  # it reads every installed package's files, so it is done once


def source_file(plugin: type) -> str | None:
    return getattr(sys.modules.get(plugin.__module__), "__file__", None)


def _identity(found: EntryPoint | type) -> tuple[str, str]:
    """The top-level package and the class's name."""
    if isinstance(found, EntryPoint):
        return found.module.partition(".")[0], found.attr
    return found.__module__.partition(".")[0], found.__qualname__


@cache
def _package(distribution: Distribution) -> str:
    return f"{distribution.name} {distribution.version}"  # each parses a file


def _source(found: EntryPoint | type) -> str:
    if isinstance(found, EntryPoint):
        return _package(found.dist) if found.dist else found.module
    return source_file(found) or found.__module__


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
