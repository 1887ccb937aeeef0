"""Reading a stored file in today's format, whichever release wrote it.

Format 1 is turned into format 2 in memory. Nothing here writes. Each file has its own number, since
a run may begin under one release and end under another.
"""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from stylekit.contracts.metric import Metric
from stylekit.data.files import read_json
from stylekit.errors import StylekitError
from stylekit.evaluation.scoring import Score, Scored
from stylekit.evaluation.significance import resample
from stylekit.recipe.files import read_toml
from stylekit.registry import BUILT_IN, REGISTRIES, Origins, built_ins

FORMAT = 2
Json = dict[str, Any]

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
# What training did in the first release, whose recipes lack these keys.
FIRST_TRAINING = {"further_references": False, "unpaired": False}
# The keys of a network that a stored recipe of any format may lack, by table, each with the value
# that gives the behaviour before it. Add a new key here if its default changes what a run does.
ADDED_KEYS: dict[str, Json] = {"train": {"repeat_pairs": False}, "search": {"allow_loops": True}}
# Every key that is filled in on reading, as a pattern. The run's own recipe.toml may lack them.
FILLED_IN = ["*.keep_unpaired", "*.min_share", "*.min_support", "*.fill"]
FILLED_IN += [f"*.{key}" for keys in ADDED_KEYS.values() for key in keys]
# Format 1 did not record which keys were the user's own. Its last release is known by this number,
# and in its runs any difference is the user's, except in the dotted keys whose default or shipped
# value has changed since. Add to those keys when you change one.
LAST_EDITION = 6
CHANGED_SINCE_LAST_EDITION: list[str] = [
    "*.keep_unpaired",  # of a dataset, which may be inside another
    *("*.prompt", "*.max_tokens", "*.attempts"),  # of `chat` and `openai`, at any depth
    *("*system.precision", "system.*.precision"),  # of `chat`
    *("system.learning_rate", "system.*.learning_rate"),  # of `chat`
    *("system.system_prompt", "system.demonstrations", "system.batch_size"),  # of `yelp/chat`
    *("*.tokenize", "*.opinion_may_change"),  # of the metrics, under any label
    *("*.allow_loops", "*.repeat_pairs"),  # of a network, which may be a stage
    *("*.phrases", "*.fill"),  # of `edit`
    *("model.base", "train.keep", "search.length_penalty"),  # of the recipe `paradetox`
    # Of the recipe `bible_kjv_asv`, which a stage may extend.
    *("*model.embedding", "*model.tag_embedding", "*model.hidden", "*encoder.merge"),
    *("*tokenizer.max_size", "*model.dropout", "*model.shortlist", "*train.unknown_count"),
    *("*train.steps_factor", "*train.learning_rate", "*train.weight_decay"),
    "*train.warmup_steps",
]
ROUNDING = 0.011  # format 1 has each sentence's score to two places


class Stored(dict[str, Any]):
    """The content of a JSON file. A key that it lacks is reported as damage to that file."""

    def __init__(self, content: Mapping[str, Any], path: Path) -> None:
        super().__init__(content)
        self.path = path

    def __missing__(self, key: str) -> Any:
        raise StylekitError(f"{self.path} is damaged: it has no {key!r}.")


def read_manifest(path: Path) -> Json:
    """Read a run's manifest.json."""
    manifest = read_numbered(path)
    if manifest["format"] > 1:
        return manifest
    recipe = path.with_name("recipe.toml")
    is_model = _is_model_of_format_1(manifest)
    inputs = dict(manifest.get("files", {}))
    for number, digest in enumerate(manifest.get("partners", ()), 1):
        inputs[f"search.ensemble.{number}"] = digest
    provenance = {"added": manifest.get("added", {})} if "pretrained" in manifest else {}
    # The system `run` saves a hash of the run that it uses, which format 1 recorded nowhere else.
    if used := sorted(path.parent.glob("system/**/run.json")):
        provenance["runs"] = [read_json(file) for file in used]
    manifest |= {
        "format": FORMAT,
        "direction_names": [f"{source}-{target}" for source, target in manifest["directions"]],
        "controls": manifest.get("controls", {}),
        "sample": manifest.get("sample"),
        "origins": _origins(manifest, read_toml(recipe) if recipe.exists() else {}),
        "inputs": inputs,
        "pretrained": manifest.get("pretrained", {}),
        "provenance": provenance,
        **unknown_sources(manifest),
        "saved_in": "." if is_model else "system",
        "work_in": "." if is_model else "work",
    }
    return manifest


def read_recipe_table(path: Path) -> Json:
    """Read a run's recipe.toml."""
    table = read_toml(path)
    if read_numbered(path.with_name("manifest.json"))["format"] == 1:
        table = _without_default_key(_with_keys(table, {"train": FIRST_TRAINING}))
    return _with_keys(table, ADDED_KEYS)


def read_fitted(path: Path) -> Json | None:
    """Read a run's fitted.json, or return None if its system has not been saved."""
    if path.exists():
        fitted = read_json(path)
        return Stored(fitted if "format" in fitted else {"files": [], "training": fitted}, path)
    manifest = read_numbered(path.with_name("manifest.json"))
    if not _is_model_of_format_1(manifest):
        return None
    metrics, weights = path.with_name("metrics.json"), path.with_name("model.safetensors")
    if metrics.exists():
        return {"files": [weights.name], "training": read_metrics(metrics)["training"]}
    if weights.exists() and not path.with_name("checkpoint.safetensors").exists():
        return {"files": [weights.name], "training": {"steps": 0, "planned_steps": 0, "seconds": 0}}
    return None


def read_network(path: Path) -> Json:
    """Read the network.json that the system `neural` saves."""
    manifest = path.with_name("manifest.json")
    if path.exists() or not manifest.exists():
        return Stored(read_json(path), path)
    facts = read_numbered(manifest)
    facts["targets"] = [target for _, target in facts["directions"]]
    return facts


def read_rare_text(path: Path) -> Json:
    """Read a network's rare_text.json, which an earlier release did not write."""
    return read_json(path) if path.exists() else {}


def read_metrics(path: Path) -> Json:
    """Read a result's metrics.json."""
    metrics = read_numbered(path)
    if metrics["format"] == 1 and "best_step" in metrics.get("training", {}):
        machine = read_numbered(path.with_name("manifest.json"))["machine"]
        metrics["training"]["precision"] = machine.get("precision", "")
    if metrics["format"] == 1 and metrics.get("failures"):
        count = sum(map(len, metrics.pop("failures").values()))
        metrics["notes"]["failures"] = (
            f"It gave no rewrite for {count:,} of its sentences. An earlier release scored their "
            "sources in their place, which `stylekit evaluate` no longer does."
        )
    return metrics


def read_reranker_text(content: Any) -> Json:
    """Return the text in a run's rerankers.zip as `training_text_from_json` takes it."""
    if isinstance(content, dict):
        return content
    styles, signature, *splits = content
    return {"styles": styles, "signature": signature, "splits": splits}


def read_search(path: Path) -> Json:
    """Read a search's search.json."""
    search = read_numbered(path)
    if search["format"] == 1:
        search = _from_search_of_format_1(search)
    search["recipe"] = _with_keys(search["recipe"], ADDED_KEYS)
    return search


def _from_search_of_format_1(search: Stored) -> Stored:
    table = search.pop("search")
    data = table.pop("data")
    files = table.pop("files")
    plugins = {name: digest for name, digest in files.items() if name.endswith(".py")}
    search |= {
        "format": FORMAT,
        "recipe": _without_default_key(_with_keys(table, {"train": FIRST_TRAINING})),
        "name": search["storage"].rpartition("-")[0],
        "data": data,
        "plugins": {f"plugins/{name}": digest for name, digest in plugins.items()},
        "inputs": {key: digest for key, digest in files.items() if key not in plugins},
        "origins": _origins(search, table),
        **unknown_sources(search),
    }
    return search


def unknown_sources(record: Json) -> Json:
    """Return what stands in for a record of who set each key, which format 1 did not keep."""
    known = record.get("edition") == LAST_EDITION
    upgraded = CHANGED_SINCE_LAST_EDITION if known else None  # None is any key
    return {"user_keys": [], "shipped": None, "upgraded_keys": upgraded}


def recover_statistics(
    scored: Scored, name: str, copied: bool, metric: Metric | None
) -> tuple[np.ndarray, Callable[[np.ndarray], Any]] | None:
    """Work out the sentences' statistics and their total, which format 1 did not store.

    A metric that needs only the text is asked again. For any other, the sentences' scores serve
    if their mean or their median gives the stored resamples.
    """
    if metric and type(metric).prepare is Metric.prepare:
        outputs = scored.task.sources if copied else scored.outputs
        return np.asarray(metric.statistics(scored.task, outputs)), metric.total
    score: Score = (scored.copy if copied else scored.scores)[name]
    averages: list[Callable[[np.ndarray], Any]] = [np.nanmean, np.nanmedian]
    for average in averages:
        if np.abs(resample(score.sentences, average) - score.resamples).max() < ROUNDING:
            return score.sentences, average
    return None


def matches_its_scores(scored: Scored, metrics: Mapping[str, Metric]) -> bool:
    """Say whether a result's text gives its scores, since the first release kept no hash of it."""
    for name, metric in metrics.items():
        if name not in scored.scores or type(metric).prepare is not Metric.prepare:
            continue
        if metric.needs_references and not scored.task.has_references:
            return False
        # Since then PINC has stopped crediting an empty output, and chrF++ has gained a tokenizer.
        if metric.higher_is_better is None and not all(map(str.strip, scored.outputs)):
            continue
        total = metric.total(np.asarray(metric.statistics(scored.task, scored.outputs)))
        try:
            if metric.signature(scored.task) not in scored.scores[name].signature:
                continue
        except StylekitError:  # today it would refuse this language
            continue
        if abs(total - scored.scores[name].score) > 1e-6:
            return False
    return True


def read_numbered(path: Path, latest: int = FORMAT) -> Stored:
    """Read a JSON file that has a "format" number, which may be at most `latest`."""
    content = read_json(path)
    version = content.get("format") if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise StylekitError(f"{path} was not written by stylekit: it has no format number.")
    if version > latest:
        raise StylekitError(
            f"{path} has format {version}, and this stylekit reads up to {latest}. Upgrade it."
        )
    return Stored(content, path)


def _is_model_of_format_1(manifest: Json) -> bool:
    """Such a run had its checkpoint at the top of its folder, and no fitted.json."""
    return manifest["format"] == 1 and "precision" in manifest.get("machine", {})


def _with_keys(value: Any, added: Mapping[str, Json]) -> Any:
    """A recipe's table, with any of the `added` keys that it lacks in each of its networks."""
    if isinstance(value, list):
        return [_with_keys(item, added) for item in value]
    if not isinstance(value, dict):
        return value
    table = {key: _with_keys(inner, added) for key, inner in value.items()}
    if table.get("name") in ("table", "aligned") and "split_seed" in table:
        table.setdefault("keep_unpaired", False)  # the first release skipped such rows
    # Earlier releases refused neither few antonyms nor swaps that were due to chance.
    if {"antonyms", "half_life"} <= table.keys():  # the loss `transfer`, under any label
        table.setdefault("min_share", 0.0)
    if table.get("name") == "lexicon" and "ratio" in table:
        table.setdefault("min_support", 0.0)
    if table.get("name") == "edit" and "delete_bias" in table:
        table.setdefault("fill", False)
    if "losses" in table and isinstance(table.get("train"), dict):
        table |= {name: keys | table[name] for name, keys in added.items()}
    return table


def _without_default_key(value: Any) -> Any:
    """Format 1 filled in OpenAI's key for every server. That is not the user's naming it."""
    if isinstance(value, list):
        return [_without_default_key(item) for item in value]
    if not isinstance(value, dict):
        return value
    default = ("api_key_env", "OPENAI_API_KEY")
    return {k: _without_default_key(inner) for k, inner in value.items() if (k, inner) != default}


def _origins(record: Json, recipe: Json) -> Origins:
    if "origins" in record:
        return record["origins"]
    labels = [label for table in ("losses", "metrics", "rerank") for label in recipe.get(table, ())]
    names = {*_plugin_names(recipe), *labels}
    return {
        registry.kind: {
            name: BUILT_IN if name in FIRST_BUILT_INS[registry.kind].split() else "outside stylekit"
            for name in names.intersection(built_ins(registry))
        }
        for registry in REGISTRIES
        if registry.kind in FIRST_BUILT_INS
    }


def _plugin_names(value: Any, is_name: bool = False) -> Iterator[str]:
    """Each `name` in a recipe's tables, and each choice in its search space."""
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _plugin_names(inner, key in ("name", "choice"))
    elif isinstance(value, list):
        for inner in value:
            yield from _plugin_names(inner, is_name)
    elif is_name and isinstance(value, str):
        yield value
