"""The files of a run folder. docs/runs.md describes them."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from stylekit.contracts.system import System
from stylekit.data.files import PARTIAL, write_json
from stylekit.data.names import fitted_name
from stylekit.errors import StylekitError
from stylekit.runs import migrate

TEMPORARY = "stylekit-result-"  # starts the name of a folder that lasts only as long as its Result
CHECKPOINT = "checkpoint.safetensors"  # a network's, in the folder for its work


class RunFolder:
    """The folder that `run`, `evaluate` or `score` writes. It need not exist yet."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.manifest = self.path / "manifest.json"  # written first: it marks the folder as taken
        self.recipe = self.path / "recipe.toml"
        self.plugins = self.path / "plugins"
        self.seen = self.path / "seen.safetensors"
        self.rerankers = self.path / "rerankers.zip"
        self.guides = self.path / "guides.json"  # the judges that guided the system, if any
        self.log = self.path / "log.jsonl"
        self.weights = self.path / "model.safetensors"  # if the system is a network
        self.fitted = self.path / "fitted.json"  # marks the system as saved whole
        self.network_facts = self.path / "network.json"  # beside the weights of a [model]
        self.outputs = self.path / "outputs"
        self.attention = self.path / "attention.json"
        self.strength_sweep = self.path / "dial.json"
        self.style_vectors = self.path / "style_vectors.json"
        self.statistics = self.path / "statistics.json"
        self.metrics = self.path / "metrics.json"  # marks the run as finished
        self.report = self.path / "report.html"
        self.baselines = self.path / "baselines"  # a run folder for each of the `baselines`

    @property
    def saved(self) -> Path:
        """The folder that holds what the system's `save` wrote."""
        return self.path if self.read_manifest()["saved_in"] == "." else self.path / "system"

    @property
    def work(self) -> Path:
        """The folder for the system's checkpoints and stages, until the run is finished."""
        at_top = self.manifest.exists() and self.read_manifest()["work_in"] == "."
        return self.path if at_top else self.path / "work"

    def output(self, split: str, direction: str, role: str = "") -> Path:
        """Return the file of rewrites, or that beside it with a role such as `source`."""
        return self.outputs / fitted_name(".".join(filter(None, [split, direction, role, "txt"])))

    def read_manifest(self) -> dict[str, Any]:
        """Read manifest.json, in today's format."""
        if not self.manifest.is_file():
            raise StylekitError(f"{self.path} is not a run folder: it has no {self.manifest.name}.")
        return migrate.read_manifest(self.manifest)

    def read_fitted(self) -> dict[str, Any] | None:
        """Return the saved system's "files" and how its "training" went, if it is saved."""
        return migrate.read_fitted(self.fitted) if self.manifest.exists() else None

    def is_paused(self) -> bool:
        """Say whether the saved system stopped short of its planned steps, and so could go on."""
        fitted = self.read_fitted()
        return bool(fitted and fitted["training"]["steps"] != fitted["training"]["planned_steps"])

    def lost_files(self) -> list[Path]:
        """List the files that the system saved, and that are no longer there."""
        fitted = self.read_fitted()
        files = [self.saved / name for name in fitted["files"]] if fitted else []
        return [file for file in files if not file.exists()]

    def save_system(self, system: System, training: dict[str, Any]) -> None:
        """Store what the system has learnt, and how its training went."""
        partial = self.path / f".system{PARTIAL}"
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        system.save(partial)
        self.fitted.unlink(missing_ok=True)
        saved = self.saved
        saved.mkdir(exist_ok=True)
        files = []
        for entry in sorted(partial.rglob("*")):
            name = entry.relative_to(partial).as_posix()
            if entry.is_dir():
                (saved / name).mkdir(exist_ok=True)
            else:
                entry.replace(saved / name)
                files.append(name)
        shutil.rmtree(partial)
        write_json(self.fitted, {"format": migrate.FORMAT, "files": files, "training": training})

    def remove_work(self) -> None:
        """Remove the checkpoints, once there is nothing left to resume."""
        work = self.work
        if work == self.path:
            (work / CHECKPOINT).unlink(missing_ok=True)
        else:
            shutil.rmtree(work, ignore_errors=True)

    def remove_system(self) -> None:
        """Remove what the system has learnt and its checkpoints, but not the record or the log."""
        self.remove_work()
        for file in (self.fitted, self.weights):
            file.unlink(missing_ok=True)
        shutil.rmtree(self.path / "system", ignore_errors=True)

    def check_empty(self, for_run: bool = False) -> None:
        """Refuse a folder with a file that a new result, or a whole run, would replace."""
        own = [path for path in vars(self).values() if path not in (self.path, self.baselines)]
        if for_run:
            own += [self.path / name for name in ("system", "work", "vocabularies", "network.json")]
        for path in own:
            if path.exists():
                raise StylekitError(f"This would replace {path}. Choose another folder with --out.")

    def require(self, file: Path, consequence: str) -> None:
        """Refuse to go on without one of the folder's files, and say what its loss means."""
        if not file.exists():
            raise StylekitError(
                f"{self.path} has lost its {file.relative_to(self.path)}, {consequence}. "
                "Put the file back, or train again into another folder with --out."
            )

    @contextmanager
    def locked(self, wait: bool = False) -> Iterator[None]:
        """Keep other processes out. The operating system frees the lock if this one is killed."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path / ".lock")
        try:
            lock.acquire(timeout=120 if wait else 0)
        except filelock.Timeout as error:
            raise StylekitError(f"Another process is using {self.path}.") from error
        try:
            for folder in (self.path, self.plugins, self.outputs):
                for leftover in filter(Path.is_file, folder.glob(f".*{PARTIAL}")):
                    leftover.unlink()
            yield
        finally:
            lock.release()
