"""Passing a run's log on to its trackers."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from stylekit.contracts.tracker import Tracker
from stylekit.fitting import Monitor
from stylekit.hardware import forked_random_state
from stylekit.recipe.recipe import Recipe
from stylekit.registry import describe

OnLog = Callable[[int, Mapping[str, float]], None]
log = logging.getLogger(__name__)


@dataclass
class Tracked(Monitor):
    monitor: Monitor
    listeners: dict[str, OnLog]
    prefix: str = ""  # names the stage, whose steps are its own

    def start(self, step: int, total: int) -> None:
        self.monitor.start(step, total)

    def advance(self, step: int) -> None:
        self.monitor.advance(step)

    def record(self, line: dict[str, Any]) -> None:
        self.tell(line["step"], {key: line[key] for key in line if key != "step"})
        self.monitor.record(line)  # last, since it may end a trial

    def stop(self) -> None:
        self.monitor.stop()

    def for_stage(self, name: str) -> Monitor:
        return replace(self, monitor=self.monitor.for_stage(name), prefix=f"{self.prefix}{name}/")

    def tell(self, step: int, values: Mapping[str, Any]) -> None:
        for label, listener in list(self.listeners.items()):
            try:
                with forked_random_state():
                    listener(step, dict(_flat(values, self.prefix)))
            except Exception as error:  # a lost connection must not cost the run
                log.warning("%s failed, and is told no more: %s", label, describe(error))
                del self.listeners[label]


@contextmanager
def tracked(
    recipe: Recipe, folder: Path, monitor: Monitor, on_log: OnLog | None = None
) -> Iterator[Tracked]:
    listeners = {"on_log": on_log} if on_log else {}
    with ExitStack() as stack:
        for label, part in recipe.trackers.items():
            with forked_random_state():
                tracker = part()
                tracker.start(recipe.name, folder, recipe.to_table())
            stack.callback(_finish, label, tracker)
            listeners[f"The tracker {label!r}"] = tracker.log
        yield Tracked(monitor, listeners)


def _finish(label: str, tracker: Tracker) -> None:
    try:
        tracker.finish()
    except Exception as error:
        log.warning("The tracker %r failed to finish: %s", label, describe(error))


def _flat(values: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, float]]:
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{name}/")
        else:
            yield prefix + name, float(value)
