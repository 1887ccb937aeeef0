"""Training progress: a live bar on a terminal, and plain lines anywhere else."""

import sys
import time
import unicodedata
from datetime import timedelta
from typing import Any

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from stylekit.fitting import Monitor
from stylekit.reporting.console import make_console


def symbol(name: str) -> str:
    """A statistic that is named after a Greek letter is shown as that letter."""
    try:
        return unicodedata.lookup(f"GREEK SMALL LETTER {name}") if name.islower() else name
    except KeyError:
        return name


def progress_monitor() -> Monitor:
    return LiveProgress() if sys.stderr.isatty() else PlainProgress()


def numbers(values: dict[str, float], digits: int = 3) -> str:
    return "  ".join(
        f"{symbol(name)} {value:,}"
        if isinstance(value, int)
        else f"{symbol(name)} {value:.{digits}f}"
        for name, value in values.items()
    )


class PlainProgress(Monitor):
    def start(self, step: int, total: int) -> None:
        self.first, self.step, self.total, self.started = step, step, total, time.monotonic()

    def advance(self, step: int) -> None:
        self.step = step

    def record(self, line: dict[str, Any]) -> None:
        print(f"{self.position()}  {self.summary(line)}", file=sys.stderr, flush=True)

    def position(self) -> str:
        if self.step == self.first:
            return f"step {self.step}/{self.total}"
        pace = (time.monotonic() - self.started) / (self.step - self.first)
        left = timedelta(seconds=round(pace * (self.total - self.step)))
        return f"step {self.step}/{self.total}  {left} left"

    def summary(self, line: dict[str, Any]) -> str:
        if "dev" in line:
            return f"dev {numbers(line['dev'], digits=2)}"
        return numbers(line["losses"] | line["statistics"])


class LiveProgress(PlainProgress):
    def start(self, step: int, total: int) -> None:
        super().start(step, total)
        self.latest: dict[str, str] = {}
        console = make_console(stderr=True)
        self.live = Live(
            console=console, get_renderable=self.render, refresh_per_second=2, redirect_stdout=False
        )
        self.live.start()

    def record(self, line: dict[str, Any]) -> None:
        self.latest = self.latest | {"dev" if "dev" in line else "losses": self.summary(line)}

    def stop(self) -> None:
        self.live.stop()

    def render(self) -> RenderableType:
        bar = Table.grid(padding=(0, 2))
        bar.add_row(ProgressBar(self.total, self.step, width=30), Text(self.position()))
        return Group(bar, *map(Text, self.latest.values()))
