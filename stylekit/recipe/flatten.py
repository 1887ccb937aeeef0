"""A config as a flat list of settings, each with what its option's type says of it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from stylekit.errors import StylekitError
from stylekit.recipe.config import Config
from stylekit.recipe.keys import join_key
from stylekit.recipe.schema import Labelled, Mark, Option, entries, options_of
from stylekit.recipe.settings import TopSettings
from stylekit.registry import Part


class Setting(NamedTuple):
    """One dotted key of a config. The value of a key that holds a plugin is the plugin's name."""

    key: str
    value: Any
    marks: frozenset[Mark] = frozenset()

    def paths(self) -> Iterator[tuple[str, Path]]:
        """Yield each location in the value, which may be a list or a table, with its own key."""
        if isinstance(self.value, Path):
            yield self.key, self.value
        elif isinstance(self.value, dict | list):
            for name, item in entries(self.value):
                yield from Setting(join_key(self.key, str(name)), item).paths()


def settings_of(config: Config) -> Iterator[Setting]:
    """Yield every setting but the trackers', with a plugin's name before its options."""
    for name, option in options_of(TopSettings).items():
        yield from _settings(name, getattr(config, name), option)
    yield from _settings("dataset", config.dataset)
    yield Setting("system", config.system.name)
    yield from _options(config.system_key, config.system)
    if not config.is_neural:
        yield from _settings("train", config.train)
    for label, metric in config.metrics.items():
        yield from _settings(join_key("metrics", label), metric)
    yield from _settings("rerank", config.rerank)
    if config.tune:
        for setting in _settings("tune", config.tune):
            if setting.key in ("tune.space", "tune.constraints"):  # a key for each entry
                yield from (Setting(join_key(setting.key, k), v) for k, v in setting.value.items())
            else:
                yield setting


def _settings(key: str, value: Any, option: Option | None = None) -> Iterator[Setting]:
    marks = frozenset(mark for mark in Mark if option and option.has(mark))
    if marks:
        yield Setting(key, value, marks)
    elif isinstance(value, Part):
        yield Setting(key, value.name)
        yield from _options(key, value)
    elif isinstance(value, Labelled):
        for label, (part, shared) in value.items():
            yield from _settings(join_key(key, label), part)
            yield from _settings(join_key(key, label), shared)
    elif isinstance(value, list) and value and isinstance(value[0], Part):
        yield Setting(key, [part.name for part in value])
        for number, part in entries(value):
            yield from _options(join_key(key, number), part)
    elif type(value).__module__ == TopSettings.__module__:  # a table of the engine's own keys
        schema: type = type(value)
        for name, inner in options_of(schema).items():
            yield from _settings(join_key(key, name), getattr(value, name), inner)
    else:
        yield Setting(key, value)


def _options(key: str, part: Part[Any]) -> Iterator[Setting]:
    try:
        plugin: type = part.plugin
    except StylekitError:  # it is a stored run's, and is not here
        plugin = object
    free = getattr(plugin, "free_options", ())
    for name, value in part.options.items():
        if name in free:
            yield Setting(join_key(key, name), value, frozenset([Mark.FREE]))
        else:
            yield from _settings(join_key(key, name), value, options_of(plugin).get(name))
