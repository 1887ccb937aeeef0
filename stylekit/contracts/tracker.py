"""A tracker is given a run's training log, and then its test scores."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any


class Tracker(ABC):
    """Built as `Tracker(*, options)`, which opens nothing. Only `log` must be defined."""

    def start(self, name: str, folder: Path, recipe: Mapping[str, Any]) -> None:  # noqa: B027
        """Called again on resuming. `folder` is the run's, and `recipe` has every default."""

    @abstractmethod
    def log(self, step: int, values: Mapping[str, float]) -> None:
        """The names are such as losses/transfer, dev/bleu and test/kjv-asv/bleu.

        A resumed run gives the steps since its last checkpoint again.
        """

    def finish(self) -> None:  # noqa: B027
        """Called at the end, even if the run has failed."""
