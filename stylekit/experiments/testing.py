"""Rewriting a test set and scoring it, for `run` and for `evaluate`."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from stylekit.contracts.system import NoRewrite
from stylekit.data.corpus import Task
from stylekit.evaluation.fit import misfit
from stylekit.evaluation.scoring import Evaluation, Scorer
from stylekit.experiments.rewriting import RerankedSystem
from stylekit.neural.attention import write_attention
from stylekit.neural.dial import write_dial
from stylekit.neural.system import NeuralSystem
from stylekit.runs.folder import RunFolder
from stylekit.runs.seen import with_overlap

log = logging.getLogger(__name__)


def rewrite_and_score(
    reranked: RerankedSystem,
    tasks: Sequence[Task],
    dev: Sequence[Task],
    scorer: Scorer,
    out: RunFolder,
    run: Path,
    headline: str | None = None,
    split: str = "test",
    before_writing: Callable[[], None] | None = None,
) -> Evaluation:
    """`run` is the folder that knows what the system was trained on."""
    rewrites, system, runs = reranked.rewrite_tasks(tasks), reranked.system, [run]
    evaluation = replace(scorer.evaluate(rewrites, headline), split=split)
    if before_writing:
        before_writing()
    if isinstance(system, NeuralSystem):  # the report shows more of a network
        write_attention(out, system.rewriter, rewrites)
        write_dial(out, system, scorer, dev)
        runs += system.search.ensemble or ()
    elif cause := next(filter(None, (misfit(*each, others=()) for each in rewrites)), ""):
        log.warning("The outputs may not fit the test set. %s", cause)
        evaluation = evaluation.with_note("fit", cause)
    if note := failures([line for _, outputs in rewrites for line in outputs]):
        log.warning("%s", note)
    return with_overlap(evaluation, runs, split).with_note("failures", note)


def failures(outputs: Sequence[str]) -> str:
    """A sentence that counts those that are no rewrite, if there are any."""
    reasons = Counter(output.reason for output in outputs if isinstance(output, NoRewrite))
    if not reasons:
        return ""
    counts = ", ".join(f"{count:,} {reason}" for reason, count in reasons.most_common())
    return (
        f"The system gave no rewrite for {reasons.total():,} of the {len(outputs):,} sentences "
        f"({counts}). The source stands in for each."
    )
