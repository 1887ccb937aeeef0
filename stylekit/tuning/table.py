"""The trials in the terminal: a live table, or plain lines where there is no terminal."""

import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

from rich.cells import cell_len
from rich.live import Live
from rich.table import Table

from stylekit.reporting.console import make_console, printable
from stylekit.reporting.progress import numbers
from stylekit.reporting.terminal import make_table
from stylekit.tuning.settings import Tuning
from stylekit.tuning.space import spelt
from stylekit.tuning.trials import Trial, TrialStore

ROWS, LONGEST, GAP = 12, 24, 3
log = logging.getLogger(__name__)


def in_order(tuning: Tuning, store: TrialStore) -> list[Trial]:
    """Those that are running, those that are done from the best down, and then the others."""
    running = [trial for trial in store.trials if trial.status == "running"]
    others = [trial for trial in store.trials if trial.status in ("pruned", "failed")]
    return [*running, *store.ranked(tuning.objective), *others]


def cells(tuning: Tuning, trials: Sequence[Trial]) -> list[list[str]]:
    """A header, and a row for each trial."""
    metrics, keys = tuning.objective.metrics, list(tuning.space.dimensions)
    rows = [["trial", "status", "steps", *metrics, *keys]]
    for trial in trials:
        scores = (f"{trial.scores[name]:.2f}" if trial.scores else "" for name in metrics)
        values = (spelt(trial.point.get(key, "")) for key in keys)
        rows.append([str(trial.number), trial.status, str(trial.steps), *scores, *values])
    return rows


class TrialTable:
    def __init__(self, tuning: Tuning, store: TrialStore) -> None:
        self.tuning, self.store = tuning, store
        self._live: Live | None = None

    @contextmanager
    def live(self) -> Iterator[None]:
        if not sys.stderr.isatty():
            yield
            return
        console = make_console(stderr=True)
        options: Any = {"auto_refresh": False, "transient": True, "redirect_stdout": False}
        with Live(self._grid(console.width), console=console, **options) as self._live:
            self._live.refresh()
            yield

    def update(self, trial: Trial, update: dict[str, Any]) -> None:
        if trial.status == "failed":
            log.warning("Trial %d failed: %s", trial.number, trial.cause)
        elif update.get("cause"):
            log.warning("Trial %d: %s", trial.number, trial.cause)
        if self._live:
            self._live.update(self._grid(self._live.console.width), refresh=True)
        elif "worker" in update:
            values = "  ".join(f"{key}={spelt(value)}" for key, value in trial.point.items())
            log.info("Trial %d starts: %s", trial.number, values)
        elif trial.status != "failed":
            scores = numbers(trial.scores, digits=2)
            log.info("Trial %d, %s, step %d: %s", trial.number, trial.status, trial.steps, scores)

    def show(self) -> None:
        console = make_console()
        console.print(self._grid(console.width))

    def _grid(self, width: int) -> Table:
        """The keys that do not fit are left to trials.csv."""
        trials = in_order(self.tuning, self.store)
        header, *rows = cells(self.tuning, trials[:ROWS])
        ends = [name.removesuffix(".name").rpartition(".")[2] for name in header]
        header = [
            end if ends.count(end) == 1 else name for name, end in zip(header, ends, strict=True)
        ]
        rows = [[printable(cell)[:LONGEST] for cell in row] for row in rows]
        widths = [max(map(cell_len, column)) + GAP for column in zip(header, *rows, strict=True)]
        shown = sum(total - GAP <= width for total in accumulate(widths))
        grid = make_table(*header[:shown], labels=2)
        for row in rows:
            grid.add_row(*row[:shown])
        statuses = [trial.status for trial in trials]
        counts = ", ".join(f"{statuses.count(each)} {each}" for each in dict.fromkeys(statuses))
        grid.caption = counts + (
            "; the other keys are in trials.csv" if shown < len(header) else ""
        )
        grid.caption_justify = "left"
        return grid
