"""From result folders to the tables that were asked for."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from stylekit.errors import StylekitError, choices
from stylekit.evaluation.comparison import COPY, ScoredSystem, Table, compare
from stylekit.experiments.breakdown import broken_down
from stylekit.experiments.grouping import find_results, read_systems


def compared(
    paths: Sequence[Path],
    baseline: Path | None,
    names: Mapping[str, str],
    metrics: Sequence[str],
    direction: str | None,
    by: str | None,
) -> list[Table]:
    """`names` gives new names to rows, by their old ones or by their folders."""
    systems, against = read_systems(paths, baseline)
    renamed = _renamed(systems, names)
    systems, against = list(renamed.values()), against and renamed[against]
    if by:
        results = [result for path in paths for result in find_results(path)]
        tables = broken_down(systems, against, results, by)
    else:
        tables = compare(systems, against)
    if direction:
        known = [table.direction for table in tables]
        if direction not in known:
            raise StylekitError(f"There is no direction {direction!r}. {choices(direction, known)}")
        tables = [table for table in tables if table.direction == direction]
    return _with_columns(tables, metrics) if metrics else tables


def _renamed(
    systems: Sequence[ScoredSystem], names: Mapping[str, str]
) -> dict[ScoredSystem, ScoredSystem]:
    renamed = {system: system for system in systems}
    for old, new in names.items():
        place = Path(old).resolve()
        found = [system for system in systems if system.name == old]
        found = found or [s for s in systems if place in s.folders]
        found = found or [s for s in systems if any(place in each.parents for each in s.folders)]
        if len(found) != 1:
            valid = choices(old, [system.name for system in systems])
            raise StylekitError(f"{old!r} must be one row's name or folder, to be renamed. {valid}")
        renamed[found[0]] = replace(found[0], name=new)
    ((name, count),) = Counter([COPY, *(each.name for each in renamed.values())]).most_common(1)
    if count > 1:
        raise StylekitError(f"Two rows would be called {name!r}.")
    return renamed


def _with_columns(tables: Sequence[Table], metrics: Sequence[str]) -> list[Table]:
    """Each of `metrics` is a name, or NAME=HEADING."""
    headings = {name: heading for name, _, heading in (each.partition("=") for each in metrics)}
    known = {column.metric for table in tables for column in table.columns}
    for name in headings.keys() - known:
        raise StylekitError(f"No result has the metric {name!r}. {choices(name, known)}")
    chosen = []
    for table in tables:
        columns = [
            replace(column, label=column.label.replace(name, heading or name, 1))
            for name, heading in headings.items()
            for column in table.columns
            if column.metric == name
        ]
        unwanted = tuple(f"{name}: " for name in known - headings.keys())
        notes = [note for note in table.notes if not note.startswith(unwanted)]
        verdicts = list(table.verdicts)
        for name in known:  # a verdict speaks of a column, by its heading
            if name in headings:
                verdicts = [
                    v.replace(f" on {name} (", f" on {headings[name] or name} (") for v in verdicts
                ]
            else:
                verdicts = [each for each in verdicts if f" on {name} (" not in each]
        chosen.append(replace(table, columns=columns, notes=notes, verdicts=verdicts))
    return chosen
