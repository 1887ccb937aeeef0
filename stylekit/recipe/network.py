"""How a recipe spells the system `neural`, and how a recipe becomes a stage of another system.

[tokenizer], [tagger], [model], [losses], [train] and [search] are the options of `neural`. They
merge as any options do, but for a few rules that keep a recipe valid when it changes its model.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from stylekit import registry
from stylekit.contracts.sizes import STAND_IN
from stylekit.errors import StylekitError
from stylekit.recipe.keys import NETWORK, NEURAL, join_key
from stylekit.recipe.layers import Layer, under, with_ancestors
from stylekit.recipe.schema import Labelled, to_toml
from stylekit.recipe.settings import LossSettings, SearchSettings, TrainSettings
from stylekit.registry import Part

if TYPE_CHECKING:
    from stylekit.recipe.merge import Merger

WORD_DROPOUT = ("unknown_rate", "unknown_count")


def split_system(layers: Sequence[Layer]) -> tuple[list[Layer], list[Layer]]:
    """Return the layers of a recipe's [system], and those of its network's tables.

    The first list is empty if the network is the system. That is so if there is no [system], or
    if a later layer names a model. `system.search.beam` then means `search.beam`.
    """
    system: list[Layer] = []
    network: list[Layer] = []
    for layer in layers:
        network.append(layer.only(NETWORK))
        model = layer.value.get("model", {})
        if "system" not in layer.value:
            if not isinstance(model, dict) or "name" in model:
                system = []
            continue
        table = layer["system"]
        if table.value is False:
            system = []
        elif not system and isinstance(table.value, dict) and table.value.keys() <= set(NETWORK):
            network.append(table)
        else:
            system.append(table)
    return system, network


def with_stage_ancestors(merger: "Merger", layer: Layer) -> Iterator[Layer]:
    """Yield the systems of the recipes that a system's table extends, and then that table."""
    if isinstance(layer.value, str) and ("/" in layer.value or layer.value.endswith(".toml")):
        layer = replace(layer, value={"extends": layer.value})
    if not (isinstance(layer.value, dict) and "extends" in layer.value):
        yield layer
        return
    *ancestors, own = with_ancestors(layer)
    merger.shipped += [ancestor.chosen for ancestor in ancestors if ancestor.chosen]
    listed = [file.path for file in merger.scope.files]
    for plugins in under(ancestors, "plugins"):
        for path in plugins.paths():
            if path not in listed:
                message = f"That recipe needs {path}. Add it to this one's `plugins`."
                raise layer["extends"].error(message)
    system, network = split_system(ancestors)
    for table in system:
        yield from with_stage_ancestors(merger, table)
    if not system:
        yield from (replace(table, value={"name": NEURAL, **table.value}) for table in network)
    yield own


def read_network(merger: "Merger", layers: Sequence[Layer], key: str) -> dict[str, Any]:
    """Return the options of the system `neural`. `key` is "" unless it is a stage."""
    tables = {name: under(layers, name) for name in NETWORK}
    keys = {name: join_key(key, name) for name in NETWORK}
    model = (
        merger.part(registry.models, tables["model"], keys["model"]) if tables["model"] else None
    )
    own_tokenizer = _own_tokenizer(model)
    with_this_model = _since_model_was_named(layers, model)

    if model and own_tokenizer:
        _refuse_another_tokenizer(merger, layers, model, own_tokenizer)
    tokenizer = own_tokenizer or merger.part(
        registry.tokenizers,
        tables["tokenizer"],
        keys["tokenizer"],
        Part(registry.tokenizers, "word"),
    )
    tagger = merger.part(
        registry.taggers, tables["tagger"], keys["tagger"], Part(registry.taggers, "none")
    )

    losses = merger.weighted(registry.losses, tables["losses"], keys["losses"], LossSettings)
    if model and len(with_this_model) < len(layers):
        for label in _unfit_losses(model, losses, under(with_this_model, "losses")):
            merger.dropped_losses.append(label)
            del losses[label]

    train = _with_one_budget(merger.settings(TrainSettings, tables["train"], keys["train"]), layers)
    if own_tokenizer:
        # It has a piece for every word, so hiding words would only teach it to write <unk>.
        own_train = under(with_this_model, "train")
        inherited: dict[str, Any] = {
            name: 0.0 for name in WORD_DROPOUT if not under(own_train, name)
        }
        train = replace(train, **inherited)
    search = merger.settings(SearchSettings, tables["search"], keys["search"])

    if key and search.ensemble:
        given = under(tables["search"], "ensemble")[-1]
        raise given.error("A stage cannot be an ensemble. Use the system `run` for one.")
    if key and train.max_minutes:
        given = under(tables["train"], "max_minutes")[-1]
        raise given.error("A stage's budget is in steps or epochs. Set this to false.")
    return dict(zip(NETWORK, (tokenizer, tagger, model, losses, train, search), strict=True))


def _own_tokenizer(model: Part[Any] | None) -> Part[Any] | None:
    """The tokenizer that a pretrained model brings."""
    if model is None:
        return None
    try:
        plugin = model.plugin
    except StylekitError:  # it is a stored run's, and is only being compared
        return None
    return plugin.own_tokenizer(model.options)


def _refuse_another_tokenizer(
    merger: "Merger", layers: Sequence[Layer], model: Part[Any], own: Part[Any]
) -> None:
    """A model's own tokenizer replaces one that the recipe inherits, but not one that it adds."""
    last = max(index for index, layer in enumerate(layers) if "model" in layer.value)
    later = under(layers[last:], "tokenizer")
    if later and not merger.lenient:
        asked = replace(merger, sources={}).part(registry.tokenizers, later, "tokenizer", own)
        if to_toml(asked) != to_toml(own):
            raise later[-1].error(f"The model {model.name!r} brings its own. Remove this.")


def _since_model_was_named(layers: Sequence[Layer], model: Part[Any] | None) -> Sequence[Layer]:
    """The layers from the one that chose this model in place of another."""
    if model is None:
        return layers
    tables = [layer.value.get("model", {}) for layer in layers]
    names = [table.get("name") if isinstance(table, dict) else table for table in tables]
    others = [index for index, name in enumerate(names) if name not in (None, model.name)]
    return layers[names.index(model.name, others[-1]) :] if others else layers


def _unfit_losses(model: Part[Any], losses: Labelled, own: Sequence[Layer]) -> list[str]:
    """The labels of the losses that came with another model, and need what this one cannot do."""
    needs = {
        label: part.plugin.needs
        for label, (part, _) in losses.items()
        if not under(own, label) and part.plugin.needs - model.plugin.abilities
    }
    if not needs:
        return []
    from stylekit.hardware import forked_random_state, within_memory  # which imports torch

    with forked_random_state(), within_memory():  # its options may give it more abilities
        abilities = model(STAND_IN).abilities
    return [label for label in needs if needs[label] - abilities]


def _with_one_budget(train: TrainSettings, layers: Sequence[Layer]) -> TrainSettings:
    """`max_steps` and `epochs` each override an inherited value of the other."""
    for layer in reversed(under(layers, "train")):
        has_steps = type(layer.value.get("max_steps")) is int
        has_epochs = type(layer.value.get("epochs")) in (int, float)
        if has_steps and has_epochs:
            raise layer.error("Give max_steps or epochs, not both.")
        if has_steps:
            return replace(train, epochs=None)
        if has_epochs:
            return replace(train, max_steps=None)
    return train
