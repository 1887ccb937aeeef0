"""Showing a search's trials: as a live table in a terminal, and otherwise as log lines."""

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
from stylekit.tuning.objective import Tuning
from stylekit.tuning.space import format_value
from stylekit.tuning.trials import Trial, TrialStore

ROWS = 12  # the most trials that are shown
LONGEST = 24  # the most characters of a cell that are shown
GAP = 3  # the width between two columns
log = logging.getLogger(__name__)


def in_order(tuning: Tuning, store: TrialStore) -> list[Trial]:
    """Order the trials: those running, the finished from the best down, and then the rest."""
    running = [trial for trial in store.trials if trial.status == "running"]
    others = [trial for trial in store.trials if trial.status in ("pruned", "failed")]
    return [*running, *store.ranked(tuning.objective), *others]


def cells(tuning: Tuning, trials: Sequence[Trial]) -> list[list[str]]:
    """Return a table of the trials as text: a header, and then a row for each trial."""
    metrics = tuning.objective.metrics
    keys = list(tuning.space.dimensions)
    rows = [["trial", "status", "steps", *metrics, *keys]]
    for trial in trials:
        scores = (f"{trial.scores[name]:.2f}" if trial.scores else "" for name in metrics)
        values = (format_value(trial.point.get(key, "")) for key in keys)
        broken = tuning.objective.broken(trial.scores) if trial.status == "done" else []
        status = f"broke {', '.join(broken)}" if broken else trial.status
        rows.append([str(trial.number), status, str(trial.steps), *scores, *values])
    return rows


class TrialTable:
    """Shows the progress of a search's trials while it runs, and their table at its end."""

    def __init__(self, tuning: Tuning, store: TrialStore) -> None:
        self.tuning = tuning
        self.store = store
        self._live: Live | None = None

    @contextmanager
    def live(self) -> Iterator[None]:
        """Keep a live table on standard error during the context, if that is a terminal."""
        if not sys.stderr.isatty():
            yield
            return
        console = make_console(stderr=True)
        options: Any = {"auto_refresh": False, "transient": True, "redirect_stdout": False}
        with Live(self._grid(console.width), console=console, **options) as self._live:
            self._live.refresh()
            yield

    def update(self, trial: Trial, update: dict[str, Any]) -> None:
        """Show a change in a trial, by redrawing the live table or by logging a line.

        `update` holds the fields that have changed. It has "worker" when the trial starts.
        """
        if trial.status == "failed":
            log.warning("Trial %d failed: %s", trial.number, trial.cause)
        elif update.get("cause"):
            log.warning("Trial %d: %s", trial.number, trial.cause)
        if self._live:
            self._live.update(self._grid(self._live.console.width), refresh=True)
        elif "worker" in update:
            values = "  ".join(f"{key}={format_value(value)}" for key, value in trial.point.items())
            log.info("Trial %d starts: %s", trial.number, values)
        elif trial.status != "failed":
            scores = numbers(trial.scores, digits=2)
            log.info("Trial %d, %s, step %d: %s", trial.number, trial.status, trial.steps, scores)

    def show(self) -> None:
        """Print the final table to standard output."""
        console = make_console()
        console.print(self._grid(console.width))

    def _grid(self, width: int) -> Table:
        """Build a table that fits `width`, leaving any further columns to trials.csv."""
        trials = in_order(self.tuning, self.store)
        header, *rows = cells(self.tuning, trials[:ROWS])
        short_names = [name.removesuffix(".name").rpartition(".")[2] for name in header]
        header = [
            short if short_names.count(short) == 1 else name
            for name, short in zip(header, short_names, strict=True)
        ]
        rows = [[printable(cell)[:LONGEST] for cell in row] for row in rows]
        widths = [max(map(cell_len, column)) + GAP for column in zip(header, *rows, strict=True)]
        shown = sum(total - GAP <= width for total in accumulate(widths))
        grid = make_table(*header[:shown], labels=2)
        for row in rows:
            grid.add_row(*row[:shown])
        statuses = [trial.status for trial in trials]
        counts = ", ".join(
            f"{statuses.count(status)} {status}" for status in dict.fromkeys(statuses)
        )
        grid.caption = counts + (
            "; the other keys are in trials.csv" if shown < len(header) else ""
        )
        grid.caption_justify = "left"
        return grid
