"""The start of a run, on its real data, for `stylekit check`. It fills the caches."""

import logging
import tempfile
from dataclasses import replace
from typing import NamedTuple

from stylekit.contracts.system import System
from stylekit.data.corpus import Corpus
from stylekit.errors import StylekitError
from stylekit.experiments.checks import chosen_directions
from stylekit.experiments.experiment import Experiment
from stylekit.experiments.rewriting import warn_of_failures
from stylekit.hardware import repeatable, seed_everything
from stylekit.recipe.config import Config
from stylekit.runs.folder import RunFolder

EXAMPLES = 2000  # for a system whose `fit` may not know of dry runs
log = logging.getLogger(__name__)


class DryRun(NamedTuple):
    """What a dry run has to show."""

    losses: dict[str, float]  # of the first training step, if the system gives them
    source: str  # a dev sentence
    rewrite: str  # what the system then makes of it


def dry_run(config: Config) -> DryRun:
    """Fit the system as briefly as it allows, in a temporary folder, and rewrite one sentence."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        repeatable(config.train.threads),
        config.naming_files(),
    ):
        seed_everything(config.seed)
        corpus = config.load_corpus()
        experiment = Experiment(config, corpus, RunFolder(scratch))
        experiment.training.dry_run = True
        few = corpus_for_dry_run(experiment.training_corpus, experiment.system)
        experiment.training.fit_system(few)
        ((task, outputs),) = experiment.rewriter.rewrite_tasks([experiment.dev[0].thinned(1)])
        warn_of_failures(outputs)
        return DryRun(experiment.training.summary.get("losses", {}), task.sources[0], outputs[0])


def corpus_for_dry_run(corpus: Corpus, system: System) -> Corpus:
    """Return the corpus with few training examples, unless the system cuts its own work short."""
    if system.heeds_dry_run:
        return corpus
    step = len(corpus.train) // EXAMPLES | 1  # odd, in case two styles take turns
    return replace(corpus, train=corpus.train[::step])


def check_directions(config: Config) -> None:
    """Check `train.directions` without a dry run. If the data is not here, that is a warning."""
    if not config.train.directions:
        return
    try:
        corpus = config.load_corpus()
    except StylekitError as error:
        log.warning("train.directions is not checked, for lack of the data: %s", error)
    else:
        chosen_directions(config, corpus)
