"""A run's test scores and outputs, as they are stored and read back."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from stylekit.data.corpus import Direction, Task
from stylekit.data.files import write_json, write_whole
from stylekit.errors import StylekitError
from stylekit.evaluation.scoring import Scorer
from stylekit.runs.folder import FORMAT, RunFolder, read_versioned


class Result:
    """A finished run. Directions are named as in "kjv-asv", with the headline one first."""

    def __init__(self, folder: str | Path) -> None:
        self._files = RunFolder(folder)
        self.folder = self._files.path
        self._manifest = self._files.read_manifest()
        if not self._files.metrics.exists():
            raise StylekitError(f"The run in {self.folder} is not finished. Use run --resume.")
        self._metrics = read_versioned(self._files.metrics)

    @property
    def name(self) -> str:
        return self._manifest["name"]

    @property
    def scores(self) -> dict[str, dict[str, float]]:
        """`scores["kjv-asv"]["bleu"]`"""
        return self._totals("test")

    @property
    def copy_scores(self) -> dict[str, dict[str, float]]:
        """The same, for a system that copies its input."""
        return self._totals("copy")

    @property
    def signatures(self) -> dict[str, dict[str, str]]:
        return self._totals("test", "signature")

    @property
    def training(self) -> dict[str, Any]:
        """The steps taken, the kept weights' step and dev score, and the model's statistics."""
        return self._metrics["training"]

    def outputs(self, direction: str) -> list[str]:
        return _read_lines(self._files.output(self._direction(direction)))

    def _task(self, direction: str) -> Task:
        pair = self._direction(direction)
        sources = _read_lines(self._files.output(pair, "source"))
        columns: list[list[str]] = []
        while (path := self._files.output(pair, f"reference{len(columns)}")).exists():
            columns.append(_read_lines(path))
        answers = [[column[i] for column in columns if column[i]] for i in range(len(sources))]
        return Task(pair, sources, answers)

    def _direction(self, name: str) -> Direction:
        directions = (Direction(*pair) for pair in self._manifest["directions"])
        return {str(direction): direction for direction in directions}[name]

    def _totals(self, system: str, field: str = "score") -> dict[str, dict[str, Any]]:
        return {
            direction: {metric: score[field] for metric, score in scores.items()}
            for direction, scores in self._metrics[system].items()
        }


def write_result(
    folder: RunFolder,
    rewrites: Sequence[tuple[Task, Sequence[str]]],
    scorer: Scorer,
    training: Mapping[str, Any],
) -> None:
    for task, outputs in rewrites:
        _write_lines(folder.output(task.direction), outputs)
        _write_lines(folder.output(task.direction, "source"), task.sources)
        for index in range(max(map(len, task.references))):
            # A sentence with fewer references than the others has an empty line.
            column = [each[index] if index < len(each) else "" for each in task.references]
            _write_lines(folder.output(task.direction, f"reference{index}"), column)
    metrics: dict[str, Any] = {"format": FORMAT, "test": {}, "copy": {}, "training": training}
    for task, outputs in rewrites:
        for system, lines in (("test", outputs), ("copy", task.sources)):
            scores = scorer.scores(task, lines)
            metrics[system][str(task.direction)] = {name: asdict(s) for name, s in scores.items()}
    write_json(folder.metrics, metrics)


def _write_lines(path: Path, lines: Sequence[str]) -> None:
    write_whole(path, "".join(f"{line}\n" for line in lines))


def _read_lines(path: Path) -> list[str]:
    return path.read_bytes().decode().split("\n")[:-1]
