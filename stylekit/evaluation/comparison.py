"""Tables of systems. Only scores with one test set and one signature share a column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np

from stylekit.data.corpus import Task
from stylekit.evaluation.scoring import ALL, Evaluation, Score, Scored, failures
from stylekit.evaluation.significance import LEVEL, holm, interval, over_seeds, p_value

COPY = "copy"


@dataclass(frozen=True, eq=False)
class ScoredSystem:
    """A system to be compared, with the scores of each of its runs."""

    name: str
    runs: Sequence[Evaluation]  # one for each seed
    folders: Sequence[Path] = ()  # where those runs are stored
    seeds: Sequence[int] = ()  # their numbers

    @property
    def test_sets(self) -> set[str]:
        """The identities of its test sets. Systems that share none of them may share a name."""
        return {scored.task.identity() for scored in self.runs[0].directions.values()}


@dataclass(frozen=True)
class Column:
    """A metric with one signature, as a column of a table."""

    label: str = field(compare=False)  # the metric's name, numbered if it has several signatures
    metric: str
    signature: str
    higher_is_better: bool | None = field(compare=False)
    about: str = field(compare=False)  # what it measures

    def gain(self, difference: float) -> float:
        """Sign a difference so that better is above 0. It is 0 if the metric does not rank."""
        return {True: difference, False: -difference, None: 0.0}[self.higher_is_better]


@dataclass(frozen=True)
class Cell:
    """One system's score in one column, with its tests."""

    mean: float  # over the seeds
    spread: float | None  # the standard deviation over seeds
    interval: tuple[float, float]  # the 95% bootstrap interval
    difference: float | None  # from the baseline
    p: float | None  # of that difference
    best: bool = False  # among two or more systems. Copying is not one.
    tied: bool = False  # whether it is the best, and another system has the very same score
    leads: bool = False  # whether it is the best, and significantly ahead of every other system
    p_best: float | None = None  # against the best, corrected for the number of such tests

    @property
    def significant(self) -> bool:
        """Whether the paired test tells it from the baseline."""
        return self.p is not None and self.p < LEVEL


@dataclass(frozen=True)
class Row:
    """One system on one test set, as a row of a table."""

    name: str
    runs: Sequence[Scored]  # one for each seed
    cells: dict[Column, Cell] = field(default_factory=dict)
    seeds: Sequence[int] = ()  # their numbers

    def scores(self, column: Column) -> list[Score]:
        """Return each seed's score in a column, or none if any seed lacks it."""
        found = [run.scores.get(column.metric) for run in self.runs]
        same = [score for score in found if score and score.signature == column.signature]
        return same if len(same) == len(found) else []


class Remark(NamedTuple):
    """A sentence under a table. One about a metric goes when that metric's column is left out."""

    text: str  # {metric} stands for that column's heading
    metric: str = ""  # the label of the metric that it is about, if any
    subject: str = ""  # the start of the sentence, such as a system's name

    def worded(self, headings: Mapping[str, str]) -> str:
        """Return the sentence, with any heading that the user has given to its metric."""
        heading = headings.get(self.metric, self.metric)
        return self.subject + self.text.replace("{metric}", heading, 1 if self.metric else 0)


class Verdict(NamedTuple):
    """How a system stands to copying."""

    better: bool  # than copying
    remark: Remark | None = None  # None if no metric can tell


@dataclass(frozen=True)
class Table:
    """Every system that was scored on one test set, beside copying."""

    direction: str  # its name, or ALL
    split: str  # "test" or "dev"
    task: Task
    columns: Sequence[Column]
    rows: Sequence[Row]  # the copy row last
    baseline: str  # the name of the row that the others are tested against
    footnotes: Sequence[Remark]  # what a reader needs to judge the scores
    warnings: Sequence[Remark]  # what the reader must not miss
    verdict: Verdict  # how the first system stands to copying
    subset: str = ""  # which of the test set's sentences it is of, if not all
    headings: Mapping[str, str] = field(default_factory=dict)  # the user's names for metrics
    lacks_systems: bool = False  # whether some that were compared have only other test sets

    @property
    def notes(self) -> list[str]:
        """The footnotes, as sentences."""
        return [remark.worded(self.headings) for remark in self.footnotes]

    @property
    def verdicts(self) -> list[str]:
        """The warnings, as sentences."""
        missing = ["The systems that are missing here were scored on other test sets."]
        own = [remark.worded(self.headings) for remark in self.warnings]
        return own + missing if self.lacks_systems else own

    def with_metrics(self, headings: Mapping[str, str]) -> "Table":
        """Return the table with only these metrics, in this order, each under its heading."""
        columns = [
            replace(column, label=column.label.replace(metric, heading, 1))
            for metric, heading in headings.items()
            for column in self.columns
            if column.metric == metric
        ]
        wanted = {"", *headings}
        return replace(
            self,
            columns=columns,
            footnotes=[remark for remark in self.footnotes if remark.metric in wanted],
            warnings=[remark for remark in self.warnings if remark.metric in wanted],
            headings=headings,
        )

    @property
    def name(self) -> str:
        """The direction, and any subset."""
        named = "All directions" if self.direction == ALL else " → ".join(self.task.direction)
        return f"{named}, {self.subset}" if self.subset else named

    @property
    def title(self) -> str:
        """The name, and the number of sentences."""
        return f"{self.name}: {len(self.task.sources):,} {self.split} sentences"


def compare(systems: Sequence[ScoredSystem], baseline: ScoredSystem | None = None) -> list[Table]:
    """Return a table for each test set. The baseline is copying, unless one is given."""
    sets: dict[str, list[tuple[ScoredSystem, str]]] = {}
    for system in systems:
        for direction, scored in system.runs[0].directions.items():
            sets.setdefault(scored.task.identity(), []).append((system, direction))
    names = {system.name for system in systems}
    tables = [_table(members, baseline, len(names)) for members in sets.values()]
    return sorted(tables, key=lambda table: table.direction == ALL)


def headline(tables: Sequence[Table]) -> str:
    """Say how the first system stands to copying over all its directions, for a report's top.

    A win also names any direction in which the system does not win.
    """
    whole = next((table for table in tables if table.direction == ALL), tables[0])
    better, remark = whole.verdict
    if remark is None:
        return ""
    text = remark.worded({})
    if whole.direction != ALL:
        return text
    text = f"{text.removesuffix('.')}, in all directions together."
    behind = [
        " to ".join(table.task.direction)
        for table in tables
        if table.verdict.remark and not table.verdict.better
    ]
    if better and behind:
        text += f" It is not significantly better than copying from {', or from '.join(behind)}."
    return text


def _table(
    members: list[tuple[ScoredSystem, str]], baseline: ScoredSystem | None, systems: int
) -> Table:
    rows = [
        Row(system.name, [run.directions[direction] for run in system.runs], seeds=system.seeds)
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
    chosen = next((row for row in rows if baseline and row.name == baseline.name), None)
    copy = Row(COPY, copies[columns[0]].runs if columns else [])
    for column in columns:
        against = chosen or copies[column]
        for row in rows:
            if row.scores(column):
                row.cells[column] = _cell(row, column, against)
        copy.cells[column] = _cell(copies[column], column, against)
        _mark_best([row for row in rows if column in row.cells], column)

    judged = [_verdict(row, s.runs[0], copies) for row, (s, _) in zip(rows, members, strict=True)]
    verdicts = [remark for better, remark in judged if remark and not better]
    for row in rows:
        outputs = [output for run in row.runs for output in run.outputs]
        if note := failures(outputs):
            seeds = f", over its {len(row.runs)} seeds," if row.runs[1:] else ""
            verdicts.append(Remark(f"{row.name}{seeds} {note} Each is scored as an empty line."))
    if len({column.metric for column in columns}) < len(columns):
        verdicts.append(
            Remark("Numbered columns have different signatures, and are not comparable.")
        )
    notes = dict.fromkeys(
        Remark(f"{{metric}}: {note}", topic)
        if topic in run.higher_is_better  # it is a metric's, and not this one system's
        else Remark(f"{topic} of {system.name}: {note}")
        for system, _ in members
        for run in system.runs
        for topic, note in run.notes.items()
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
        judged[0],
        lacks_systems=len(members) < systems,
    )


def _columns(scored: Sequence[Scored], evaluations: Sequence[Evaluation]) -> list[Column]:
    ways = [way for run in evaluations for way in run.higher_is_better.items()]
    # A metric that guided one of the systems cannot rank the others against it.
    higher = dict(ways) | {name: None for name, way in ways if way is None}
    about = {name: text for run in evaluations for name, text in run.about.items()}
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
        differs = np.array([len(set(line)) > 1 for line in outputs])
        for score in (*scores, *others):
            if len(score.sentences) == len(differs):  # the pooled table has no sentence's score
                differs &= ~np.isnan(score.sentences)  # one that was not judged is no evidence
        p = p_value(difference, resampled, int(differs.sum()))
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
    tied = len(rows) - len(others) > 1
    leads = not tied and max(corrected) < LEVEL
    for row in rows:
        if id(row) in tests:
            row.cells[column] = replace(row.cells[column], p_best=tests[id(row)])
        else:
            row.cells[column] = replace(row.cells[column], best=True, tied=tied, leads=leads)


def _verdict(row: Row, evaluation: Evaluation, copies: dict[Column, Row]) -> Verdict:
    """Whether a system beats copying, on the first metric where that is possible."""
    ranking = [column for column in row.cells if column.higher_is_better is not None]
    names = evaluation.higher_is_better  # the headline metric first
    for column in (column for name in names for column in ranking if column.metric == name):
        cell = _cell(row, column, copies[column])
        copying = copies[column].scores(column)[0].score
        if column.higher_is_better and copying > 99.99:
            continue
        if cell.mean == copying == 0 and _is_ever_right(row.runs[0]):
            continue  # the metric is blind here, as BLEU is on lines of under four words
        figures = f"{cell.mean:.2f} against {copying:.2f}"
        if column.gain(cell.mean - copying) <= 1e-9:
            text = f" does not beat copying the input on {{metric}} ({figures})."
        elif not cell.significant:
            text = f" is not significantly better than copying on {{metric}} ({figures})."
        else:
            way = "over" if column.higher_is_better else "against"
            text = f"{cell.difference:+.2f} {{metric}} {way} copying ({figures}, p = {cell.p:.3f})."
            return Verdict(True, Remark(text, column.metric))
        return Verdict(False, Remark(text, column.metric, row.name))
    return Verdict(False)


def _is_ever_right(scored: Scored) -> bool:
    pairs = zip(scored.outputs, scored.task.references, strict=True)
    return any(output in references for output, references in pairs)
