"""Callbacks follow a run's training. Progress bars, trackers and searches are each one."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from stylekit.contracts.tracker import Tracker
from stylekit.errors import describe
from stylekit.hardware import forked_random_state
from stylekit.recipe.config import Config
from stylekit.runs.log import Line

OnLog = Callable[[int, Mapping[str, float]], None]  # a step, and values such as "losses/transfer"
log = logging.getLogger(__name__)


class Callback:
    """Is told how training goes. Override the methods that you need.

    `stage` is "" for the run's own system. For an inner one it is a path, such as "student/".
    """

    def on_train_begin(self, step: int, total: int, stage: str) -> None:
        """Training starts, or resumes after `step` of its `total` steps."""

    def on_step(self, step: int) -> None:
        """A training step has been taken."""

    def on_log(self, line: Line, stage: str) -> None:
        """A line has been added to log.jsonl."""

    def on_train_end(self) -> None:
        """Training has ended, or failed."""

    def on_test(self, step: int, scores: Mapping[str, Mapping[str, float]]) -> None:
        """The test set has been scored. `scores` is by direction and metric."""


class ForwardLog(Callback):
    """Passes the log and the test scores to a function, such as a tracker's `log`."""

    def __init__(self, label: str, function: OnLog) -> None:
        self.label = label
        self.function = function
        self.failed = False

    def on_log(self, line: Line, stage: str) -> None:
        self._forward(line["step"], {key: line[key] for key in line if key != "step"}, stage)

    def on_test(self, step: int, scores: Mapping[str, Mapping[str, float]]) -> None:
        self._forward(step, scores, "test/")

    def _forward(self, step: int, values: Mapping[str, Any], prefix: str) -> None:
        if self.failed:
            return
        try:
            with forked_random_state():
                self.function(step, dict(_flattened(values, prefix)))
        except Exception as error:  # a lost connection must not cost the run
            log.warning("%s failed, and is told no more: %s", self.label, describe(error))
            self.failed = True


@contextmanager
def started_trackers(config: Config, folder: Path) -> Iterator[list[Callback]]:
    """Start the recipe's trackers, yield a callback for each, and finish them at the end."""
    callbacks: list[Callback] = []
    with ExitStack() as stack:
        for label, part in config.trackers.items():
            with forked_random_state():
                tracker = part()
                tracker.start(config.name, folder, config.to_table())
            stack.callback(_finish, label, tracker)
            callbacks.append(ForwardLog(f"The tracker {label!r}", tracker.log))
        yield callbacks


def _finish(label: str, tracker: Tracker) -> None:
    try:
        tracker.finish()
    except Exception as error:
        log.warning("The tracker %r failed to finish: %s", label, describe(error))


def _flattened(values: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, float]]:
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}/")
        elif not isinstance(value, bool | str):
            yield prefix + name, float(value)
