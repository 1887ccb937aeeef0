"""From result folders to the tables that were asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from stylekit.errors import StylekitError, choices
from stylekit.evaluation.comparison import ScoredSystem, Table, compare
from stylekit.experiments.breakdown import broken_down
from stylekit.experiments.grouping import is_ambiguous, read_systems


def compared(
    paths: Sequence[Path],
    baseline: Path | None,
    names: Mapping[str, str],
    metrics: Sequence[str],
    directions: Sequence[str],
    by: str | None,
) -> list[Table]:
    """Return the tables of `stylekit compare`.

    Args:
        paths: Result folders, or folders of them.
        baseline: The result that the others are tested against. None is copying.
        names: New names for rows, by their old names or by their folders.
        metrics: The columns to keep, each as NAME or NAME=HEADING. With none, all are kept.
        directions: The tables to keep, in order. With none, all are kept.
        by: A column of the test set, for a table of each of its values.
    """
    systems, against = read_systems(paths, baseline)
    renamed = _renamed(systems, names)
    systems = list(renamed.values())
    against = against and renamed[against]
    tables = broken_down(systems, against, by) if by else compare(systems, against)
    known = [table.direction for table in tables]
    for direction in directions:
        if direction not in known:
            raise StylekitError(f"There is no direction {direction!r}. {choices(direction, known)}")
    if directions:
        wanted = dict.fromkeys(directions)
        tables = [table for name in wanted for table in tables if table.direction == name]
    return _with_columns(tables, metrics) if metrics else tables


def _renamed(
    systems: Sequence[ScoredSystem], names: Mapping[str, str]
) -> dict[ScoredSystem, ScoredSystem]:
    renamed = {system: system for system in systems}
    for old, new in names.items():
        place = Path(old).resolve()
        found = [system for system in systems if system.name == old]
        found = found or [s for s in systems if place in s.folders]
        found = found or [s for s in systems if any(place in path.parents for path in s.folders)]
        if len({system.name for system in found}) != 1:
            valid = choices(old, [system.name for system in systems])
            raise StylekitError(f"{old!r} must be one row's name or folder, to be renamed. {valid}")
        renamed |= {system: replace(system, name=new) for system in found}
    for system in renamed.values():
        if is_ambiguous(system, list(renamed.values())):
            raise StylekitError(f"Two rows would be called {system.name!r}.")
    return renamed


def _with_columns(tables: Sequence[Table], metrics: Sequence[str]) -> list[Table]:
    asked = (text.partition("=") for text in metrics)
    headings = {name: heading or name for name, _, heading in asked}
    known = {column.metric for table in tables for column in table.columns}
    for name in headings.keys() - known:
        raise StylekitError(f"No result has the metric {name!r}. {choices(name, known)}")
    return [table.with_metrics(headings) for table in tables]
