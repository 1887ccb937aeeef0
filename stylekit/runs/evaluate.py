"""A trained model on other data, or with another search or other metrics."""

from dataclasses import replace
from pathlib import Path

from stylekit import registry
from stylekit.data.corpus import Direction
from stylekit.errors import StylekitError
from stylekit.evaluation.scoring import Scorer
from stylekit.recipe.layers import Layer, Overrides, parse_overrides, read_layer, under
from stylekit.recipe.origins import note_rivals
from stylekit.recipe.recipe import Recipe, read_recipe
from stylekit.runs.attention import write_attention
from stylekit.runs.dial import write_dial
from stylekit.runs.folder import RunFolder
from stylekit.runs.record import make_manifest, write_record
from stylekit.runs.rerankers import Materials, read_materials
from stylekit.runs.result import Result, write_result
from stylekit.runs.seen import with_overlap
from stylekit.runs.trained import TrainedModel, equipped, movable, plugins_needed

CHANGEABLE = ("dataset", "metrics", "search", "rerank", "seed", "plugins")


def evaluate_run(
    run: Path,
    out: Path,
    dataset: str | None,
    overrides: Overrides,
    split: str,
    device: str,
    trust_plugins: bool,
) -> Result:
    folder = RunFolder(out)
    with folder.locked():
        folder.check_empty()
        settings, places = parse_overrides(overrides), movable(RunFolder(run))
        moved = {key: settings.pop(key) for key in places if key in settings}
        model = TrainedModel(run, trust_plugins=trust_plugins, device=device, overrides=moved)
        trained = RunFolder(run).read_manifest()
        recipe = (
            model._recipe if dataset is None else _with_data(model._recipe, read_recipe(dataset))
        )
        recipe = recipe.overridden(settings, only=(*CHANGEABLE, *places))
        recipe = _with_own_plugins(recipe, model._recipe)
        with plugins_needed(RunFolder(run), trust_plugins):
            table = recipe.to_table("seed", "dataset", "metrics", "search", "rerank")
        note_rivals(used := recipe.parts("dataset", "metrics", "rerank"))
        scorer, corpus = Scorer(recipe.metrics), recipe.load_corpus()
        known = [Direction(*pair) for pair in trained["directions"]]
        # A source style that the model never saw is fair: it is told only the target.
        new = [
            d
            for d in corpus.directions
            if d.source not in trained["styles"] and d.target in model.styles
        ]
        directions = [d for d in corpus.directions if d in known + new]
        tasks = corpus.tasks(split, directions)
        if not tasks:
            raise StylekitError(
                f"The model rewrites {', '.join(map(str, known))}, and the {split} split has no "
                f"such sentences. The data's styles are {', '.join(corpus.styles)}."
            )
        scorer.prepare(corpus, model._alone.device)
        targets = [task.direction.target for task in tasks]
        cached = read_materials(model._files).cached if model._files.rerankers.exists() else {}
        materials = Materials(corpus, cached)
        rewriter = equipped(model._alone, recipe, targets, materials, scorer, trust_plugins)
        rewrites = rewriter.rewrite_tasks(tasks, recipe.search)
        runs = [run, *(recipe.search.ensemble or ())]
        evaluation = with_overlap(scorer.evaluate(rewrites), runs, split)

        used += recipe.parts("tokenizer", "tagger", "model")
        scored = [task.direction for task in tasks]
        manifest = make_manifest(recipe, corpus, scored, used, "evaluate", split)
        # What was trained, so that `compare` can tell models apart and join their seeds.
        table = read_layer(RunFolder(run).recipe).value | table
        manifest |= {"seed": trained["seed"], "trained_on": trained["data"]}
        write_record(folder, manifest | {"added": trained.get("added", {})}, recipe, table)
        write_attention(folder, rewriter, rewrites)
        write_dial(folder, rewriter, scorer, corpus.tasks("dev", directions), recipe.search)
        finished = Result(run).training if model._files.metrics.exists() else {}
        budget = {key: finished.get(key) for key in ("steps", "planned_steps")}
        write_result(folder, evaluation, split, budget=budget)
    return Result(out)


def _with_own_plugins(recipe: Recipe, stored: Recipe) -> Recipe:
    """A dataset or a metric from a file that the command adds wins over the run's own."""
    added = [file.module for file in recipe.files if file not in stored.files]
    origins = {kind: dict(names) for kind, names in recipe.origins.items()}
    for each in (registry.datasets, registry.metrics):
        for name in (name for module in added for name in each.registered_by(module)):
            origins.get(each.kind, {}).pop(name, None)
    return replace(recipe, origins=origins)


def _with_data(recipe: Recipe, other: Recipe) -> Recipe:
    """The recipe with the other's dataset, and with its metrics if it has any."""
    taken = {"dataset", "metrics"} if under(other.layers, "metrics") else {"dataset"}

    def only(layer: Layer, keys: set[str]) -> Layer:
        return replace(layer, value={key: layer.value[key] for key in layer.value if key in keys})

    layers = [only(layer, set(layer.value) - taken) for layer in recipe.layers]
    layers += [only(layer, taken) for layer in other.layers]
    recipe = recipe.unbound(*(key.removesuffix("s") for key in taken))
    return replace(recipe, layers=layers, files=list(dict.fromkeys([*recipe.files, *other.files])))
