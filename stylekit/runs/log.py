"""log.jsonl: a line of JSON for each report of the losses, and for each dev score."""

import json
import logging
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from stylekit.data.files import write_whole

Line = dict[str, Any]  # a "step", with "losses" and "statistics" or with "dev"
log = logging.getLogger(__name__)


def read_log(path: Path) -> list[Line]:
    """Return the lines that are whole. They only draw curves, so a lost one costs nothing else."""
    lines = []
    for text in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(ValueError, TypeError):
            line = json.loads(text)
            if "step" in line:
                lines.append(line)
    return lines


def append_line(path: Path, line: Line) -> None:
    """Add a line to the log."""
    with path.open("ab") as file:
        file.write(json.dumps(line).encode() + b"\n")


def rewind_log(path: Path, step: int) -> None:
    """Drop the lines from `step` on, which a resumed run is about to write again."""
    if path.exists() and path.read_bytes()[-1:] not in (b"", b"\n"):
        log.warning("%s has lost its end, so the report's curves will have a gap.", path)
    kept = [line for line in read_log(path) if "stage" in line or line["step"] < step]
    _write(path, [line for line in kept if not line.get("pausing")])


def add_stage(path: Path, stage: str, stage_log: Path) -> None:
    """Copy a finished stage's log into the run's, so that the report has its curves by name."""
    lines = [line for line in read_log(path) if line.get("stage") != stage]
    for line in read_log(stage_log):
        for kind in {"losses", "statistics", "dev"} & line.keys():
            line[kind] = {f"{stage}.{name}": value for name, value in line[kind].items()}
        lines.append(line | {"stage": stage})
    _write(path, lines)


def _write(path: Path, lines: Iterable[Line]) -> None:
    write_whole(path, "".join(json.dumps(line) + "\n" for line in lines))
