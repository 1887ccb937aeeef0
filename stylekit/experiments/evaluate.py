"""A finished run's system on other data, or with another search or other metrics."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from stylekit import registry
from stylekit.data.corpus import Corpus, Direction, Task
from stylekit.errors import StylekitError
from stylekit.evaluation.scoring import Scorer
from stylekit.experiments.building import plugins_needed
from stylekit.experiments.external import check_references
from stylekit.experiments.guards import check_stored_judges
from stylekit.experiments.loading import LoadedRun
from stylekit.experiments.testing import partners_of, rewrite_and_score
from stylekit.recipe.layers import Layer, Overrides, read_layer, under
from stylekit.recipe.origins import note_rivals
from stylekit.recipe.recipe import Recipe
from stylekit.runs.folder import RunFolder
from stylekit.runs.record import make_manifest, write_record
from stylekit.runs.result import StoredResult, write_result
from stylekit.runs.seen import with_overlap

ALSO_CHANGEABLE = ("dataset", "metrics", "test_sample", "judge_sample")
log = logging.getLogger(__name__)


def evaluate_run(
    run: Path,
    out: Path,
    dataset: Recipe | None,
    overrides: Overrides,
    split: str,
    device: str,
    trust_plugins: bool,
    given: Task | None = None,
    metrics: Mapping[str, Any] | None = None,
) -> StoredResult:
    """`given` takes the split's place, and `metrics` that of the recipe's."""
    folder = RunFolder(out)
    with folder.locked():
        folder.check_empty()
        loaded = LoadedRun(run, trust_plugins, device, overrides, ALSO_CHANGEABLE)
        trained, recipe = loaded.manifest, loaded.stored
        recipe = recipe if dataset is None else _with_data(recipe, dataset)
        if metrics:
            layers = [replace(each, value={**each.value, "metrics": {}}) for each in recipe.layers]
            recipe = (
                replace(recipe, layers=layers)
                .unbound("metric")
                .overridden({"metrics": dict(metrics)})
            )
        recipe = _with_own_plugins(recipe.overridden(overrides), loaded.stored)
        changed = "seed", *ALSO_CHANGEABLE, "rerank", "system" if recipe.has_system else "search"
        with plugins_needed(loaded.files, trust_plugins):
            table = recipe.to_table(*changed)
            check_stored_judges(recipe, loaded.stored, "metrics", run, trust_plugins)
        loaded.check_search()
        note_rivals(used := recipe.parts("dataset", "metrics", "rerank"))
        scorer = Scorer(recipe.metrics, recipe.judge_sample)
        if given:
            corpus, dev = _training_text(recipe), list[Task]()
            tasks = [_own_task(loaded, given)]
            check_references(scorer, given, bool(metrics))
        else:
            corpus = recipe.load_corpus()
            tasks, dev = _tasks(loaded, corpus, split, recipe.test_sample)
        scorer.prepare(corpus, loaded.device)
        reranked = loaded.with_rerankers(recipe, corpus)
        reranked.reranker.check_apart_from(scorer)

        used += recipe.parts("system", "tokenizer", "tagger", "model")
        scored = [task.direction for task in tasks]
        manifest = make_manifest(recipe, corpus, scored, used, "evaluate", split)
        # What was trained, so that `compare` can tell systems apart and join their seeds.
        table = read_layer(loaded.files.recipe).value | table
        manifest |= {"seed": trained["seed"], "trained_on": trained["data"]}
        manifest |= {"added": trained.get("added", {})}
        evaluation = rewrite_and_score(reranked, tasks, dev, scorer, folder)
        evaluation = with_overlap(evaluation, [run, *partners_of(loaded.system)], split)
        write_record(folder, manifest, recipe, table)
        finished = StoredResult(run).training if loaded.files.metrics.exists() else {}
        budget = {key: finished.get(key) for key in ("steps", "planned_steps")}
        write_result(
            folder, evaluation, split, budget=budget, statistics=loaded.system.statistics()
        )
    return StoredResult(out)


def _tasks(
    loaded: LoadedRun, corpus: Corpus, split: str, sample: int | None
) -> tuple[list[Task], list[Task]]:
    """Those of the split, and of dev, in the directions that the run can rewrite."""
    if lacking := [name for name in loaded.controls if name not in corpus.controls]:
        raise StylekitError(f"The run takes the control {lacking[0]!r}, and this data has none.")
    corpus = replace(corpus, controls=list(loaded.controls))
    known = [Direction(*pair) for pair in loaded.manifest["directions"]]
    # A source style that the system never saw is fair: it is told only the target.
    new = [
        d
        for d in corpus.directions
        if d.source not in loaded.manifest["styles"] and d.target in loaded.styles
    ]
    directions = [d for d in corpus.directions if d in known + new]
    if not (tasks := [task.sampled(sample) for task in corpus.tasks(split, directions)]):
        raise StylekitError(
            f"The model rewrites {', '.join(map(str, known))}, and the {split} split has no "
            f"such sentences. The data's styles are {', '.join(corpus.styles)}."
        )
    return tasks, corpus.tasks("dev", directions)


def _own_task(loaded: LoadedRun, given: Task) -> Task:
    """With the run's headline direction, unless it has a target."""
    directions = [Direction(*pair) for pair in loaded.manifest["directions"]]
    to = loaded.style(given.direction.target or directions[0].target)
    direction = next(each for each in directions if each.target == to.name)
    columns = [to.controls] * len(given.sources) if to.controls else ()
    return replace(given, direction=direction, columns=columns, controls=list(to.controls))


def _training_text(recipe: Recipe) -> Corpus | None:
    """For metrics and rerankers that learn from it. The others do without, if it has gone."""
    try:
        return recipe.load_corpus()
    except StylekitError as error:
        log.warning("The metrics have no training text: %s", error)
        return None


def _with_own_plugins(recipe: Recipe, stored: Recipe) -> Recipe:
    """A dataset or a metric from a file that the command adds wins over the run's own."""
    added = [file.module for file in recipe.files if file not in stored.files]
    origins = {kind: dict(names) for kind, names in recipe.origins.items()}
    for each in (registry.datasets, registry.metrics):
        for name in (name for module in added for name in each.registered_by(module)):
            origins.get(each.kind, {}).pop(name, None)
    return replace(recipe, origins=origins)


def _with_data(recipe: Recipe, other: Recipe) -> Recipe:
    """The recipe with the other's dataset, and with its metrics and its sample if it has any."""
    taken = {"dataset", *(key for key in ALSO_CHANGEABLE if under(other.layers, key))}

    def only(layer: Layer, keys: set[str]) -> Layer:
        return replace(layer, value={key: layer.value[key] for key in layer.value if key in keys})

    layers = [only(layer, set(layer.value) - taken) for layer in recipe.layers]
    layers += [only(layer, taken) for layer in other.layers]
    recipe = recipe.unbound(*(key.removesuffix("s") for key in taken))
    return replace(recipe, layers=layers, files=list(dict.fromkeys([*recipe.files, *other.files])))
