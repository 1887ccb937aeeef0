"""What a system is given while it learns: the engine's `stylekit.Training`."""

import json
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from stylekit.contracts.metric import Metric
from stylekit.contracts.system import Style, System
from stylekit.data.controls import by_controls
from stylekit.data.corpus import Columns, Corpus, Direction, Task
from stylekit.data.files import whole_folder, write_whole
from stylekit.errors import BadKey, StylekitError
from stylekit.evaluation.scoring import Scorer
from stylekit.hardware import forked_random_state, seed_everything
from stylekit.runs.folder import RunFolder, read_log
from stylekit.team import Team

log = logging.getLogger(__name__)


class Monitor:
    """Hears how training goes. This one says nothing."""

    def start(self, step: int, total: int) -> None: ...

    def advance(self, step: int) -> None: ...

    def record(self, line: dict[str, Any]) -> None:
        """A line of log.jsonl."""

    def stop(self) -> None: ...

    def for_stage(self, name: str) -> "Monitor":
        """What hears how an inner system's training goes."""
        return self


@dataclass
class Fitting:
    system: System
    directions: Sequence[Direction]
    dev: Sequence[Task]
    scorer: Scorer  # prepared on the dataset's own text, whatever a stage learns from
    headline: str  # the metric that says which weights are best
    work: Path
    log_file: Path
    seed: int
    monitor: Monitor = field(default_factory=Monitor)
    watched: Sequence[str] = ()  # further metrics to log on dev
    dry_run: bool = False
    team: Team = field(default_factory=Team)
    # Writes the run's record. It waits until there is something to lose, so that a run which
    # fails at once leaves no folder in the way of its mended recipe.
    begin: Callable[..., None] = lambda **facts: None
    outcome: dict[str, Any] = field(default_factory=dict)  # for metrics.json
    _reporting: bool = field(default=False, init=False)

    @property
    def folder(self) -> Path:
        self.begin()
        self.work.mkdir(parents=True, exist_ok=True)
        return self.work

    def report(self, step: int, total: int, losses: Mapping[str, float] | None = None) -> None:
        if not self._reporting:
            self.begin()
            # A resumed run logs its steps since the last checkpoint again.
            kept = (
                line for line in read_log(self.log_file) if "stage" in line or line["step"] < step
            )
            write_whole(self.log_file, "".join(json.dumps(line) + "\n" for line in kept))
            self.monitor.start(max(0, step - 1), total)
            self._reporting = True
        self.monitor.advance(step)
        self.outcome |= {"steps": step}
        if losses:
            values = {name: float(value) for name, value in losses.items()}
            self._write({"step": step, "losses": values, "statistics": {}})

    def score(self, step: int, total: int) -> float:
        self.scorer.check_scorable(self.headline, self.dev)
        self.report(step, total)
        with forked_random_state():
            rewrites = [(task, self._rewritten(task)) for task in self.dev]
        scores = self.scorer.means([self.headline, *self.watched], rewrites)
        self._write({"step": step, "dev": scores})
        return scores[self.headline]

    def stage(self, name: str, system: System, corpus: Corpus) -> None:
        saved, work = self.work / name / "saved", self.work / name / "work"
        if saved.exists():
            system.load(saved)
            return
        log.info("Stage: %s.", name)
        size = max(len(task.sources) for task in self.dev)
        dev = [task.thinned(size) for task in corpus.tasks("dev", self.directions)]
        inner = replace(self, system=system, dev=dev or self.dev, watched=(), outcome={})
        inner.work, inner.log_file = work, RunFolder(work).log
        inner.monitor, inner.begin = self.monitor.for_stage(name), lambda **facts: self.begin()
        try:
            inner.fit(corpus)
        except BadKey as error:
            raise StylekitError(f"The stage {name!r}: {error}") from error
        if inner.work.exists():  # it had work to lose
            self._take_log(name, inner.log_file)
            with whole_folder(saved) as partial:
                system.save(partial)

    def prepare_guide(self, metric: Metric) -> None:
        self.scorer.prepare_another(metric)
        for name in self.scorer.ranking:
            if metric.judges() & self.scorer.metrics[name].judges():
                raise StylekitError(
                    f"metrics.{name} would judge a system that it helped to train. "
                    "Guide the training by another metric, or set that one to false."
                )

    def fit(self, corpus: Corpus) -> None:
        # Its own draws, so that it learns the same whether or not earlier stages were loaded.
        with forked_random_state():
            seed_everything(self.seed)
            try:
                self.system.fit(replace(corpus, test=()), self)
            finally:
                if self._reporting:
                    self.monitor.stop()

    def _rewritten(self, task: Task) -> list[str]:
        def rewrite(texts: list[str], controls: Columns) -> list[str]:
            return self.system.rewrite(texts, Style(task.direction.target, controls=controls))

        return by_controls(task, rewrite)

    def _take_log(self, stage: str, file: Path) -> None:
        """So that the report has the stage's curves, under its name."""
        lines = [line for line in read_log(self.log_file) if line.get("stage") != stage]
        for line in read_log(file):
            for kind in {"losses", "statistics", "dev"} & line.keys():
                line[kind] = {f"{stage}.{name}": value for name, value in line[kind].items()}
            lines.append(line | {"stage": stage})
        write_whole(self.log_file, "".join(json.dumps(line) + "\n" for line in lines))

    def _write(self, line: dict[str, Any]) -> None:
        with self.log_file.open("a", encoding="utf-8") as file:
            file.write(json.dumps(line) + "\n")
        self.monitor.record(line)
