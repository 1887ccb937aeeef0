"""The one folder that the search and its workers share: text, files, and the trials' runs."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from stylekit.data.files import key_digest, whole_folder
from stylekit.recipe.config import Config
from stylekit.runs.folder import RunFolder
from stylekit.tuning.trials import Trial


@dataclass(frozen=True)
class Storage:
    """The places within the shared folder."""

    path: Path

    @property
    def cache(self) -> Path:
        """The cache that a cluster's workers share, so that tags and helpers are made once."""
        return self.path / "cache"

    def run(self, trial: Trial) -> RunFolder:
        """Return a trial's run folder."""
        return RunFolder(self.path / trial.name)

    def text(self, config: Config) -> Path:
        """Return the file of a dataset's train and dev splits. No trial can see the test split."""
        return self.path / "data" / key_digest(config.to_table("dataset"))[:16] / "text.json"

    def copy(self, path: Path) -> Path:
        """Copy a file or a folder that a recipe names to where workers can read it."""
        if not path.exists():
            return path
        folder = self.path / "files" / key_digest(str(path))[:16]
        if not folder.exists():
            with whole_folder(folder) as partial:
                if not path.is_dir():
                    shutil.copy(path, partial)
                else:  # a run that `init_from` names has test text beside its weights
                    run = RunFolder(path)
                    tested = run.outputs, run.attention, run.statistics, run.metrics, run.report
                    names = [file.name for file in tested if run.manifest.exists()]
                    ignore = shutil.ignore_patterns(*names)
                    shutil.copytree(path, partial / path.name, ignore=ignore)
        return folder / path.name
