"""Scoring a system's outputs, and the copy of its inputs beside them."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

import numpy as np
import torch

from stylekit.contracts.metric import Metric, recording_metrics
from stylekit.contracts.system import NoRewrite
from stylekit.data.corpus import Corpus, Direction, Rewrites, Task
from stylekit.errors import BadKey, StylekitError, choices
from stylekit.evaluation.sampling import Sampled
from stylekit.evaluation.significance import resample
from stylekit.hardware import forked_random_state, judging_on
from stylekit.registry import Part

ALL = "all"  # every direction's sentences, as one test set


@dataclass(frozen=True)
class Score:
    """One metric's score of one system's outputs, on one test set."""

    score: float
    signature: str  # everything that two scores must share to be comparable
    resamples: np.ndarray  # [R], the score on each resampled test set
    sentences: np.ndarray  # [N], each sentence's own score
    # [N] or [N,K], each sentence's sufficient statistics, from which any subset's score follows.
    statistics: np.ndarray | None = None
    is_mean: bool = False  # whether the score is just the mean of those


@dataclass(frozen=True)
class Scored:
    """One system's outputs on one test set, with their scores and those of copying."""

    task: Task
    outputs: Sequence[str]
    scores: Mapping[str, Score]  # by the metric's label
    copy: Mapping[str, Score]  # the same, for outputs that copy the sources
    # Each sentence's line in the result's files, from 1, if they are not simply all in order.
    lines: Sequence[int] = ()


@dataclass(frozen=True)
class Evaluation:
    """One system's scores: what tables and reports are made from. It needs no plugin."""

    directions: Mapping[str, Scored]  # the headline one first, and ALL last if there are several
    higher_is_better: Mapping[str, bool | None]  # the headline metric first
    notes: Mapping[str, str]  # what a reader should know, by metric or by topic
    split: str = "test"  # or "dev"
    about: Mapping[str, str] = field(default_factory=dict)  # what each metric measures

    def with_note(self, key: str, note: str) -> "Evaluation":
        """Return the evaluation with one more note, unless that is empty."""
        return replace(self, notes={**self.notes, key: note}) if note else self


def failures(outputs: Sequence[str]) -> str:
    """Count the outputs that are a `NoRewrite`, in words that follow a system's name, or ""."""
    reasons = Counter(output.reason for output in outputs if isinstance(output, NoRewrite))
    if not reasons:
        return ""
    counts = ", ".join(f"{count:,} {reason}" for reason, count in reasons.most_common())
    return f"gave no rewrite for {reasons.total():,} of the {len(outputs):,} sentences ({counts})."


def sentence_scores(metric: Metric, task: Task, outputs: Sequence[str], label: str) -> np.ndarray:
    """Return each output's own score [N], by a prepared metric. `label` names it in an error."""
    return np.array([metric.sentence(row) for row in _statistics(metric, task, outputs, label)])


def _statistics(metric: Metric, task: Task, outputs: Sequence[str], label: str) -> np.ndarray:
    with forked_random_state():
        rows = np.asarray(metric.statistics(task, outputs))
    if rows.shape[:1] != (len(outputs),):
        raise StylekitError(f"{label} must score each output, with a row of statistics for each.")
    return _without_credit_for_nothing(metric, rows, outputs)


def _without_credit_for_nothing(
    metric: Metric, rows: np.ndarray, outputs: Sequence[str]
) -> np.ndarray:
    """Give each empty output the worst score, if the metric is a mean that ranks.

    A user's metric such as "has no swear word" would otherwise reward a system for failing. Only
    the metric itself knows what the worst is for any other kind of total.
    """
    inner = metric.metric if isinstance(metric, Sampled) else metric
    is_mean = type(inner).total is Metric.total and rows.ndim == 1
    is_empty = [not output.strip() for output in outputs]
    if not (is_mean and any(is_empty)) or metric.higher_is_better is None:
        return rows
    # These keep NaN, which marks a sentence that was not judged.
    worst = np.minimum(rows, 0) if metric.higher_is_better else np.maximum(rows, 100)
    return np.where(is_empty, worst, rows)


def summary_of(plugin: type) -> str:
    """Return the first line of a plugin's docstring."""
    return (plugin.__doc__ or "").strip().partition("\n")[0]


def pooled(tasks: Sequence[Task]) -> Task:
    """Join several directions' sentences into one test set."""
    sources = [source for task in tasks for source in task.sources]
    return Task(Direction(ALL, ALL), sources, [row for task in tasks for row in task.references])


def examples_of(tasks: Sequence[Task]) -> np.ndarray:
    """Number the pooled sentences, so that those of one example are resampled together."""
    known: dict[str, int] = {}
    numbers: list[int] = []
    for task in tasks:
        for source, references in zip(task.sources, task.references, strict=True):
            texts = [source, *references[:1]]
            numbers.append(next((known[text] for text in texts if text in known), len(numbers)))
            known.update(dict.fromkeys(texts, numbers[-1]))
    return np.unique(numbers, return_inverse=True)[1]


class Scorer:
    """A recipe's metrics, built once. The costly ones read only `sample` sentences, if given."""

    def __init__(self, parts: Mapping[str, Part[Metric]], sample: int | None = None) -> None:
        self.parts = parts
        self.metrics = {name: part() for name, part in parts.items()}
        for name, metric in self.metrics.items():
            if sample and metric.costly:
                self.metrics[name] = Sampled(metric, sample)
        self.corpus: Corpus | None = None
        self.device: torch.device | None = None

    @property
    def ranking(self) -> list[str]:
        """The metrics that can say which of two systems is better."""
        return [
            name for name, metric in self.metrics.items() if metric.higher_is_better is not None
        ]

    def prepare(self, corpus: Corpus | None, device: torch.device | None = None) -> None:
        """Have each metric load or train what it needs. None of them sees the test split."""
        self.corpus = corpus and replace(corpus, test=())
        self.device = device
        for metric in self.metrics.values():
            self.prepare_another(metric)

    def prepare_another(self, metric: Metric) -> None:
        """Prepare any metric, on the text and the device that `prepare` was given."""
        with forked_random_state(), judging_on(self.device):
            metric.prepare(self.corpus)

    def headline(self, keep_best: str | None, dev: Sequence[Task] = ()) -> str:
        """Return the metric that chooses the weights: `keep_best`, or the first that can."""
        ranked = self.ranking
        if not ranked:
            raise BadKey("metrics", "The recipe needs a metric that ranks, such as bleu.")
        usable = [name for name in ranked if self.can_score(name, dev)]
        name = keep_best or (usable or ranked)[0]
        if name not in ranked:
            message = f"{name!r} is not one of the recipe's metrics that rank outputs."
            raise BadKey("train.keep_best", f"{message} {choices(name, ranked)}")
        return name

    def check_scorable(self, name: str, dev: Sequence[Task]) -> None:
        """Refuse a metric that needs references, if the dev set has none."""
        if not self.can_score(name, dev):
            raise BadKey(
                "train.keep_best",
                f"{name!r} needs references, and the dev split has none. For data with no pairs, "
                "add a metric that needs none, as the recipes in docs/unpaired.md do.",
            )

    def dry_run(self, task: Task) -> None:
        """Try each metric, so that a broken one fails before training and not after it."""
        for name in self.usable(task):
            self.total(name, task, task.sources)
            self._signature(name, task)

    def usable(self, task: Task) -> list[str]:
        """List the metrics that can score a task: all of them, unless it has no references."""
        metrics = self.metrics.items()
        return [
            name for name, metric in metrics if task.has_references or not metric.needs_references
        ]

    def can_score(self, name: str, tasks: Sequence[Task]) -> bool:
        """Say whether a metric can score any of the tasks."""
        return any(name in self.usable(task) for task in tasks)

    def scorable(self, names: Iterable[str], tasks: Sequence[Task]) -> list[Task]:
        """Return the tasks that any of the named metrics can score."""
        return [task for task in tasks if set(names) & set(self.usable(task))]

    def total(self, name: str, task: Task, outputs: Sequence[str]) -> float:
        """Return one metric's score of the outputs."""
        return self._total(name, self._statistics(name, task, outputs))

    def sentences(self, name: str, task: Task, outputs: Sequence[str]) -> np.ndarray:
        """Return each output's own score [N] by one metric."""
        return sentence_scores(self.metrics[name], task, outputs, self.parts[name].label)

    def means(self, names: Iterable[str], rewrites: Rewrites) -> dict[str, float]:
        """Return each metric's mean over the directions that it can score."""
        totals = {
            name: [self.total(name, *pair) for pair in rewrites if name in self.usable(pair[0])]
            for name in dict.fromkeys(names)
        }
        return {name: fmean(each) for name, each in totals.items() if each}

    def evaluate(self, rewrites: Rewrites, headline: str | None = None) -> Evaluation:
        """Score the outputs and copying, with intervals, in each direction and in all together."""
        tasks = [task for task, _ in rewrites]
        scores = self._scores(rewrites)
        copy_scores = self._scores([(task, task.sources) for task in tasks])
        sets = {str(task.direction): (task, outputs) for task, outputs in rewrites}
        if len(sets) > 1:
            sets[ALL] = pooled(tasks), [line for _, outputs in rewrites for line in outputs]
        order = dict.fromkeys([*filter(None, [headline]), *self.ranking[:1], *self.metrics])
        return Evaluation(
            {key: Scored(*sets[key], scores[key], copy_scores[key]) for key in sets},
            {name: self.metrics[name].higher_is_better for name in order},
            {name: note for name, metric in self.metrics.items() if (note := metric.note())},
            about={name: summary_of(part.plugin) for name, part in self.parts.items()},
        )

    def _scores(self, rewrites: Rewrites) -> dict[str, dict[str, Score]]:
        scores: dict[str, dict[str, Score]] = {ALL: {}}
        measured: dict[str, list[tuple[np.ndarray, Score]]] = {}
        for task, outputs in rewrites:
            here = scores[str(task.direction)] = {}
            for name in self.usable(task):
                rows = self._statistics(name, task, outputs)
                sentences = np.array([self.metrics[name].sentence(row) for row in rows])
                resamples = resample(rows, self.metrics[name].total)
                total = self._total(name, rows)
                signature = self._signature(name, task)
                is_mean = self.parts[name].plugin.total is Metric.total
                here[name] = Score(total, signature, resamples, sentences, rows, is_mean)
                measured.setdefault(name, []).append((rows, here[name]))
        examples = examples_of([task for task, _ in rewrites])
        for name, parts in measured.items():
            if len(parts) == len(rewrites) > 1:
                fields = (part for _, score in parts for part in score.signature.split("|"))
                every = np.concatenate([rows for rows, _ in parts])
                signature = "|".join(dict.fromkeys(fields))
                resamples = resample(every, self.metrics[name].total, examples)
                scores[ALL][name] = Score(
                    self._total(name, every), signature, resamples, np.empty(0)
                )
        return scores

    def _statistics(self, name: str, task: Task, outputs: Sequence[str]) -> np.ndarray:
        with recording_metrics([]):  # what a judge builds during training is no guide
            return _statistics(self.metrics[name], task, outputs, self.parts[name].label)

    def _total(self, name: str, rows: np.ndarray) -> float:
        total = float(self.metrics[name].total(rows))
        if not math.isfinite(total):
            message = f"{self.parts[name].label} gave the score {total}."
            raise StylekitError(f"{message} {self.metrics[name].note()}".rstrip())
        return total

    def _signature(self, name: str, task: Task) -> str:
        part = self.parts[name]
        options = "|".join(f"{key}:{value}" for key, value in part.options.items())
        own = self.metrics[name].signature(task) or options or part.name
        if part.name not in (name, own):  # a label alone does not say which metric it is
            own = f"{part.name}|{own}"
        if isinstance(metric := self.metrics[name], Sampled) and len(task.sources) > metric.size:
            own = f"{own}|sample:{metric.size}"
        return f"{own}|{task.signature}" if task.signature else own
