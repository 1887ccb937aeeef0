"""Scores and outputs, as they are stored and read back."""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from stylekit.contracts.system import NoRewrite
from stylekit.data.corpus import Direction, Task
from stylekit.data.files import read_json, write_json, write_whole
from stylekit.errors import StylekitError
from stylekit.evaluation.comparison import COPY, ScoredSystem, Table, compare
from stylekit.evaluation.scoring import ALL, Evaluation, Score, Scored, pooled
from stylekit.evaluation.significance import interval
from stylekit.runs.folder import FORMAT, RunFolder, read_versioned

SYSTEMS = ("test", "copy")


class StoredResult:
    """A folder written by `run`, `evaluate` or `score`."""

    def __init__(self, folder: str | Path) -> None:
        self.files = RunFolder(folder)
        self.folder, self.manifest = self.files.path, self.files.read_manifest()
        if not self.files.metrics.exists():
            raise StylekitError(f"The run in {self.folder} is not finished. Use run --resume.")
        self.metrics = read_versioned(self.files.metrics)

    @property
    def name(self) -> str:
        return self.manifest["name"]

    @property
    def row_name(self) -> str:
        """Apart from the copy row's."""
        return f"{self.name} (scored)" if self.name == COPY else self.name

    @property
    def training(self) -> dict[str, Any]:
        return self.metrics.get("training", {})

    @property
    def statistics(self) -> dict[str, float]:
        """The system's own."""
        return self.training.get("statistics", self.metrics.get("statistics", {}))

    @cached_property
    def evaluation(self) -> Evaluation:
        sets = {
            str(direction): self._read_texts(direction)
            for direction in map(Direction._make, self.manifest["directions"])
            if str(direction) in self.metrics["test"]
        }
        for key, texts in sets.items():
            if self.metrics.get("texts", {}).get(key) not in (None, _digest(*texts)):
                raise self.edited(key)
        if ALL in self.metrics["test"]:
            tasks, outputs = zip(*sets.values(), strict=True)
            sets[ALL] = pooled(tasks), [line for lines in outputs for line in lines]
        details = read_json(self.files.statistics)

        def scores(system: str, direction: str) -> dict[str, Score]:
            return {
                name: Score(
                    total["score"],
                    total["signature"],
                    np.array(details[system][direction][name]["resamples"]),
                    np.array(details[system][direction][name]["sentences"], dtype=float),
                )
                for name, total in self.metrics[system][direction].items()
            }

        directions = {key: Scored(*sets[key], *(scores(s, key) for s in SYSTEMS)) for key in sets}
        about = self.metrics["higher_is_better"], self.metrics["notes"], self.manifest["split"]
        return Evaluation(directions, *about, self.metrics.get("about", {})).with_note(
            "budget", self.stopped_early
        )

    @cached_property
    def baselines(self) -> list["StoredResult"]:
        finished = sorted(self.files.baselines.glob(f"*/{self.files.metrics.name}"))
        return [StoredResult(each.parent) for each in finished]

    def tables(self) -> list[Table]:
        """Its scores, beside its baselines' and those of copying."""
        return compare(
            [ScoredSystem(each.row_name, [each.evaluation]) for each in (self, *self.baselines)]
        )

    @property
    def stopped_early(self) -> str:
        """A sentence that says so, if it was."""
        budget = self.metrics.get("budget", self.training)  # `evaluate` keeps only that
        steps, planned = budget.get("steps"), budget.get("planned_steps")
        if steps == planned:
            return ""
        return f"train.max_minutes stopped training at step {steps:,} of the {planned:,} planned."

    def edited(self, direction: str) -> StylekitError:
        return StylekitError(
            f"The outputs, sources or references of {direction} in {self.files.outputs} have "
            "changed since they were scored. Put them back, or use `stylekit score` on them."
        )

    def _read_texts(self, direction: Direction) -> tuple[Task, list[str]]:
        def path(role: str) -> Path:
            return self.files.output(self.manifest["split"], direction, role)

        roles = ["", "source"]
        while path(f"reference{len(roles) - 2}").exists():
            roles.append(f"reference{len(roles) - 2}")
        try:
            outputs, sources, *columns = files = [_read_lines(path(role)) for role in roles]
        except (FileNotFoundError, UnicodeError) as error:
            raise self.edited(str(direction)) from error
        if len(set(map(len, files))) > 1:
            raise self.edited(str(direction))
        answers = [[column[i] for column in columns if column[i]] for i in range(len(sources))]
        failed = self.metrics.get("failures", {}).get(str(direction), {})
        outputs = [
            NoRewrite(output, failed[str(number)]) if str(number) in failed else output
            for number, output in enumerate(outputs, 1)
        ]
        others = self.metrics.get("columns", {}).get(str(direction), ())
        return Task(direction, sources, answers, columns=others), outputs

    def totals(self, system: str, field: str = "score") -> dict[str, dict[str, Any]]:
        return {
            direction: {metric: score[field] for metric, score in scores.items()}
            for direction, scores in self.metrics[system].items()
        }


def write_result(
    folder: RunFolder, evaluation: Evaluation, split: str = "test", **facts: Any
) -> None:
    totals: dict[str, Any] = {system: {} for system in SYSTEMS}
    details: dict[str, Any] = {system: {} for system in SYSTEMS}
    for direction, scored in evaluation.directions.items():
        if direction != ALL:
            for role, lines in {"": scored.outputs, **task_files(scored.task)}.items():
                path = folder.output(split, scored.task.direction, role)
                write_whole(path, "".join(f"{line}\n" for line in lines))
        for system, scores in zip(SYSTEMS, (scored.scores, scored.copy), strict=True):
            totals[system][direction] = summary(scores)
            details[system][direction] = {
                name: {
                    "resamples": score.resamples.round(4).tolist(),
                    "sentences": as_json(score.sentences),
                }
                for name, score in scores.items()
            }
    write_whole(folder.statistics, json.dumps(details, separators=(",", ":")))
    about: dict[str, Any] = {"higher_is_better": evaluation.higher_is_better}
    about |= {"notes": evaluation.notes, "about": evaluation.about}
    about["texts"] = {
        direction: _digest(scored.task, scored.outputs)
        for direction, scored in evaluation.directions.items()
        if direction != ALL
    }
    failed = {
        direction: {
            n: o.reason for n, o in enumerate(scored.outputs, 1) if isinstance(o, NoRewrite)
        }
        for direction, scored in evaluation.directions.items()
        if direction != ALL
    }
    if any(failed.values()):
        about["failures"] = failed
    if columns := {
        key: s.task.columns for key, s in evaluation.directions.items() if s.task.columns
    }:
        about["columns"] = columns
    write_json(folder.metrics, {"format": FORMAT, **totals, **about, **facts})


def summary(scores: Mapping[str, Score]) -> dict[str, dict[str, Any]]:
    return {
        name: {"score": s.score, "signature": s.signature, "interval": interval(s.resamples)}
        for name, s in scores.items()
    }


def as_json(scores: np.ndarray) -> list[float | None]:
    """None stands for a sentence that `judge_sample` left out."""
    return [None if math.isnan(score) else score for score in scores.round(2).tolist()]


def task_files(task: Task) -> dict[str, Sequence[str]]:
    """The lines of the file of each role."""
    references, texts = task.references, {"source": task.sources}
    for index in range(max(map(len, references))):
        # A sentence with fewer references than the others has an empty line.
        texts[f"reference{index}"] = [each[index] if each[index:] else "" for each in references]
    return texts


def _digest(task: Task, outputs: Sequence[str]) -> str:
    """Without white space at the ends of lines, which git may change."""
    content = [task.identity(), [output.strip() for output in outputs]]
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def _read_lines(path: Path) -> list[str]:
    return path.read_bytes().decode().split("\n")[:-1]
