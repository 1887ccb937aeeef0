"""What is known of each trial. It is all in search.json, so a search resumes from that alone."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from stylekit.data.files import write_json
from stylekit.tuning.objective import Objective
from stylekit.tuning.space import Point

Scores = dict[str, float]


@dataclass
class Trial:
    """One point of the space, and how its training has gone."""

    number: int  # from 1, in the order of proposal
    point: Point  # its value of each searched key
    status: Literal["running", "done", "pruned", "failed"] = "running"
    # Greedy dev scores on the way, each after its share of the trial's steps.
    curve: list[tuple[float, Scores]] = field(default_factory=list)
    scores: Scores = field(default_factory=dict)  # the final ones, or the last on the curve
    steps: int = 0  # taken so far
    seconds: float = 0.0  # spent so far
    cause: str = ""  # of a failure, or of a score that may mislead
    worker: dict[str, Any] = field(default_factory=dict)  # its node and its share of it

    @property
    def name(self) -> str:
        """The name of its folder."""
        return f"trial-{self.number}"


@dataclass
class TrialStore:
    """A search's search.json."""

    path: Path
    record: dict[str, Any]  # how the search was made: its "recipe", and what a manifest has of one
    storage: str  # the name of the search's own folder in the shared storage
    trials: list[Trial]

    def save(self) -> None:
        """Write the file in one move."""
        trials = [asdict(trial) for trial in self.trials]
        write_json(self.path, self.record | {"storage": self.storage, "trials": trials})

    def ranked(self, objective: Objective) -> list[Trial]:
        """Return the trials that trained to the end, best first."""
        done = [trial for trial in self.trials if trial.status == "done"]
        return sorted(done, key=lambda trial: -objective.value(trial.scores))
