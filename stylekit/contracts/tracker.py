"""The contract for experiment trackers, such as TensorBoard."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any


class Tracker(ABC):
    """Receives a run's training log, and then its test scores.

    A subclass is built as `Tracker(*, options)`. Its constructor must open nothing. Only `log` must
    be defined.
    """

    def start(self, name: str, folder: Path, recipe: Mapping[str, Any]) -> None:  # noqa: B027
        """Begin tracking a run. It is called again when the run resumes.

        Args:
            name: The run's name.
            folder: The run's folder.
            recipe: The run's recipe, with every default filled in.
        """

    @abstractmethod
    def log(self, step: int, values: Mapping[str, float]) -> None:
        """Record one step's values, with names such as losses/transfer and dev/bleu.

        Test scores have names such as test/kjv-asv/bleu. A resumed run logs the steps since its
        last checkpoint again.
        """

    def finish(self) -> None:  # noqa: B027
        """Close whatever `start` opened. It is called at the end, even if the run has failed."""
