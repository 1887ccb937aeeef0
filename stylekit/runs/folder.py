"""The files of a run folder. docs/runs.md describes the format."""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

from stylekit.data.corpus import Direction
from stylekit.data.files import PARTIAL, read_json
from stylekit.errors import StylekitError

FORMAT = 1
TEMPORARY = "stylekit-result-"  # starts the name of a folder that lasts only as long as its Result
log = logging.getLogger(__name__)


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.manifest = self.path / "manifest.json"  # written first: it marks the folder as taken
        self.recipe = self.path / "recipe.toml"
        self.plugins = self.path / "plugins"
        self.vocabularies = self.path / "vocabularies"
        self.seen = self.path / "seen.safetensors"
        self.rerankers = self.path / "rerankers.zip"
        self.log = self.path / "log.jsonl"
        self.checkpoint = self.path / "checkpoint.safetensors"
        self.weights = self.path / "model.safetensors"
        self.outputs = self.path / "outputs"
        self.attention = self.path / "attention.json"
        self.dial = self.path / "dial.json"
        self.statistics = self.path / "statistics.json"
        self.report = self.path / "report.html"
        self.metrics = self.path / "metrics.json"  # marks the run as finished

    @property
    def system(self) -> Path:
        """What a [system] has saved."""
        return self.path / "system"

    @property
    def fitted(self) -> Path:
        """How its training went. It marks `system` as whole."""
        return self.path / "fitted.json"

    @property
    def work(self) -> Path:
        """Its checkpoints and stages, until the run is finished."""
        return self.path / "work"

    @property
    def baselines(self) -> Path:
        """A run folder for each of the recipe's `baselines`."""
        return self.path / "baselines"

    @property
    def network(self) -> Path:
        """In place of a manifest, for a network that is a stage."""
        return self.path / "network.json"

    def output(self, split: str, direction: Direction, role: str = "") -> Path:
        """The rewrites, or the file beside them with a role such as `source` or `reference0`."""
        return self.outputs / ".".join(filter(None, [split, str(direction), role, "txt"]))

    def check_empty(self, for_system: bool = False) -> None:
        """Refuses a folder with a file that a new result would replace."""
        further = [self.system, self.fitted, self.work] if for_system else []
        for path in [*vars(self).values(), *further]:
            if path != self.path and path.exists():
                raise StylekitError(f"This would replace {path}. Choose another folder with --out.")

    def require(self, file: Path, consequence: str) -> None:
        if not file.exists():
            raise StylekitError(
                f"{self.path} has lost its {file.name}, {consequence}. "
                "Put the file back, or train again into another folder with --out."
            )

    def read_manifest(self) -> dict[str, Any]:
        if not self.manifest.is_file():
            raise StylekitError(f"{self.path} is not a run folder: it has no {self.manifest.name}.")
        return read_versioned(self.manifest)

    @contextmanager
    def locked(self, wait: bool = False) -> Iterator[None]:
        """Keeps other processes out. The system frees the lock if this one is killed."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path / ".lock")
        try:
            lock.acquire(timeout=120 if wait else 0)
        except filelock.Timeout as error:
            raise StylekitError(f"Another process is using {self.path}.") from error
        try:
            for folder in (self.path, self.plugins, self.vocabularies, self.outputs):
                for leftover in folder.glob(f".*{PARTIAL}"):
                    leftover.unlink()
            yield
        finally:
            lock.release()


class _Stored(dict[str, Any]):
    path: Path

    def __missing__(self, key: str) -> Any:
        raise StylekitError(f"{self.path} is damaged: it has no {key!r}.")


def read_versioned(path: Path) -> dict[str, Any]:
    content = read_json(path)
    version = content.get("format") if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise StylekitError(f"{path} was not written by stylekit: it has no format number.")
    if version > FORMAT:
        raise StylekitError(
            f"{path} has format {version}, and this stylekit reads up to {FORMAT}. Upgrade it."
        )
    stored = _Stored(content)
    stored.path = path
    return stored


def cut_log(path: Path, size: int) -> None:
    """Drops the lines written after a checkpoint, which the resumed run will write again."""
    kept = path.read_bytes()[:size] if path.exists() else b""
    if len(kept) < size:
        log.warning("%s has lost its end, so the report's curves will have a gap.", path)
    if path.exists():
        os.truncate(path, kept.rfind(b"\n") + 1)


def read_log(path: Path) -> list[dict[str, Any]]:
    """The lines that are whole. They only draw curves, so their loss must not cost the run."""
    lines = []
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(ValueError, TypeError):
            if "step" in (values := json.loads(line)):
                lines.append(values)
    return lines
