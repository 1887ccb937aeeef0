"""Scores for each value of one of the test set's columns."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from stylekit.contracts.metric import Metric
from stylekit.data.corpus import Task
from stylekit.errors import StylekitError, choices
from stylekit.evaluation.comparison import ScoredSystem, Table, compare
from stylekit.evaluation.scoring import ALL, Evaluation
from stylekit.experiments.building import stored_recipe
from stylekit.experiments.rescoring import lines_of, plain_metrics, selected
from stylekit.recipe.options import options_of
from stylekit.runs.result import StoredResult

MOST_VALUES = 50
BLANK = "(blank)"
Values = dict[tuple[str, ...], Sequence[str]]  # of the column, for each line of a test set


def broken_down(
    systems: Sequence[ScoredSystem],
    baseline: ScoredSystem | None,
    results: Sequence[StoredResult],
    column: str,
) -> list[Table]:
    """A table for each value. A sentence that has several values is in the table of each."""
    values = _values(results, column)
    if len(distinct := sorted({value for each in values.values() for value in each})) > MOST_VALUES:
        raise StylekitError(
            f"--by {column}: It has {len(distinct):,} different values. The limit is {MOST_VALUES}."
        )
    metrics: dict[tuple[str, str], Metric] = {}
    for result in results:  # by signature, since two results may use one label for two metrics
        plain = plain_metrics(result)
        for signatures in result.totals("test", "signature").values():
            metrics |= {(name, signatures[name]): plain[name] for name in plain.keys() & signatures}

    def part(run: Evaluation, value: str) -> Evaluation:
        wanted, own = {}, dict[str, Metric]()
        for key, scored in run.directions.items():
            lines = lines_of(scored.task)
            rows = [row for row, line in enumerate(lines) if value in values.get(line, ())]
            if rows and key != ALL:
                wanted[key] = scored.task.only(rows)
                signed = ((name, score.signature) for name, score in scored.scores.items())
                own |= {each[0]: metrics[each] for each in signed if each in metrics}
        whole = replace(run, directions={key: run.directions[key] for key in wanted})
        return selected(whole, wanted, own)[0]

    tables = []
    for value in distinct:
        parts = {s: ScoredSystem(s.name, [part(run, value) for run in s.runs]) for s in systems}
        found = compare(list(parts.values()), baseline and parts[baseline])
        tables += [replace(table, subset=f"{column} = {value}") for table in found]
    return tables


def _values(results: Sequence[StoredResult], column: str) -> Values:
    """From any result that kept the column, or else from the table that one was made of."""
    kept = [each.task for result in results for each in result.evaluation.directions.values()]
    problems: list[str] = []
    for tasks in (kept, _read_again(results, column, problems)):
        values = {
            line: columns[column] or [BLANK]
            for task in tasks
            for line, columns in zip(lines_of(task), task.columns, strict=False)
            if column in columns
        }
        if values:
            return values
    known = {name for task in kept for columns in task.columns for name in columns}
    reason = (
        problems[0] if problems else f"The test set has no such column. {choices(column, known)}"
    )
    raise StylekitError(f"--by {column}: {reason}")


def _read_again(
    results: Sequence[StoredResult], column: str, problems: list[str]
) -> Iterator[Task]:
    tried = []
    for result in results:
        with suppress(StylekitError):  # a result of `score` may have no dataset
            recipe = stored_recipe(result.files, trust_plugins=False)
            table = recipe.to_table("dataset")
            if "other_columns" in options_of(recipe.dataset.plugin) and table not in tried:
                tried.append(table)
                try:
                    corpus = recipe.overridden({"dataset.other_columns": [column]}).load_corpus()
                except StylekitError as error:
                    problems.append(str(error))
                else:
                    yield from corpus.tasks(result.manifest["split"], corpus.directions)
