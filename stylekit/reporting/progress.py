"""Training progress: a live bar on a terminal, and plain lines anywhere else."""

import sys
import time
import unicodedata
from datetime import timedelta

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from stylekit.experiments.callbacks import Callback
from stylekit.reporting.console import make_console
from stylekit.runs.log import Line


def symbol(name: str) -> str:
    """Return a statistic's name, or the Greek letter that it spells, such as α."""
    try:
        return unicodedata.lookup(f"GREEK SMALL LETTER {name}") if name.islower() else name
    except KeyError:
        return name


def progress_callback() -> Callback:
    """Return the callback that shows training progress on standard error."""
    return LiveProgress() if sys.stderr.isatty() else PlainProgress()


def numbers(values: dict[str, float], digits: int = 3) -> str:
    """Put named numbers on one line."""
    return "  ".join(
        f"{symbol(name)} {value:,}"
        if isinstance(value, int)
        else f"{symbol(name)} {value:.{digits}f}"
        for name, value in values.items()
    )


class PlainProgress(Callback):
    """Prints each line of the log, for a file or a job's output."""

    def on_train_begin(self, step: int, total: int, stage: str) -> None:
        self.step = step
        self.total = total
        self.first = step + 1  # the pace is timed from the end of this step
        self.started = time.monotonic()

    def on_step(self, step: int) -> None:
        self.step = step

    def on_log(self, line: Line, stage: str) -> None:
        print(f"{self._position()}  {_summary(line)}", file=sys.stderr, flush=True)

    def _position(self) -> str:
        if self.step <= self.first:
            return f"step {self.step}/{self.total}"
        pace = (time.monotonic() - self.started) / (self.step - self.first)
        left = timedelta(seconds=round(pace * (self.total - self.step)))
        return f"step {self.step}/{self.total}  {left} left"


class LiveProgress(PlainProgress):
    """Keeps a bar on a terminal, above the latest losses and dev scores."""

    def on_train_begin(self, step: int, total: int, stage: str) -> None:
        super().on_train_begin(step, total, stage)
        self.latest: dict[str, str] = {}
        self.live = Live(
            console=make_console(stderr=True),
            get_renderable=self._render,
            refresh_per_second=2,
            redirect_stdout=False,
        )
        self.live.start()

    def on_log(self, line: Line, stage: str) -> None:
        # A new dict, because another thread draws from the old one.
        self.latest = self.latest | {"dev" if "dev" in line else "losses": _summary(line)}

    def on_train_end(self) -> None:
        self.live.stop()

    def _render(self) -> RenderableType:
        bar = Table.grid(padding=(0, 2))
        bar.add_row(ProgressBar(self.total, self.step, width=30), Text(self._position()))
        return Group(bar, *map(Text, self.latest.values()))


def _summary(line: Line) -> str:
    if "dev" in line:
        return f"dev {numbers(line['dev'], digits=2)}"
    return numbers(line["losses"] | line["statistics"])
