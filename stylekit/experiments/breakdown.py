"""`compare --by`: scores for each value of one of the test set's columns."""

from collections.abc import Sequence
from dataclasses import replace

from stylekit.errors import StylekitError, choices
from stylekit.evaluation.comparison import ScoredSystem, Table, compare
from stylekit.evaluation.scoring import ALL, Evaluation
from stylekit.experiments.subsets import lines_of, subset
from stylekit.runs.result import StoredResult

MOST_VALUES = 50
BLANK = "(blank)"
Values = dict[tuple[str, ...], Sequence[str]]  # the column's values, for each line of a test set


def broken_down(
    systems: Sequence[ScoredSystem], baseline: ScoredSystem | None, column: str
) -> list[Table]:
    """Return a table for each value. A sentence that has several is in the table of each."""
    results = {folder: StoredResult(folder) for system in systems for folder in system.folders}
    values = _values(list(results.values()), column)
    distinct = sorted({value for own in values.values() for value in own})
    if len(distinct) > MOST_VALUES:
        raise StylekitError(
            f"--by {column}: It has {len(distinct):,} different values. The limit is {MOST_VALUES}."
        )

    def with_value(result: StoredResult, compared: Evaluation, value: str) -> Evaluation:
        wanted = {}
        for direction, scored in compared.directions.items():
            lines = lines_of(scored.task)
            rows = [row for row, line in enumerate(lines) if value in values.get(line, ())]
            if rows and direction != ALL:
                wanted[direction] = scored.task.only(rows)
        return replace(subset(result, wanted)[0], notes=compared.notes)

    tables = []
    for value in distinct:
        parts = {}
        for system in systems:
            runs = zip(system.folders, system.runs, strict=True)
            own = [with_value(results[folder], run, value) for folder, run in runs]
            parts[system] = replace(system, runs=own)
        for table in compare(list(parts.values()), baseline and parts[baseline]):
            tables.append(replace(table, subset=f"{column} = {value}"))
    return tables


def _values(results: Sequence[StoredResult], column: str) -> Values:
    """The column's values, from whichever of the results have stored it."""
    tasks = [scored.task for result in results for scored in result.evaluation.directions.values()]
    values = {
        line: columns[column] or [BLANK]
        for task in tasks
        for line, columns in zip(lines_of(task), task.columns, strict=False)
        if column in columns
    }
    if not values:
        known = {name for task in tasks for columns in task.columns for name in columns}
        raise StylekitError(
            f"--by {column}: No result has stored the column {column!r}. {choices(column, known)} "
            "If the data's table has it, name it in dataset.other_columns for `stylekit evaluate`, "
            "and compare that result too."
        )
    return values
