"""Reading what an earlier release stored as that release meant it.

Since then stylekit may have gained options and built-ins, and a shipped recipe may have changed.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from stylekit import registry
from stylekit.errors import StylekitError
from stylekit.recipe.nesting import NEURAL
from stylekit.recipe.options import options_of, to_toml
from stylekit.recipe.recipe import Recipe
from stylekit.recipe.sections import has_name_option
from stylekit.recipe.settings import (
    FIRST_TRAIN_SETTINGS,
    LossSettings,
    RerankSettings,
    SearchSettings,
    TrainSettings,
)
from stylekit.registry import BUILT_IN, REGISTRIES, Origins, PluginFile, Registry, built_ins

# The first release recorded no origins. It refused a second plugin of a built-in's name, so these
# names were the built-ins, and every other was the user's.
FIRST_BUILT_INS = {
    "model": "ce_s2s delete_refill dual_encoder prompted seq2seq style_embedding",
    "encoder": "bilstm pretrained transformer",
    "adjuster": "experts film fixed_query style_matrix",
    "decoder": "lstm transformer",
    "loss": "adversary back_translation content_alignment policy_gradient reconstruction "
    "style_alignment transfer",
    "dataset": "aligned bible carlson protocol shakespeare table unpaired yelp",
    "metric": "acceptability accuracy bleu chrf classifier discriminator fluency joint likelihood "
    "perplexity pinc pinc_corpus relative_pinc similarity source_bleu",
    "tokenizer": "character pretrained sentencepiece word",
    "tagger": "lexicon nltk none stanza",
}
# The sections that hold a table for each plugin, with the keys that all those tables take.
KEYED: dict[str, tuple[Registry, list[type]]] = {
    "losses": (registry.losses, [LossSettings]),
    "metrics": (registry.metrics, []),
    "trackers": (registry.trackers, []),
    "rerank": (registry.metrics, [RerankSettings]),
}


def stored_edition(record: Mapping[str, Any]) -> int:
    """That of the shipped recipes. `record` is a run's manifest, or a search's search.json."""
    return record.get("edition", 1)


def stored_origins(record: Mapping[str, Any], recipe: Mapping[str, Any]) -> Origins:
    """Where each plugin of a stored recipe came from."""
    if "origins" in record:
        return record["origins"]
    names = {*_names(recipe), *(name for section in KEYED for name in recipe.get(section, ()))}
    return {
        each.kind: {
            name: BUILT_IN if name in FIRST_BUILT_INS[each.kind].split() else "outside stylekit"
            for name in names.intersection(built_ins(each))
        }
        for each in REGISTRIES
        if each.kind in FIRST_BUILT_INS
    }


def as_begun(recipe: Recipe, record: Mapping[str, Any], stored: Mapping[str, Any]) -> Recipe:
    """The recipe with the shipped ancestors and the plugins that a stored one had."""
    return replace(
        recipe.in_edition(stored_edition(record)), origins=stored_origins(record, stored)
    )


def with_new_defaults(stored: Mapping[str, Any], files: Sequence[PluginFile]) -> dict[str, Any]:
    """A stored recipe, with the keys that stylekit or a plugin has gained since it was written.

    A plugin that cannot be had leaves its own table as it stands, and no other.
    """

    def filled(table: Mapping[str, Any], schema: type) -> dict[str, Any]:
        options = options_of(schema).values()
        defaults = {each.name: to_toml(each.default) for each in options if not each.required}
        table = {**defaults, **table}
        for option in options:
            if (kind := option.registry) and isinstance(inner := table.get(option.name), dict):
                table[option.name] = part(inner, kind, inner["name"])
            elif kind and isinstance(inner, list):
                table[option.name] = [part(each, kind, each["name"]) for each in inner]
        return table

    def part(table: Mapping[str, Any], kind: Registry, name: str, *shared: type) -> dict[str, Any]:
        if kind is registry.systems and name == NEURAL and "model" in table:
            return network(table)
        with suppress(StylekitError):
            shared = *shared, kind.get(name, files)
        for schema in shared:
            table = filled(table, schema)
        return dict(table)

    def labelled(tables: Mapping[str, Any], section: str) -> dict[str, Any]:
        kind, shared = KEYED[section]
        names = {
            label: label if has_name_option(kind, label, files) else table.get("name", label)
            for label, table in tables.items()
        }
        return {label: part(tables[label], kind, name, *shared) for label, name in names.items()}

    def network(table: Mapping[str, Any]) -> dict[str, Any]:
        table = {**table, "losses": labelled(table.get("losses", {}), "losses")}
        for kind in (registry.tokenizers, registry.taggers, registry.models):
            if inner := table.get(kind.kind):
                table[kind.kind] = part(inner, kind, inner["name"])
        table["train"] = filled(FIRST_TRAIN_SETTINGS | table.get("train", {}), TrainSettings)
        return table | {"search": filled(table.get("search", {}), SearchSettings)}

    recipe: dict[str, Any] = dict.fromkeys(["test_sample", "judge_sample", "baselines"], False)
    recipe |= stored if "system" in stored else network(stored)
    for kind in (registry.datasets, registry.systems):
        if table := recipe.get(kind.kind):
            recipe[kind.kind] = part(table, kind, table["name"])
    return recipe | {key: labelled(recipe.get(key, {}), key) for key in KEYED if key != "losses"}


def _names(value: Any, named: bool = False) -> Iterator[str]:
    """Each `name` in a recipe's tables, and each choice in its search space."""
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _names(inner, key in ("name", "choice"))
    elif isinstance(value, list):
        for inner in value:
            yield from _names(inner, named)
    elif named and isinstance(value, str):
        yield value
