"""From a recipe's layers to its config."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from stylekit import registry
from stylekit.recipe.config import Config
from stylekit.recipe.keys import NETWORK, NEURAL
from stylekit.recipe.layers import Layer, under
from stylekit.recipe.merge import Merger
from stylekit.recipe.network import split_system
from stylekit.recipe.schema import options_of
from stylekit.recipe.settings import RerankSettings, RunSettings, TopSettings, TrainSettings
from stylekit.recipe.tune import read_tune
from stylekit.registry import Part, Scope

OF_THE_RUN = options_of(RunSettings).keys() - {"keep_best", "dev_size"}


def resolve(name: str, layers: Sequence[Layer], scope: Scope, lenient: bool) -> Config:
    """Merge every table, check it, and fill in its defaults."""
    merger = Merger(scope, lenient, shipped=[layer.chosen for layer in layers if layer.chosen])
    top = merger.options(TopSettings, [layer.only(options_of(TopSettings)) for layer in layers], "")
    dataset = under(layers, "dataset")
    dataset_part = merger.part(registry.datasets, dataset, "dataset") if dataset else None
    system, train = _system(merger, layers)
    tune = under(layers, "tune")
    return Config(
        name=name,
        **top,
        dataset=dataset_part,
        system=system,
        train=train,
        metrics=merger.labelled(registry.metrics, under(layers, "metrics"), "metrics"),
        rerank=merger.weighted(registry.metrics, under(layers, "rerank"), "rerank", RerankSettings),
        trackers=merger.labelled(registry.trackers, under(layers, "trackers"), "trackers"),
        tune=read_tune(merger, tune) if tune else None,
        scope=scope,
        sources=merger.sources,
        shipped=merger.shipped,
        dropped_losses=merger.dropped_losses,
        unread=_unread(layers),
    )


def _system(merger: Merger, layers: Sequence[Layer]) -> tuple[Part[Any], RunSettings]:
    """The recipe's one system, and the keys of [train] that apply to the run."""
    tables, network = split_system(layers)
    if not tables:
        system = merger.named_part(registry.systems, NEURAL, network, "")
        return system, system.options["train"]

    try:
        name, tables = merger.choose_plugin(registry.systems, tables, "system", None)
        key = "" if name == NEURAL else "system"
        system = merger.named_part(registry.systems, name, tables, key, others=["name"])
    except RecursionError:
        raise tables[-1].error("Its stages extend a recipe that holds them.") from None
    run = merger.settings(RunSettings, under(layers, "train"), "train", options_of(TrainSettings))
    if name != NEURAL:
        return system, run

    # As in `system = "models/t5"`. The run's [train] decides what applies to the run, except that
    # the network may choose its dev score, as any stage may.
    own: TrainSettings = system.options["train"]
    keep_best = own.keep_best or run.keep_best
    dev_size = min(own.dev_size, run.dev_size)
    train = replace(replace(own, **asdict(run)), keep_best=keep_best, dev_size=dev_size)
    return replace(system, options={**system.options, "train": train}), train


def _unread(layers: Sequence[Layer]) -> list[str]:
    """The network's keys that are given beside or after a [system], which does not read them."""
    if not split_system(layers)[0]:
        return []
    first = next(index for index, layer in enumerate(layers) if "system" in layer.value)
    later = [layer for layer in layers[first:] if layer.source.owner != "stored"]
    tables = [name for name in NETWORK if name != "train" and under(later, name)]
    train_keys = [name for layer in under(later, "train") for name in layer.value]
    keys = [f"train.{name}" for name in train_keys if name not in options_of(RunSettings)]
    # The reverse: a network under [system] cannot set what belongs to the whole run.
    tables_of_system = [layer for layer in under(later, "system") if isinstance(layer.value, dict)]
    for layer in under(tables_of_system, "train"):
        if isinstance(layer.value, dict):
            keys += [f"system.train.{name}" for name in layer.value if name in OF_THE_RUN]
    return list(dict.fromkeys([*tables, *keys]))
