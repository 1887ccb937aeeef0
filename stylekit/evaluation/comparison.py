"""Tables of systems. Only scores with one test set and one signature share a column."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

from stylekit.data.corpus import Task
from stylekit.evaluation.scoring import ALL, Evaluation, Score, Scored, failures
from stylekit.evaluation.significance import LEVEL, holm, interval, over_seeds, p_value

COPY = "copy"
# These speak of one system, and the others of a metric.
OWN_NOTES = ("overlap", "heeding", "budget", "fit", "test_sample")


@dataclass(frozen=True, eq=False)
class ScoredSystem:
    name: str
    runs: Sequence[Evaluation]  # one for each seed
    folders: Sequence[Path] = ()


@dataclass(frozen=True)
class Column:
    label: str = field(compare=False)  # the metric's name, numbered if it has several signatures
    metric: str
    signature: str
    higher_is_better: bool | None = field(compare=False)
    about: str = field(compare=False)  # what it measures

    def gain(self, difference: float) -> float:
        """Above 0 if the difference is for the better, and 0 if neither way is."""
        return {True: difference, False: -difference, None: 0.0}[self.higher_is_better]


@dataclass(frozen=True)
class Cell:
    mean: float
    spread: float | None  # the standard deviation over seeds
    interval: tuple[float, float]
    difference: float | None  # from the baseline
    p: float | None  # of that difference
    best: bool = False  # among two or more systems. Copying is not one.
    p_best: float | None = None  # against the best, corrected for the number of such tests

    @property
    def significant(self) -> bool:
        return self.p is not None and self.p < LEVEL


@dataclass(frozen=True)
class Row:
    name: str
    runs: Sequence[Scored]
    cells: dict[Column, Cell] = field(default_factory=dict)

    def scores(self, column: Column) -> list[Score]:
        """Each seed's score, or none if any seed lacks it."""
        found = [run.scores.get(column.metric) for run in self.runs]
        same = [score for score in found if score and score.signature == column.signature]
        return same if len(same) == len(found) else []


@dataclass(frozen=True)
class Table:
    direction: str
    split: str
    task: Task
    columns: Sequence[Column]
    rows: Sequence[Row]  # the copy row last
    baseline: str
    notes: Sequence[str]
    verdicts: Sequence[str]  # what the reader must not miss
    headline: str = ""  # how the first system stands to copying, if it is better
    subset: str = ""  # which of the test set's sentences it is of, if not all

    @property
    def title(self) -> str:
        named = "All directions" if self.direction == ALL else " → ".join(self.task.direction)
        named = f"{named}, {self.subset}" if self.subset else named
        return f"{named}: {len(self.task.sources):,} {self.split} sentences"


class Verdict(NamedTuple):
    better: bool  # than copying
    text: str


def compare(systems: Sequence[ScoredSystem], baseline: ScoredSystem | None = None) -> list[Table]:
    """A table for each test set. The baseline is copying, unless one is given."""
    sets: dict[str, list[tuple[ScoredSystem, str]]] = {}
    for system in systems:
        for direction, scored in system.runs[0].directions.items():
            sets.setdefault(scored.task.identity(), []).append((system, direction))
    tables = [_table(members, baseline, len(systems)) for members in sets.values()]
    return sorted(tables, key=lambda table: table.direction == ALL)


def _table(
    members: list[tuple[ScoredSystem, str]], baseline: ScoredSystem | None, systems: int
) -> Table:
    rows = [
        Row(system.name, [run.directions[direction] for run in system.runs])
        for system, direction in members
    ]
    scored = [run for row in rows for run in row.runs]
    columns = _columns(scored, [system.runs[0] for system, _ in members])
    # Each column's copy score comes from a run that was scored with that column's signature.
    copies = {
        column: Row(COPY, [Scored(run.task, run.task.sources, run.copy, run.copy)])
        for column in columns
        for run in scored
        if column.metric in run.copy and run.scores[column.metric].signature == column.signature
    }
    chosen = next((r for r, (s, _) in zip(rows, members, strict=True) if s is baseline), None)
    copy = Row(COPY, copies[columns[0]].runs if columns else [])
    for column in columns:
        against = chosen or copies[column]
        for row in rows:
            if row.scores(column):
                row.cells[column] = _cell(row, column, against)
        copy.cells[column] = _cell(copies[column], column, against)
        _mark_best([row for row in rows if column in row.cells], column)

    judged = [_verdict(row, s.runs[0], copies) for row, (s, _) in zip(rows, members, strict=True)]
    verdicts = [verdict for better, verdict in judged if verdict and not better]
    for row in rows:
        if note := failures([output for run in row.runs for output in run.outputs]):
            seeds = f", over its {len(row.runs)} seeds," if row.runs[1:] else ""
            verdicts.append(f"{row.name}{seeds} {note}")
    if len(members) < systems:
        verdicts.append("The systems that are missing here were scored on other test sets.")
    if len({column.metric for column in columns}) < len(columns):
        verdicts.append("Numbered columns have different signatures, and are not comparable.")
    notes = dict.fromkeys(
        f"{metric} of {system.name}: {note}" if metric in OWN_NOTES else f"{metric}: {note}"
        for system, _ in members
        for run in system.runs
        for metric, note in run.notes.items()
    )
    # Outputs from elsewhere may not name their styles, so a run's names are preferred.
    first = min(range(len(rows)), key=lambda i: rows[i].runs[0].task.direction.source == "source")
    task, against_name = rows[first].runs[0].task, (chosen or copy).name
    system, direction = members[first]
    split = system.runs[0].split
    return Table(
        direction,
        split,
        task,
        columns,
        [*rows, copy],
        against_name,
        [*notes],
        verdicts,
        judged[0].text if judged[0].better else "",
    )


def _columns(scored: Sequence[Scored], evaluations: Sequence[Evaluation]) -> list[Column]:
    higher = {name: way for each in evaluations for name, way in each.higher_is_better.items()}
    about = {name: text for each in evaluations for name, text in each.about.items()}
    signatures: dict[str, dict[str, None]] = {}
    for run in scored:
        for metric, score in run.scores.items():
            signatures.setdefault(metric, {})[score.signature] = None
    return [
        Column(
            f"{metric} ({number})" if len(each) > 1 else metric,
            metric,
            signature,
            higher.get(metric),
            about.get(metric, ""),
        )
        for metric, each in signatures.items()
        for number, signature in enumerate(each, 1)
    ]


def _cell(row: Row, column: Column, baseline: Row) -> Cell:
    scores = row.scores(column)
    values = [score.score for score in scores]
    totals = over_seeds([score.resamples for score in scores])
    difference = p = None
    if row is not baseline and (others := baseline.scores(column)):
        difference = fmean(values) - fmean(score.score for score in others)
        resampled = totals - over_seeds([score.resamples for score in others], stream=1)
        outputs = zip(*(run.outputs for run in (*row.runs, *baseline.runs)), strict=True)
        p = p_value(difference, resampled, sum(len(set(each)) > 1 for each in outputs))
    return Cell(
        fmean(values), stdev(values) if values[1:] else None, interval(totals), difference, p
    )


def _mark_best(rows: Sequence[Row], column: Column) -> None:
    if column.higher_is_better is None or len(rows) < 2:
        return
    leader = max(rows, key=lambda row: column.gain(row.cells[column].mean))
    others = [row for row in rows if abs(row.cells[column].mean - leader.cells[column].mean) > 1e-9]
    corrected = holm([_cell(row, column, leader).p or 1.0 for row in others])
    tests = {id(row): p for row, p in zip(others, corrected, strict=True)}
    for row in rows:
        row.cells[column] = replace(
            row.cells[column], best=id(row) not in tests, p_best=tests.get(id(row))
        )


def _verdict(row: Row, evaluation: Evaluation, copies: dict[Column, Row]) -> Verdict:
    """Whether a system beats copying, on the first metric where that is possible, and in words."""
    for metric, higher_is_better in evaluation.higher_is_better.items():
        for column in row.cells:
            if column.metric == metric and higher_is_better is not None:
                cell, copying = _cell(row, column, copies[column]), copies[column].scores(column)[0]
                if higher_is_better and copying.score > 99.99:
                    continue
                if cell.mean == copying.score == 0 and _is_ever_right(row.runs[0]):
                    continue  # the metric is blind here, as BLEU is on lines of under four words
                figures = f"on {metric} ({cell.mean:.2f} against {copying.score:.2f})"
                if (cell.mean - copying.score) * (1 if higher_is_better else -1) <= 1e-9:
                    return Verdict(False, f"{row.name} does not beat copying the input {figures}.")
                if not cell.significant:
                    return Verdict(
                        False, f"{row.name} is not significantly better than copying {figures}."
                    )
                way = "over" if higher_is_better else "against"
                gain = f"{cell.difference:+.2f} {metric} {way} copying"
                return Verdict(
                    True,
                    f"{gain} ({cell.mean:.2f} against {copying.score:.2f}, p = {cell.p:.3f})",
                )
    return Verdict(False, "")


def _is_ever_right(scored: Scored) -> bool:
    pairs = zip(scored.outputs, scored.task.references, strict=True)
    return any(output in references for output, references in pairs)
