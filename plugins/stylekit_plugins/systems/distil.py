"""A student that learns from a teacher's rewrites."""

import logging
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import PositiveInt

import stylekit
from stylekit import Example, Part, Style
from stylekit_plugins.systems.synthetic_data import (
    FIRST_FEW,
    Source,
    SyntheticWriter,
    sources_in,
    subsample,
)

log = logging.getLogger("stylekit")


class Pair(NamedTuple):
    """What the student is to read and to write, and the controls that go with them."""

    source: str
    target: str
    controls: Mapping[str, Sequence[str]]


class Distil(stylekit.System):
    """A teacher rewrites unpaired text, metrics filter the pairs, and a student learns from them.

    The student also learns from any real pairs, and only it is kept. The filters and the run's
    metrics learn from the dataset's own text, and never from the teacher's.

    Paper: Kim and Rush (2016), https://arxiv.org/abs/1606.07947
    Paper: Sennrich et al. (2016), for back-translation, https://arxiv.org/abs/1511.06709

    Options:
        teacher: Any system. Only training needs it.
        student: Any system that learns from pairs. It may be a recipe, such as "models/t5".
        size: The most sentences for the teacher to rewrite in each direction.
        filters: A list of metrics that need no references. None may be a judge of the result.
        min: The least score of a pair that is kept, by the filter's name.
        max: The greatest.
        rerank: A weight, by the filter's name, with which it chooses among the teacher's rewrites.
        targets: What the student learns to write: the teacher's "rewrites", the "originals" from
            those rewrites, or "both". Originals are people's text, so they have none of the
            teacher's faults. That is back-translation, and needs both ways of each direction.
    """

    fit_options = ("teacher", "size", "filters", "min", "max", "rerank", "targets")

    def __init__(
        self,
        context: stylekit.Context,
        *,
        teacher: Part[stylekit.System] | None = None,
        student: Part[stylekit.System],
        size: PositiveInt | None = 10_000,
        filters: Sequence[Part[stylekit.Metric]] = (),
        min: dict[str, float] | None = None,
        max: dict[str, float] | None = None,
        rerank: dict[str, float] | None = None,
        targets: Literal["rewrites", "originals", "both"] = "rewrites",
    ) -> None:
        self.context = context
        self.teacher_part = teacher
        self.student = student(context)
        self.size = size
        self.filter_parts = filters
        self.least = min or {}
        self.most = max or {}
        self.weights = rerank or {}
        self.targets = targets
        self.counts: dict[str, float] = {}
        self.pairs: list[Example] = []

    # The teacher and the filters are built on first use, since a finished run needs neither.

    @cached_property
    def teacher(self) -> stylekit.System:
        """The system whose rewrites the student learns from."""
        if self.teacher_part is None:
            raise stylekit.StylekitError("system.teacher: `distil` needs one to learn from.")
        return self.teacher_part(self.context)

    @cached_property
    def filters(self) -> list[tuple[str, stylekit.Metric]]:
        """Each filter's name and metric."""
        return [(part.name, stylekit.Guide(part)) for part in self.filter_parts]

    def check_setup(self) -> None:
        teacher = self.teacher
        names = {name for name, _ in self.filters}
        used = {"min": self.least, "max": self.most, "rerank": self.weights}
        for key, table in used.items():
            if absent := table.keys() - names:
                raise stylekit.StylekitError(
                    f"system.{key} names {min(absent)!r}, which is not in system.filters. "
                    f"Add it there, or set system.{key} = false."
                )
        if unused := names.difference(*used.values()):
            raise stylekit.StylekitError(
                f"The filter {min(unused)!r} needs a limit in system.min or system.max, or a "
                "weight in system.rerank."
            )
        for name, metric in self.filters:
            if metric.needs_references:
                raise stylekit.StylekitError(f"{name!r} reads references, so it cannot filter.")
        if self.weights:
            try:
                teacher.check_candidates()
            except stylekit.StylekitError as error:
                message = f"system.rerank has nothing to choose among from its teacher. {error}"
                raise stylekit.StylekitError(message) from error

    @property
    def batch_invariant(self) -> bool:  # type: ignore[override]
        return self.student.batch_invariant

    def rewrite(self, texts: Sequence[str], to: Style) -> list[str]:
        return self.student.rewrite(texts, to)

    def candidates(self, texts: Sequence[str], to: Style) -> list[list[stylekit.Candidate]]:
        return self.student.candidates(texts, to)

    def check_candidates(self) -> None:
        self.student.check_candidates()

    def check_examples(self) -> None:
        self.student.check_examples()

    def trainable(self) -> stylekit.System:
        return self.student.trainable()

    def fit(self, corpus: stylekit.Corpus, training: stylekit.Training) -> None:
        ways = {tuple(direction) for direction in training.directions}
        if self.targets != "rewrites" and (lone := {way[::-1] for way in ways} - ways):
            raise stylekit.StylekitError(
                f"system.targets = {self.targets!r} turns each pair round, so train.directions "
                f"needs {'-'.join(min(lone))!r} too."
            )
        for _, metric in self.filters:
            training.prepare_guide(metric)
        self._teach(corpus, training)
        del self.teacher  # its memory is the student's now
        real = [row for row in corpus.train if len({*row.texts, *row.references}) > 1]
        training.stage("student", self.student, replace(corpus, train=real + self.pairs))

    def _teach(self, corpus: stylekit.Corpus, training: stylekit.Training) -> None:
        """Have the teacher write the student's pairs, and count what became of its rewrites."""
        training.stage("teacher", self.teacher, corpus)
        writer = SyntheticWriter(self._taught, self.teacher.statistics, self.context.seed)
        counts = Counter[str]()
        sources = {way: self._sources(corpus, way, training) for way in training.directions}
        for direction in training.directions:
            _show_first_rewrites(writer, sources[direction], direction, training)
        for direction in training.directions:
            self.pairs += self._made_pairs(writer, sources[direction], direction, training, counts)
        listed = ", ".join(f"{name} {count:,}" for name, count in counts.items())
        if not self.pairs:
            raise stylekit.StylekitError(
                f"None of the teacher's rewrites is left: {listed}. Try a larger teacher, other "
                "demonstrations, a larger system.size, or a looser system.min and system.max."
            )
        doubled = " Each pair that is kept counts both ways." if self.targets == "both" else ""
        log.info(f"The teacher's rewrites: {listed}.{doubled}")
        writer.earlier.update(self.teacher.statistics())
        self.counts = {
            **{f"teacher.{key}": n for key, n in writer.earlier.items()},
            **counts,
        }

    def save(self, folder: Path) -> None:
        pairs = [[dict(row.texts), dict(row.references)] for row in self.pairs]
        # The pairs are only for people to read, so `load` leaves them, and no export has them.
        if pairs:
            stylekit.write_json(folder / "pairs.json", pairs)
        stylekit.write_json(folder / "counts.json", self.counts)
        (folder / "student").mkdir()
        self.student.save(folder / "student")

    def load(self, folder: Path) -> None:
        self.counts = stylekit.read_json(folder / "counts.json")
        self.student.load(folder / "student")

    def export(self, folder: Path, to: Style) -> None:
        self.student.export(folder, to)

    def statistics(self) -> dict[str, float]:
        return self.counts | self.student.statistics()

    def _taught(self, texts: Sequence[str], to: Style) -> list[str]:
        """The teacher's rewrites, chosen as a recipe's [rerank] chooses."""
        if not self.weights:
            return self.teacher.rewrite(texts, to)
        rerankers = [
            (f"The filter {name!r}", metric, self.weights[name])
            for name, metric in self.filters
            if self.weights.get(name)
        ]
        ranked = stylekit.rerank(rerankers, to.name, texts, self.teacher.candidates(texts, to))
        return [candidates[0].text for candidates in ranked]

    def _sources(
        self, corpus: stylekit.Corpus, direction: stylekit.Direction, training: stylekit.Training
    ) -> list[Source]:
        """Choose among the sentences that have no reference, or among all if each has one."""
        source, target = direction
        rows = [row for row in corpus.train if source in row.texts]
        rows = [row for row in rows if not row.answers(target)] or rows
        return subsample(sources_in(rows, source, corpus.controls), self.size, training)

    def _made_pairs(
        self,
        writer: SyntheticWriter,
        sources: list[Source],
        direction: stylekit.Direction,
        training: stylekit.Training,
        counts: Counter[str],
    ) -> list[Example]:
        """Have the teacher rewrite the sources, and return the pairs that pass the filters."""
        source, target = direction
        made = writer(sources, target, str(direction), training)
        pairs = [
            Pair(original.text, output, original.controls)
            for original, output in zip(sources, made, strict=True)
            if output
        ]
        counts.update(asked=len(sources), failed=len(sources) - len(pairs))
        examples = []
        if self.targets != "originals":
            pairs = self._filtered(pairs, direction, training, counts)
            examples += _examples(pairs, source, target)
        if self.targets != "rewrites":
            # A rewrite that a filter has dropped is no source either. It is mostly still in the
            # old style, so turned round it would teach the student to leave such text alone.
            turned = [Pair(output, text, controls) for text, output, controls in pairs]
            turned = self._filtered(turned, stylekit.Direction(target, source), training, counts)
            examples += _examples(turned, target, source)
        return examples

    def _filtered(
        self,
        pairs: list[Pair],
        direction: stylekit.Direction,
        training: stylekit.Training,
        counts: Counter[str],
    ) -> list[Pair]:
        """The filters judge the side that the student will learn to write."""
        for name, metric in self.filters:
            if not pairs:
                break
            if name not in {*self.least, *self.most}:
                continue
            sources, outputs, controls = zip(*pairs, strict=True)
            task = stylekit.Task(
                direction,
                sources,
                [()] * len(sources),
                columns=controls,
                controls=list(controls[0]),
            )
            scores = stylekit.sentence_scores(metric, task, outputs, f"The filter {name!r}")
            least = self.least.get(name, -math.inf)
            most = self.most.get(name, math.inf)
            kept = [pair for pair, s in zip(pairs, scores, strict=True) if least <= s <= most]
            counts[f"dropped_by_{name}"] += len(pairs) - len(kept)
            pairs = pairs if training.dry_run else kept  # of so few, none may pass
        counts["kept"] += len(pairs)
        return pairs


def _examples(pairs: list[Pair], source: str, target: str) -> list[Example]:
    return [
        Example({source: text}, {target: [output]}, controls) for text, output, controls in pairs
    ]


def _show_first_rewrites(
    writer: SyntheticWriter,
    sources: list[Source],
    direction: stylekit.Direction,
    training: stylekit.Training,
) -> None:
    """Log a few of the teacher's rewrites, so that a poor teacher is seen before the long work."""
    first = sources[:FIRST_FEW]
    outputs = writer(first, direction.target, str(direction), training)
    lines = [
        f"  {source.text:.300}\n    → {output or '(no rewrite)':.300}"
        for source, output in zip(first, outputs, strict=True)
    ]
    heading = f"The teacher's first rewrites, to {direction.target}."
    advice = "If they are poor, stop, mend it or its demonstrations, and run with a new --out:"
    log.info("\n".join([f"{heading} {advice}", *lines]))
