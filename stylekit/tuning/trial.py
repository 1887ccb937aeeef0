"""One trial. It trains as `run` does, and reports each dev score as it comes."""

import re
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from stylekit.data.files import write_whole
from stylekit.errors import StylekitError
from stylekit.evaluation.scoring import failures
from stylekit.experiments.experiment import ModelExperiment, experiment_for
from stylekit.experiments.tracking import tracked
from stylekit.fitting import Monitor
from stylekit.hardware import repeatable, seed_everything
from stylekit.recipe.layers import Layer
from stylekit.recipe.recipe import Recipe
from stylekit.registry import PluginFile, blame, describe
from stylekit.runs.folder import RunFolder
from stylekit.tuning.settings import Objective
from stylekit.tuning.storage import read_corpus, read_prepared

Job = dict[str, Any]  # a trial's recipe and its folders, as JSON
Update = dict[str, Any]  # some fields of a Trial
Report = Callable[[Update, bool], None]  # and whether the trial may be pruned on it


class Reporter(Monitor):
    def __init__(self, report: Report) -> None:
        self.report = report

    def start(self, step: int, total: int) -> None:
        self.total, self.stopped = total, False

    def stop(self) -> None:
        self.stopped = True

    def record(self, line: dict[str, Any]) -> None:
        if "dev" in line:
            share = line["step"] / self.total if self.total else 1
            update = {"steps": line["step"], "scores": line["dev"], "share": share}
            # One that has used its steps or its time is past pruning.
            self.report(update, share < 1 and not self.stopped)

    def for_stage(self, name: str) -> Monitor:
        return Monitor()  # a stage's scores are not the trial's


def run_trial(
    job: Job, files: Sequence[PluginFile], objective: Objective, report: Report
) -> Update:
    """A failure is returned and not raised, unless it leaves the process unfit for more."""
    folder = RunFolder(job["run"])
    try:
        for file in files:
            file.load()
        layers = [Layer(job["recipe"], job["name"], folder.path)]
        recipe = Recipe(job["name"], layers, files, job["origins"], edition=job["edition"])
        with (
            folder.locked(wait=True),
            repeatable(recipe.train.threads),
            tracked(recipe, folder.path, Reporter(report)) as monitor,
        ):
            return _train(recipe, Path(job["data"]), folder, objective, monitor)
    except Exception as error:
        if folder.path.exists():
            write_whole(folder.path / "error.txt", traceback.format_exc())
        if line := _cuda_error(error):
            # CUDA stays broken for this process. Tune ends a worker that raises, and tries again.
            raise RuntimeError(line) from None
        cause = str(error) if isinstance(error, StylekitError) else blame(error) or describe(error)
        return {"status": "failed", "cause": cause.partition("\nSet STYLEKIT_DEBUG")[0]}


def _train(
    recipe: Recipe, data: Path, folder: RunFolder, objective: Objective, monitor: Monitor
) -> Update:
    seed_everything(recipe.seed)
    corpus, content = read_corpus(data)
    experiment = experiment_for(recipe)(recipe, corpus, folder, monitor, objective.metrics)
    if isinstance(experiment, ModelExperiment):
        experiment.system.prepared = read_prepared(
            data, corpus, content, experiment.system.features
        )
    experiment.fit()
    rewrites = experiment.dev_rewrites()
    experiment.save()
    note = failures([line for _, outputs in rewrites for line in outputs])
    return {
        "status": "done",
        "scores": experiment.scorer.means(experiment.scorer.metrics, rewrites),
        "steps": experiment.training["steps"],
        "cause": f"It {note}" if note else "",
    }


def _cuda_error(error: BaseException | None) -> str:
    """Its first line, if one is among the causes. Running out of memory is not lasting."""
    while error:
        found = re.search(r"(CUDA|cuDNN) error.*", str(error))
        if found and "out of memory" not in found[0]:
            return found[0]
        error = error.__cause__
    return ""
