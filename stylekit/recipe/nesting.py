"""A system's table may extend a whole recipe, which makes that recipe a stage of another system."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from stylekit.errors import StylekitError
from stylekit.recipe.layers import EDITION, Layer, find_recipe, read_layers, under
from stylekit.recipe.settings import ANY_SYSTEMS_TRAIN_KEYS
from stylekit.registry import PluginFile, Scope

NEURAL = "neural"  # the system that a [model] table builds, from these sections:
NETWORK = ("tokenizer", "tagger", "model", "losses", "train", "search")


def is_for_network(key: str) -> bool:
    """Whether a dotted key is one that a recipe with a [system] does not read."""
    section, _, inner = key.partition(".")
    return section in NETWORK and not (section == "train" and inner in ANY_SYSTEMS_TRAIN_KEYS)


def system_layers(layers: Sequence[Layer]) -> list[Layer]:
    """What says which [system] a recipe has. There is none if a later layer names a model."""
    tables: list[Layer] = []
    for layer in layers:
        model = layer.value.get("model", {})
        if "system" in layer.value:
            tables = [] if layer.value["system"] is False else [*tables, layer["system"]]
        elif not isinstance(model, dict) or "name" in model:
            tables = []
    return tables


def with_ancestors(layer: Layer, files: Sequence[PluginFile]) -> Iterator[Layer]:
    """A system's table, after the systems of the recipes that it extends."""
    if isinstance(name := layer.value, str) and ("/" in name or name.endswith(".toml")):
        layer = replace(layer, value={"extends": name})
    if not isinstance(layer.value, dict):
        yield layer
        return
    for extends in under([layer], "extends"):
        ancestors = [each for name in extends.strings() for each in _read(name, extends, files)]
        if tables := system_layers(ancestors):
            yield from (each for table in tables for each in with_ancestors(table, files))
            continue
        for ancestor in ancestors:
            sections = {key: ancestor.value[key] for key in NETWORK if key in ancestor.value}
            yield replace(ancestor, value={"name": NEURAL, **sections})
    yield replace(layer, value={key: layer.value[key] for key in layer.value if key != "extends"})


def _read(name: str, extends: Layer, files: Sequence[PluginFile]) -> list[Layer]:
    edition = files.edition if isinstance(files, Scope) else None
    try:
        ancestors = read_layers(find_recipe(name, extends.folder), edition or EDITION)
    except StylekitError as error:
        raise extends.error(str(error)) from error
    for listed in under(ancestors, "plugins"):
        for each in listed.strings():
            path = (listed.folder / Path(each).expanduser()).resolve()
            if path not in [file.path for file in files]:
                raise extends.error(f"That recipe needs {path}. Add it to this one's `plugins`.")
    return ancestors
