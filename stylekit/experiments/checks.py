"""Finding a recipe's mistakes early: most before any data is read, and all before training."""

import logging

from stylekit.contracts.system import Context, System
from stylekit.data.corpus import Corpus, Direction
from stylekit.errors import BadKey, StylekitError, choices
from stylekit.evaluation.reranking import Reranker
from stylekit.evaluation.scoring import Scorer
from stylekit.experiments.baselines import baseline_recipes
from stylekit.experiments.building import build_system
from stylekit.hardware import forked_random_state
from stylekit.neural.checks import check_network
from stylekit.neural.system import NeuralSystem
from stylekit.recipe.layers import read_layer, under
from stylekit.recipe.nesting import NETWORK, is_for_network
from stylekit.recipe.origins import note_rivals
from stylekit.recipe.recipe import Recipe
from stylekit.recipe.settings import SearchSettings
from stylekit.registry import adjusters, tokenizers
from stylekit.runs.folder import RunFolder
from stylekit.runs.upgrades import as_begun

log = logging.getLogger(__name__)


def continued(recipe: Recipe, resumed: RunFolder | None) -> Recipe:
    """The recipe as the run that it resumes knew it, or else the run that it starts from."""
    if resumed and resumed.manifest.exists() and resumed.recipe.exists():
        return as_begun(recipe, resumed.read_manifest(), read_layer(resumed.recipe).value)
    path = None if recipe.has_system else recipe.train.init_from
    if path and (parent := RunFolder(path)).weights.exists():
        recipe = as_begun(recipe, parent.read_manifest(), read_layer(parent.recipe).value)
        # Only what its weights and vocabularies were made with binds this run.
        return recipe.unbound("dataset", "loss", "metric")
    return recipe


def check_recipe(recipe: Recipe) -> None:
    """Checks every key, and builds every plugin."""
    recipe.to_table()
    with forked_random_state(), recipe.blamed():
        recipe.dataset()
        system = build_system(recipe, Context())
        Scorer(recipe.metrics).headline(recipe.train.keep_best)
        Reranker(recipe.rerank)
        for tracker in recipe.trackers.values():
            tracker()
        if isinstance(system, NeuralSystem):
            check_beam(recipe, system.search)
        if not recipe.has_system:
            assert isinstance(system, NeuralSystem)
            check_network(system)
        for part in recipe.parts("system"):
            if issubclass(part.plugin, NeuralSystem):
                try:
                    check_network(part(Context()))
                except BadKey as error:
                    raise recipe.error("system", f"In one of its stages, {error}") from error
    for baseline in baseline_recipes(recipe):
        check_recipe(baseline)


def check_beam(recipe: Recipe, search: SearchSettings) -> None:
    if recipe.rerank and (search.beam == 1 or search.sample):
        message = "It chooses among a beam's rewrites. Set search.beam above 1, with no sampling."
        raise recipe.error("rerank", f"{message} {without_rerankers(recipe)}")


def without_rerankers(recipe: Recipe) -> str:
    keys = " and ".join(f"rerank.{label}" for label in recipe.rerank)
    return f"To do without reranking, set {keys} to false."


def note_recipe(recipe: Recipe) -> None:
    """Says what is valid, and yet may not be what was meant."""
    note_rivals(parts := recipe.parts())
    warn_of_case(recipe)
    # A later parent that names another model empties [model], and the adjuster goes with it.
    own = [name for file in recipe.files for name in adjusters.registered_by(file.module)]
    if own and not recipe.has_system and not any(part.registry is adjusters for part in parts):
        log.warning(
            'This model has no adjuster. To use yours, set model.adjuster = "%s" in the recipe '
            "that extends the others.",
            own[0],
        )
    if not recipe.has_system:
        if unfit := " and ".join(recipe.unfit_losses):
            log.info("Left out, since they are for the model that this one replaces: %s.", unfit)
        return
    for part in (part for part in parts if issubclass(part.plugin, System)):
        if part.plugin.fit is not System.fit and part.plugin.load is System.load:
            log.warning("%s has no `load`, so what it learns ends with the run.", part.label)
    if recipe.rerank and recipe.system.plugin.candidates is System.candidates:
        log.warning("%s offers one rewrite, so rerankers have no choice.", recipe.system.label)
    first = next(index for index, layer in enumerate(recipe.layers) if "system" in layer.value)
    later = recipe.layers[first:]
    keys = [key for key in NETWORK if key != "train" and under(later, key)]
    keys += [f"train.{key}" for layer in under(later, "train") for key in layer.value]
    if unread := [*filter(is_for_network, dict.fromkeys(keys))]:
        log.warning("%s has a [system], which does not read %s.", recipe.name, ", ".join(unread))


def warn_of_case(recipe: Recipe) -> None:
    if any(
        part.registry is tokenizers and part.options.get("lowercase") for part in recipe.parts()
    ):
        for label, metric in recipe.metrics.items():
            if metric.options.get("lowercase") is False:
                log.warning(
                    "The model writes lower case, and metrics.%s counts that as a change. "
                    "Set its `lowercase` to true.",
                    label,
                )


def check_directions(recipe: Recipe) -> None:
    """It reads the data only if the recipe names directions, and need not find it."""
    if recipe.train.directions:
        try:
            corpus = recipe.load_corpus()
        except StylekitError as error:
            log.warning("train.directions is not checked, for lack of the data: %s", error)
        else:
            chosen_directions(recipe, corpus)


def chosen_directions(recipe: Recipe, corpus: Corpus, tested: bool = True) -> list[Direction]:
    """The directions to train and test, headline first. A search's trials are not `tested`."""
    every = {str(direction): direction for direction in corpus.directions}
    names = recipe.train.directions
    for name in names or ():
        if name not in every:
            message = f"The data has no direction {name!r}. {choices(name, every)}"
            raise recipe.error("train.directions", message)
    directions = [every[name] for name in dict.fromkeys(names or every)]
    for split in ("dev", "test") if tested else ("dev",):
        if not corpus.tasks(split, directions):
            raise StylekitError(f"The {split} split has no sentence to rewrite.")
    return directions
