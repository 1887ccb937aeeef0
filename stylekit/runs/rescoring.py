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
from stylekit.evaluation.scoring import ALL, Evaluation, Score, Scored, examples_of
from stylekit.evaluation.significance import resample
from stylekit.recipe.layers import read_layer
from stylekit.recipe.recipe import recipe_from
from stylekit.runs.result import Result
from stylekit.runs.upgrades import stored_origins

ROUNDING = 0.011  # each sentence's score is stored to two places
Statistics = tuple[np.ndarray, Callable[[np.ndarray], Any]]  # a row a sentence, and their total
log = logging.getLogger(__name__)


def check_unedited(result: Result) -> None:
    """For a folder of the first release, which kept no hash of its text."""
    if "texts" in result._metrics:
        return
    metrics = _plain_metrics(result)
    for key, scored in result._evaluation.directions.items():
        for name in scored.scores.keys() & metrics.keys() if key != ALL else ():
            metric, stored = metrics[name], scored.scores[name]
            if metric.needs_references and not scored.task.has_references:
                raise result._edited(key)
            total = metric.total(np.asarray(metric.statistics(scored.task, scored.outputs)))
            if abs(total - stored.score) > 1e-6:
                raise result._edited(key)


def in_one_order(results: Sequence[Result]) -> list[Evaluation]:
    """Each result's scores, with a test set in the order that it has in the first to hold it.

    Resampled test sets are drawn by line number, so only results in one order are paired.
    """
    orders: dict[frozenset[Any], Task] = {}
    evaluations = []
    for result in results:
        evaluation = result._evaluation
        wanted = {
            key: orders.setdefault(frozenset(Counter(_lines(scored.task)).items()), scored.task)
            for key, scored in evaluation.directions.items()
        }
        if any(
            _lines(wanted[key]) != _lines(each.task) for key, each in evaluation.directions.items()
        ):
            try:
                evaluation = _reordered(evaluation, wanted, _plain_metrics(result))
            except StylekitError as error:
                log.warning("%s has a test set in another order. %s", result.folder, error)
        evaluations.append(evaluation)
    return evaluations


def _reordered(
    evaluation: Evaluation, wanted: Mapping[str, Task], metrics: Mapping[str, Metric]
) -> Evaluation:
    single = [each for key, each in evaluation.directions.items() if key != ALL]
    directions = {}
    for key, scored in evaluation.directions.items():
        places: dict[Any, list[int]] = {}
        for index, line in enumerate(_lines(scored.task)):
            places.setdefault(line, []).append(index)
        order = [places[line].pop(0) for line in _lines(wanted[key])]
        task = replace(wanted[key], direction=scored.task.direction)
        groups = examples_of([task]) if key == ALL else None
        systems: list[dict[str, Score]] = []
        for copied, scores in enumerate((scored.scores, scored.copy)):
            systems.append({})
            for name, score in scores.items():
                found = [
                    _statistics(name, each, bool(copied), metrics.get(name))
                    for each in (single if key == ALL else [scored])
                ]
                rows = np.concatenate([rows for rows, _ in found])[order]
                sentences = score.sentences[order] if key != ALL else score.sentences
                resamples = resample(rows, found[0][1], groups)
                systems[-1][name] = replace(score, resamples=resamples, sentences=sentences)
        directions[key] = Scored(task, [scored.outputs[index] for index in order], *systems)
    return replace(evaluation, directions=directions)


def _statistics(name: str, scored: Scored, copied: bool, metric: Metric | None) -> Statistics:
    """From the metric itself, or else from the sentences' scores if they average to the total."""
    if metric:
        outputs = scored.task.sources if copied else scored.outputs
        return np.asarray(metric.statistics(scored.task, outputs)), metric.total
    score = (scored.copy if copied else scored.scores)[name]
    averages: list[Callable[[np.ndarray], Any]] = [np.mean, np.median]
    for average in averages:
        if np.abs(resample(score.sentences, average) - score.resamples).max() < ROUNDING:
            return score.sentences, average
    raise StylekitError(f"Its {name} cannot be worked out again here, so it is shown apart.")


def _plain_metrics(result: Result) -> dict[str, Metric]:
    """Those that need only the text. No plugin file of the folder is run."""
    layer, metrics = read_layer(result._files.recipe), {}
    origins = stored_origins(result._manifest, layer.value)
    for name, table in layer.value.get("metrics", {}).items():
        with suppress(StylekitError):
            alone = recipe_from(name, [replace(layer, value={"metrics": {name: table}})])
            part = replace(alone, origins=origins).metrics[name]
            if part.plugin.prepare is Metric.prepare:
                metrics[name] = part()
    return metrics


def _lines(task: Task) -> list[tuple[str, ...]]:
    """What makes each line of a test set, as in `Task.identity`."""
    target = "" if task.has_references else task.direction.target
    return [
        (target, source.strip(), *sorted(map(str.strip, references)))
        for source, references in zip(task.sources, task.references, strict=True)
    ]
