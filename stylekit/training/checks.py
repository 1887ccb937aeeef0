"""Finding a recipe's mistakes early: most before any data is read, and all before training."""

import logging
from collections.abc import Sequence

from stylekit.contracts.model import Model
from stylekit.data.corpus import Corpus, Direction, Task
from stylekit.errors import StylekitError, choices
from stylekit.evaluation.reranking import Reranker
from stylekit.evaluation.scoring import Scorer
from stylekit.features import Featurizer
from stylekit.hardware import forked_random_state, within_memory
from stylekit.recipe.layers import read_layer
from stylekit.recipe.recipe import Recipe
from stylekit.registry import adjusters
from stylekit.runs.folder import RunFolder
from stylekit.runs.trained import check_beam
from stylekit.runs.upgrades import as_begun
from stylekit.training.rehearsal import STAND_IN, rehearse

log = logging.getLogger(__name__)


def continued(recipe: Recipe, resumed: RunFolder | None) -> Recipe:
    """The recipe as the run that it resumes knew it, or else the run that it starts from."""
    if resumed and resumed.manifest.exists() and resumed.recipe.exists():
        return as_begun(recipe, resumed.read_manifest(), read_layer(resumed.recipe).value)
    if (path := recipe.train.init_from) and (parent := RunFolder(path)).weights.exists():
        recipe = as_begun(recipe, parent.read_manifest(), read_layer(parent.recipe).value)
        # Only what its weights and vocabularies were made with binds this run.
        return recipe.unbound("dataset", "loss", "metric")
    return recipe


def check_recipe(recipe: Recipe) -> None:
    """Checks every key, builds every plugin, and matches the losses' needs to the model."""
    recipe.to_table()
    check_beam(recipe)
    with forked_random_state():
        recipe.dataset()
        Featurizer(recipe.tokenizer, recipe.tagger)
        dev_metric(recipe, Scorer(recipe.metrics))
        Reranker(recipe.rerank)
        with within_memory():
            model = recipe.model(STAND_IN)
        rehearse(model, recipe.model)
        if not learns(model):
            if recipe.train.init_from:
                raise recipe.error("train.init_from", "This model has nothing to train.")
            return
        if recipe.train.max_steps == 0 and not recipe.train.init_from:
            message = "It must be at least 1, unless train.init_from names a trained run."
            raise recipe.error("train.max_steps", message)
        if not recipe.losses:
            raise recipe.error("losses", "The recipe needs a loss, such as [losses.transfer].")
        for name, (part, _) in recipe.losses.items():
            if missing := part(STAND_IN).needs - model.abilities:
                needs = " and ".join(sorted(ability.value for ability in missing))
                raise recipe.error(
                    f"losses.{name}",
                    f"It needs the model to {needs}, and this {recipe.model.name!r} cannot. "
                    f"Remove it with losses.{name} = false.",
                )


def warn_of_idle_adjusters(recipe: Recipe) -> None:
    """A later parent that names another model empties [model], and the adjuster goes with it."""
    own = [name for file in recipe.files for name in adjusters.registered_by(file.module)]
    if own and not any(part.registry is adjusters for part in recipe.parts("model")):
        log.warning(
            'This model has no adjuster. To use yours, set model.adjuster = "%s" in the recipe '
            "that extends the others.",
            own[0],
        )


def learns(model: Model) -> bool:
    return any(parameter.requires_grad for parameter in model.parameters())


def dev_metric(recipe: Recipe, scorer: Scorer, dev: Sequence[Task] = ()) -> str:
    """The metric whose dev score chooses the weights to keep."""
    if not (ranked := scorer.ranking):
        raise recipe.error("metrics", "The recipe needs a metric that ranks, such as bleu.")
    usable = [name for name in ranked if scorer.can_score(name, dev)]
    name = recipe.train.keep_best or (usable or ranked)[0]
    if name not in ranked:
        message = f"{name!r} is not one of the recipe's metrics that rank outputs."
        raise recipe.error("train.keep_best", f"{message} {choices(name, ranked)}")
    return name


def check_directions(recipe: Recipe) -> None:
    """It reads the data only if the recipe names directions, and need not find it."""
    if recipe.train.directions:
        try:
            corpus = recipe.load_corpus()
        except StylekitError as error:
            log.warning("train.directions is not checked, for lack of the data: %s", error)
        else:
            chosen_directions(recipe, corpus)


def chosen_directions(recipe: Recipe, corpus: Corpus) -> list[Direction]:
    """The directions to train and test, headline first."""
    every = {str(direction): direction for direction in corpus.directions}
    names = recipe.train.directions
    for name in names or ():
        if name not in every:
            message = f"The data has no direction {name!r}. {choices(name, every)}"
            raise recipe.error("train.directions", message)
    directions = [every[name] for name in dict.fromkeys(names or every)]
    for split in ("dev", "test"):
        if not corpus.tasks(split, directions):
            raise StylekitError(f"The {split} split has no sentence to rewrite.")
    return directions
