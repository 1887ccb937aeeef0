"""What is known of each trial. It is all in search.json, so a search resumes from that alone."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from stylekit.data.files import write_json
from stylekit.recipe.recipe import Recipe
from stylekit.registry import Origins
from stylekit.runs.folder import FORMAT, read_versioned
from stylekit.runs.resuming import changed_keys, refuse_changes
from stylekit.runs.upgrades import with_new_defaults
from stylekit.tuning.settings import Objective
from stylekit.tuning.space import Point

Scores = dict[str, float]


@dataclass
class Trial:
    number: int
    point: Point
    status: Literal["running", "done", "pruned", "failed"] = "running"
    # Greedy dev scores on the way, each after its share of the trial's steps.
    curve: list[tuple[float, Scores]] = field(default_factory=list)
    scores: Scores = field(default_factory=dict)  # the final ones, or the last on the curve
    steps: int = 0
    seconds: float = 0.0
    cause: str = ""  # of a failure, or of a score that may mislead
    worker: dict[str, Any] = field(default_factory=dict)  # its node and its share of it

    @property
    def name(self) -> str:
        return f"trial-{self.number}"


class TrialStore:
    def __init__(
        self,
        path: Path,
        identity: dict[str, Any],
        may_change: set[str],
        recipe: Recipe,
        origins: Origins,
    ) -> None:
        """`identity` is what a resumed search must share with the stored one."""
        self.path, self.identity = path, identity
        self.made_with = {"edition": recipe.edition, "origins": origins}
        self.trials: list[Trial] = []
        self.storage = ""  # the name of this search's own folder in the shared storage
        if not path.exists():
            return
        stored = read_versioned(path)
        if not any(trial["status"] == "done" for trial in stored["trials"]):
            may_change = may_change | {"tune.storage"}  # it holds no winner yet
        before, now = (with_new_defaults(x, recipe.scope) for x in (stored["search"], identity))
        changes = list(changed_keys(before, now, may_change))
        refuse_changes(path.parent, "search", changes)
        self.trials, self.storage = [Trial(**each) for each in stored["trials"]], stored["storage"]

    def save(self) -> None:
        content = {"format": FORMAT, "search": self.identity, "storage": self.storage}
        write_json(self.path, content | self.made_with | {"trials": [*map(asdict, self.trials)]})

    def ranked(self, objective: Objective) -> list[Trial]:
        """The trials that trained to the end, best first."""
        done = [trial for trial in self.trials if trial.status == "done"]
        return sorted(done, key=lambda trial: -objective.value(trial.scores))
