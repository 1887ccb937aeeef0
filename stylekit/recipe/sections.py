"""The sections that hold a table for each of several plugins, such as losses and metrics.

A table's key is its label. That is the plugin's name too, unless the table gives a `name`, so one
plugin can appear twice.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from stylekit import registry
from stylekit.errors import StylekitError, choices
from stylekit.recipe.layers import Layer, under
from stylekit.recipe.options import (
    NAME,
    Labelled,
    check_keys,
    check_table,
    find_plugin,
    options_of,
    read_options,
    read_value,
)
from stylekit.recipe.settings import LossSettings, RerankSettings
from stylekit.registry import Part, PluginFile, Registry


def read_losses(layers: Sequence[Layer], files: Sequence[PluginFile]) -> Labelled:
    losses, kind, shared = Labelled(), registry.losses, list(options_of(LossSettings))
    for label, tables in _tables(layers, kind, files).items():
        keys = [key for table in tables for key in table.value]
        settings = LossSettings(**read_options(LossSettings, tables, reserved=keys))
        name, tables = _named(kind, label, tables, files)
        if settings.weight:
            losses[label] = _part(kind, name, tables, files, shared), settings
        elif name not in (valid := kind.names(files)):
            raise tables[-1].error(f"There is no loss called {name!r}. {choices(name, valid)}")
        elif set(keys) - set(shared):  # a misspelt key would otherwise wait for its weight
            plugin = find_plugin(kind, name, tables[0], files)
            check_keys(tables, [*shared, "name", *options_of(plugin)])
    return losses


def read_parts(
    kind: Registry, layers: Sequence[Layer], files: Sequence[PluginFile]
) -> dict[str, Part[Any]]:
    return {
        label: _part(kind, *_named(kind, label, tables, files), files)
        for label, tables in _tables(layers, kind, files).items()
    }


def read_rerankers(layers: Sequence[Layer], files: Sequence[PluginFile]) -> Labelled:
    rerankers, kind = Labelled(), registry.metrics
    for label, tables in _tables(layers, kind, files).items():
        keys = [key for table in tables for key in table.value]
        settings = RerankSettings(**read_options(RerankSettings, tables, reserved=keys))
        part = _part(kind, *_named(kind, label, tables, files), files, options_of(RerankSettings))
        if settings.weight:
            rerankers[label] = part, settings
    return rerankers


def has_name_option(kind: Registry, label: str, files: Sequence[PluginFile]) -> bool:
    """Whether `name` is an option of the plugin called `label`, and so names no other."""
    with suppress(StylekitError):
        return "name" in options_of(kind.get(label, files))
    return False


def _tables(
    layers: Sequence[Layer], kind: Registry, files: Sequence[PluginFile]
) -> dict[str, list[Layer]]:
    """The layers of each label that has not been removed by `false`."""
    tables: dict[str, list[Layer]] = {}
    known = set(kind.names(files))
    for layer in layers:
        check_table(layer)
        for label in layer.value:
            entry = layer[label]
            if entry.value is False:
                if label not in known:
                    raise entry.error(f"Unknown {kind.kind}. {choices(label, sorted(known))}")
                tables.pop(label, None)
                continue
            entry = replace(entry, value={}) if entry.value is True else entry
            check_table(entry)
            tables.setdefault(label, []).append(entry)
            known.add(label)
    return tables


def _named(
    kind: Registry, label: str, tables: list[Layer], files: Sequence[PluginFile]
) -> tuple[str, list[Layer]]:
    """The plugin's name, and its tables without that key. Another name starts them afresh."""
    if not under(tables, "name") or has_name_option(kind, label, files):
        return label, tables
    name, kept = label, list[Layer]()
    for table in tables:
        if given := under([table], "name"):
            before, name = name, read_value(NAME, given)
            kept = kept if name == before else []
        kept.append(replace(table, value={k: v for k, v in table.value.items() if k != "name"}))
    return name, kept


def _part(
    kind: Registry,
    name: str,
    tables: list[Layer],
    files: Sequence[PluginFile],
    reserved: Iterable[str] = (),
) -> Part[Any]:
    plugin = find_plugin(kind, name, tables[0], files)
    return Part(kind, name, read_options(plugin, tables, files, reserved), files)
