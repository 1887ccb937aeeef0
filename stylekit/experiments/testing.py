"""Rewriting a test set and scoring it, for `run` and for `evaluate`."""

import logging
from collections.abc import Sequence
from pathlib import Path

from stylekit.contracts.system import System
from stylekit.data.corpus import Task
from stylekit.evaluation.fit import misfit
from stylekit.evaluation.scoring import Evaluation, Scorer, failures
from stylekit.experiments.rewriting import RerankedSystem
from stylekit.neural.attention import write_attention
from stylekit.neural.dial import write_dial
from stylekit.neural.system import NeuralSystem
from stylekit.runs.folder import RunFolder

log = logging.getLogger(__name__)


def rewrite_and_score(
    reranked: RerankedSystem,
    tasks: Sequence[Task],
    dev: Sequence[Task],
    scorer: Scorer,
    out: RunFolder,
    headline: str | None = None,
) -> Evaluation:
    rewrites, system = reranked.rewrite_tasks(tasks), reranked.system
    evaluation = scorer.evaluate(rewrites, headline)
    warn_of_failures([line for _, outputs in rewrites for line in outputs])
    if isinstance(system, NeuralSystem):  # the report shows more of a network
        write_attention(out, system.rewriter, rewrites)
        write_dial(out, system, scorer, dev)
    elif cause := next(filter(None, (misfit(*each, others=()) for each in rewrites)), ""):
        log.warning("The outputs may not fit the test set. %s", cause)
        evaluation = evaluation.with_note("fit", cause)
    return evaluation


def warn_of_failures(outputs: Sequence[str]) -> None:
    if note := failures(outputs):
        log.warning("The system %s", note)


def partners_of(system: System) -> list[Path]:
    """The runs that it is an ensemble with."""
    return (system.search.ensemble or []) if isinstance(system, NeuralSystem) else []
