"""A finished run's system on other data, or with another search or other metrics."""

from dataclasses import replace
from pathlib import Path

from stylekit import registry
from stylekit.data.corpus import Direction
from stylekit.errors import StylekitError
from stylekit.evaluation.scoring import Scorer
from stylekit.experiments.building import plugins_needed
from stylekit.experiments.loading import LoadedRun
from stylekit.experiments.testing import partners_of, rewrite_and_score
from stylekit.recipe.layers import Layer, Overrides, read_layer, under
from stylekit.recipe.origins import note_rivals
from stylekit.recipe.recipe import Recipe, read_recipe
from stylekit.runs.folder import RunFolder
from stylekit.runs.record import make_manifest, write_record
from stylekit.runs.result import StoredResult, write_result
from stylekit.runs.seen import with_overlap

ALSO_CHANGEABLE = ("dataset", "metrics", "test_sample", "judge_sample")


def evaluate_run(
    run: Path,
    out: Path,
    dataset: str | None,
    overrides: Overrides,
    split: str,
    device: str,
    trust_plugins: bool,
) -> StoredResult:
    folder = RunFolder(out)
    with folder.locked():
        folder.check_empty()
        loaded = LoadedRun(run, trust_plugins, device, overrides, ALSO_CHANGEABLE)
        trained, recipe = loaded.manifest, loaded.stored
        recipe = recipe if dataset is None else _with_data(recipe, read_recipe(dataset))
        recipe = _with_own_plugins(recipe.overridden(overrides), loaded.stored)
        changed = "seed", *ALSO_CHANGEABLE, "rerank", "system" if recipe.has_system else "search"
        with plugins_needed(loaded.files, trust_plugins):
            table = recipe.to_table(*changed)
        loaded.check_search()
        note_rivals(used := recipe.parts("dataset", "metrics", "rerank"))
        scorer, corpus = Scorer(recipe.metrics, recipe.judge_sample), recipe.load_corpus()
        if lacking := [name for name in loaded.controls if name not in corpus.controls]:
            raise StylekitError(
                f"The run takes the control {lacking[0]!r}, and this data has none."
            )
        corpus = replace(corpus, controls=list(loaded.controls))
        known = [Direction(*pair) for pair in trained["directions"]]
        # A source style that the system never saw is fair: it is told only the target.
        new = [
            d
            for d in corpus.directions
            if d.source not in trained["styles"] and d.target in loaded.styles
        ]
        directions = [d for d in corpus.directions if d in known + new]
        sample = recipe.test_sample
        if not (tasks := [task.sampled(sample) for task in corpus.tasks(split, directions)]):
            raise StylekitError(
                f"The model rewrites {', '.join(map(str, known))}, and the {split} split has no "
                f"such sentences. The data's styles are {', '.join(corpus.styles)}."
            )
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
        dev = corpus.tasks("dev", directions)
        evaluation = rewrite_and_score(reranked, tasks, dev, scorer, folder)
        evaluation = with_overlap(evaluation, [run, *partners_of(loaded.system)], split)
        write_record(folder, manifest, recipe, table)
        finished = StoredResult(run).training if loaded.files.metrics.exists() else {}
        budget = {key: finished.get(key) for key in ("steps", "planned_steps")}
        write_result(
            folder, evaluation, split, budget=budget, statistics=loaded.system.statistics()
        )
    return StoredResult(out)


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
