"""The start of a run, on its real data, for `stylekit check`. It fills the caches."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace

from stylekit.data.corpus import Corpus
from stylekit.experiments.experiment import experiment_for
from stylekit.experiments.testing import warn_of_failures
from stylekit.hardware import repeatable, seed_everything
from stylekit.recipe.recipe import Recipe
from stylekit.runs.folder import RunFolder

EXAMPLES = 2000  # for a [system], whose `fit` may not know of dry runs


def dry_run(recipe: Recipe) -> tuple[dict[str, float], Sequence[tuple[str, str]]]:
    """A network's first losses, or else a system's rewrite of a dev sentence."""
    with tempfile.TemporaryDirectory() as unused, repeatable(recipe.train.threads), recipe.blamed():
        seed_everything(recipe.seed)
        corpus = recipe.load_corpus()
        experiment = experiment_for(recipe)(recipe, corpus, RunFolder(unused))
        experiment.fitting.dry_run = True
        if not recipe.has_system:
            experiment.fit()
            return experiment.training["losses"], []
        experiment.fitting.fit(thinned(corpus))
        ((task, outputs),) = experiment.reranked.rewrite_tasks([experiment.dev[0].thinned(1)])
        warn_of_failures(outputs)
        return {}, list(zip(task.sources, outputs, strict=True))


def thinned(corpus: Corpus) -> Corpus:
    step = len(corpus.train) // EXAMPLES | 1  # odd, in case two styles take turns
    return replace(corpus, train=corpus.train[::step])
