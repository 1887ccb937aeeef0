"""Scores on some of a test set's sentences, by indexing each sentence's stored statistics."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from stylekit.data.corpus import Task
from stylekit.evaluation.scoring import ALL, Evaluation, Score, Scored, examples_of, pooled
from stylekit.evaluation.significance import resample
from stylekit.runs.result import StoredResult

FEWEST_JUDGED = 20  # of a subset's sentences, by a metric that read only a sample
log = logging.getLogger(__name__)


def on_the_same_sentences(results: Sequence[StoredResult]) -> list[Evaluation]:
    """Return each result's scores on sentences that it shares with the others.

    A test set is cut to the smallest `test_sample` of it that any result has, and put in the order
    of the first to hold it. Resampled sets are drawn by line number, so only then are tests paired.
    """
    samples = [
        task for result in results if result.manifest["sample"] for task in _tasks(result).values()
    ]
    samples.sort(key=lambda task: len(task.sources))
    first_orders: dict[frozenset[Any], Task] = {}
    evaluations = []
    for result in results:
        evaluation = _sampled(result, samples)
        tasks = {name: scored.task for name, scored in evaluation.directions.items()}
        wanted = {
            name: first_orders.setdefault(frozenset(Counter(lines_of(task)).items()), task)
            for name, task in tasks.items()
        }
        if any(lines_of(wanted[name]) != lines_of(task) for name, task in tasks.items()):
            reordered, lost = subset(result, wanted)
            if set(lost) & _metrics_of(evaluation):
                log.warning(
                    "%s has a test set in another order. Its %s cannot be worked out again here, "
                    "so it is shown apart.",
                    result.folder,
                    lost[0],
                )
            else:
                evaluation = replace(reordered, notes=evaluation.notes)
        evaluations.append(evaluation)
    return evaluations


def subset(result: StoredResult, wanted: Mapping[str, Task]) -> tuple[Evaluation, list[str]]:
    """Score a result on the sentences of `wanted`, which has a task for some of its directions.

    Returns:
        The scores, and the labels of any metrics that cannot be worked out on those sentences.
    """
    directions = {}
    lost = set()
    for direction, task in wanted.items():
        scored = result.evaluation.directions[direction]
        task = replace(task, direction=scored.task.direction)
        rows = _rows_of(task, scored.task)
        scores, copy_scores = {}, {}
        for name in scored.scores:
            own = _score(result, direction, task, rows, name, copied=False)
            copying = _score(result, direction, task, rows, name, copied=True)
            if own and copying:
                scores[name] = own
                copy_scores[name] = copying
            else:
                lost.add(name)
        outputs = [scored.outputs[row] for row in rows]
        directions[direction] = Scored(task, outputs, scores, copy_scores, [n + 1 for n in rows])
    return replace(result.evaluation, directions=directions), sorted(lost)


def lines_of(task: Task) -> list[tuple[str, ...]]:
    """Return what makes each line of a test set the line that it is, as in `Task.identity`."""
    target = "" if task.has_references else task.direction.target
    return [
        (target, source.strip(), *sorted(map(str.strip, references)))
        for source, references in zip(task.sources, task.references, strict=True)
    ]


def _score(
    result: StoredResult, direction: str, task: Task, rows: list[int], name: str, copied: bool
) -> Score | None:
    """One metric's score on some rows of a direction, or None if it cannot be had."""
    parts = list(_tasks(result)) if direction == ALL else [direction]
    stored = [result.sentence_statistics(part, name, copied) for part in parts]
    known = [pair for pair in stored if pair]
    if len(known) < len(stored):
        return None
    statistics = np.concatenate([own for own, _ in known])[rows]
    total = known[0][1]
    judged = (~np.isnan(statistics)).reshape(len(rows), -1).any(1).sum()
    if judged < min(len(rows), FEWEST_JUDGED):
        return None
    scored = result.evaluation.directions[direction]
    whole = (scored.copy if copied else scored.scores)[name]
    return Score(
        whole.score if len(rows) == len(scored.outputs) else float(total(statistics)),
        whole.signature,
        resample(statistics, total, examples_of([task]) if direction == ALL else None),
        whole.sentences if direction == ALL else whole.sentences[rows],
    )


def _sampled(result: StoredResult, samples: Sequence[Task]) -> Evaluation:
    """The result on the first of the `samples` that is a part of each of its test sets."""
    tasks = _tasks(result)
    wanted = {}
    for name, task in tasks.items():
        lines = Counter(lines_of(task))
        wanted[name] = next((s for s in samples if Counter(lines_of(s)) < lines), task)
    if wanted == tasks:
        return result.evaluation
    whole = pooled(list(tasks.values()))
    part = pooled(list(wanted.values()))
    if ALL in result.evaluation.directions:
        wanted[ALL] = part
    evaluation, lost = subset(result, wanted)
    counts = f"{len(part.sources):,} of its {len(whole.sources):,}"
    note = f"It is scored here on {counts} sentences, as another system was."
    if lost:
        note += f" For its {', '.join(lost)} on those, use `evaluate --set test_sample=N`."
    return evaluation.with_note("test_sample", note)


def _rows_of(part: Task, whole: Task) -> list[int]:
    """The row in `whole` of each sentence of `part`. A repeated sentence takes each of its rows."""
    rows: dict[tuple[str, ...], list[int]] = {}
    for row, line in enumerate(lines_of(whole)):
        rows.setdefault(line, []).append(row)
    return [rows[line].pop(0) for line in lines_of(part)]


def _tasks(result: StoredResult) -> dict[str, Task]:
    directions = result.evaluation.directions
    return {name: scored.task for name, scored in directions.items() if name != ALL}


def _metrics_of(evaluation: Evaluation) -> set[str]:
    return {name for scored in evaluation.directions.values() for name in scored.scores}
