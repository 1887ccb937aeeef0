"""Scoring a stored result's text again, where no judge has to be loaded or trained for that."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from stylekit.contracts.metric import Metric
from stylekit.data.corpus import Task
from stylekit.errors import StylekitError
from stylekit.evaluation.scoring import ALL, Evaluation, Score, Scored, examples_of, pooled
from stylekit.evaluation.significance import resample
from stylekit.recipe.layers import read_layer
from stylekit.recipe.recipe import recipe_from
from stylekit.runs.result import StoredResult
from stylekit.runs.upgrades import stored_origins

ROUNDING = 0.011  # each sentence's score is stored to two places
FEWEST_JUDGED = 20  # of a selection's sentences, by a metric that read only a sample
Statistics = tuple[np.ndarray, Callable[[np.ndarray], Any]]  # a row a sentence, and their total
log = logging.getLogger(__name__)


def check_unedited(result: StoredResult) -> None:
    """For a folder of the first release, which kept no hash of its text."""
    if "texts" in result.metrics:
        return
    metrics = plain_metrics(result)
    for key, scored in result.evaluation.directions.items():
        for name in scored.scores.keys() & metrics.keys() if key != ALL else ():
            metric, stored = metrics[name], scored.scores[name]
            if metric.needs_references and not scored.task.has_references:
                raise result.edited(key)
            total = metric.total(np.asarray(metric.statistics(scored.task, scored.outputs)))
            if abs(total - stored.score) > 1e-6:
                raise result.edited(key)


def on_the_same_sentences(results: Sequence[StoredResult]) -> list[Evaluation]:
    """Each result's scores, on the smallest `test_sample` of its test set that any of them has, and
    in the order of the first to hold that set.

    Resampled test sets are drawn by line number, so only results in one order are paired.
    """
    samples = [
        scored.task
        for result in results
        for key, scored in result.evaluation.directions.items()
        if key != ALL and result.manifest.get("sample")
    ]
    samples.sort(key=lambda task: len(task.sources))
    orders: dict[frozenset[Any], Task] = {}
    evaluations = []
    for result in results:
        evaluation = _sampled(result, samples)
        wanted = {
            key: orders.setdefault(frozenset(Counter(lines_of(scored.task)).items()), scored.task)
            for key, scored in evaluation.directions.items()
        }
        if any(
            lines_of(wanted[key]) != lines_of(each.task)
            for key, each in evaluation.directions.items()
        ):
            chosen, lost = selected(evaluation, wanted, plain_metrics(result))
            if not lost:
                evaluation = chosen
            else:
                log.warning(
                    "%s has a test set in another order. Its %s cannot be worked out again here, "
                    "so it is shown apart.",
                    result.folder,
                    lost[0],
                )
        evaluations.append(evaluation)
    return evaluations


def _sampled(result: StoredResult, samples: Sequence[Task]) -> Evaluation:
    evaluation, wanted = result.evaluation, {}
    tasks = {key: each.task for key, each in evaluation.directions.items() if key != ALL}
    for key, task in tasks.items():
        lines = Counter(lines_of(task))
        wanted[key] = next((each for each in samples if Counter(lines_of(each)) < lines), task)
    if wanted == tasks:
        return evaluation
    whole, part = (len(pooled(list(each.values())).sources) for each in (tasks, wanted))
    if ALL in evaluation.directions:
        wanted[ALL] = pooled(list(wanted.values()))
    chosen, lost = selected(evaluation, wanted, plain_metrics(result))
    note = f"It is scored here on {part:,} of its {whole:,} sentences, as another system was."
    if lost:
        note += f" For its {', '.join(lost)} on those, use `evaluate --set test_sample=N`."
    return chosen.with_note("test_sample", note)


def selected(
    evaluation: Evaluation, wanted: Mapping[str, Task], metrics: Mapping[str, Metric]
) -> tuple[Evaluation, list[str]]:
    """The scores of the wanted sentences in the wanted order, and the metrics that had to go."""
    single = [each for key, each in evaluation.directions.items() if key != ALL]
    directions, lost = {}, set()
    for key, scored in evaluation.directions.items():
        places: dict[Any, list[int]] = {}
        for index, line in enumerate(lines_of(scored.task)):
            places.setdefault(line, []).append(index)
        order = [places[line].pop(0) for line in lines_of(wanted[key])]
        task = replace(wanted[key], direction=scored.task.direction)
        groups = examples_of([task]) if key == ALL else None
        systems: list[dict[str, Score]] = [{}, {}]
        for name in scored.scores:
            for copied, score in enumerate((scored.scores[name], scored.copy[name])):
                found = [
                    _statistics(name, each, bool(copied), metrics.get(name))
                    for each in (single if key == ALL else [scored])
                ]
                if len(known := [each for each in found if each]) < len(found):
                    lost.add(name)
                    systems[0].pop(name, None)
                    break
                rows, total = np.concatenate([rows for rows, _ in known])[order], known[0][1]
                judged = int((~np.isnan(rows)).reshape(len(rows), -1).any(1).sum())
                if judged < min(len(rows), FEWEST_JUDGED):
                    lost.add(name)
                    systems[0].pop(name, None)
                    break
                systems[copied][name] = Score(
                    score.score if len(order) == len(scored.outputs) else float(total(rows)),
                    score.signature,
                    resample(rows, total, groups),
                    score.sentences[order] if key != ALL else score.sentences,
                )
        directions[key] = Scored(task, [scored.outputs[index] for index in order], *systems)
    return replace(evaluation, directions=directions), sorted(lost)


def _statistics(
    name: str, scored: Scored, copied: bool, metric: Metric | None
) -> Statistics | None:
    """From the metric itself, or else from the sentences' scores if they average to the total."""
    if metric:
        outputs = scored.task.sources if copied else scored.outputs
        return np.asarray(metric.statistics(scored.task, outputs)), metric.total
    score = (scored.copy if copied else scored.scores)[name]
    averages: list[Callable[[np.ndarray], Any]] = [np.nanmean, np.nanmedian]
    for average in averages:
        if np.abs(resample(score.sentences, average) - score.resamples).max() < ROUNDING:
            return score.sentences, average
    return None


def plain_metrics(result: StoredResult) -> dict[str, Metric]:
    """Those that need only the text. No plugin file of the folder is run."""
    layer, metrics = read_layer(result.files.recipe), {}
    origins = stored_origins(result.manifest, layer.value)
    for name, table in layer.value.get("metrics", {}).items():
        with suppress(StylekitError):
            alone = recipe_from(name, [replace(layer, value={"metrics": {name: table}})])
            part = replace(alone, origins=origins).metrics[name]
            if part.plugin.prepare is Metric.prepare:
                metrics[name] = part()
    return metrics


def lines_of(task: Task) -> list[tuple[str, ...]]:
    """What makes each line of a test set, as in `Task.identity`."""
    target = "" if task.has_references else task.direction.target
    return [
        (target, source.strip(), *sorted(map(str.strip, references)))
        for source, references in zip(task.sources, task.references, strict=True)
    ]
