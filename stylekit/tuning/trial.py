"""One trial. It trains as `run` does, and reports each dev score as it comes."""

import re
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from stylekit.blame import blame
from stylekit.data.corpus import training_text_from_json
from stylekit.data.files import read_json, write_whole
from stylekit.errors import StylekitError, describe
from stylekit.evaluation.scoring import failures
from stylekit.experiments.callbacks import Callback, started_trackers
from stylekit.experiments.experiment import Experiment
from stylekit.hardware import repeatable, seed_everything
from stylekit.recipe.config import Config
from stylekit.recipe.keys import Source
from stylekit.recipe.recipe import recipe_from_table
from stylekit.registry import PluginFile
from stylekit.runs.folder import RunFolder
from stylekit.runs.log import Line
from stylekit.tuning.objective import Objective

Job = dict[str, Any]  # a trial's name, recipe, plugin origins, text file and folder, as JSON
Update = dict[str, Any]  # some fields of a Trial
Report = Callable[[Update, bool], None]  # an update, and whether the trial may be pruned on it


class ReportScores(Callback):
    """Tells the search of each dev score of the trial's own system, and of none of its stages'."""

    def __init__(self, report: Report) -> None:
        self.report = report
        self.total = 0

    def on_train_begin(self, step: int, total: int, stage: str) -> None:
        if not stage:
            self.total = total

    def on_log(self, line: Line, stage: str) -> None:
        if "dev" in line and not stage:
            share = line["step"] / self.total if self.total else 1
            update = {"steps": line["step"], "scores": line["dev"], "share": share}
            # One that has used its steps or its time is past pruning.
            self.report(update, share < 1 and not line.get("pausing"))


def run_trial(
    job: Job, files: Sequence[PluginFile], objective: Objective, report: Report
) -> Update:
    """Train a trial, and return its outcome. It raises only if the process is unfit for more."""
    folder = RunFolder(job["run"])
    try:
        recipe = recipe_from_table(job["name"], job["recipe"], Source(job["name"], folder.path))
        config = recipe.with_files(files).with_origins(job["origins"]).resolve()
        with (
            folder.locked(wait=True),
            repeatable(config.train.threads),
            started_trackers(config, folder.path) as trackers,
        ):
            callbacks = [*trackers, ReportScores(report)]  # that one last, since it may end a trial
            return _train(config, Path(job["data"]), folder, objective, callbacks)
    except Exception as error:
        if folder.path.exists():
            write_whole(folder.path / "error.txt", traceback.format_exc())
        if line := _cuda_error(error):
            # CUDA stays broken for this process. Tune ends a worker that raises, and tries again.
            raise RuntimeError(line) from None
        cause = str(error) if isinstance(error, StylekitError) else blame(error) or describe(error)
        return {"status": "failed", "cause": cause}


def _train(
    config: Config,
    text: Path,
    folder: RunFolder,
    objective: Objective,
    callbacks: Sequence[Callback],
) -> Update:
    seed_everything(config.seed)
    corpus = training_text_from_json(read_json(text))
    experiment = Experiment(config, corpus, folder, callbacks, objective.metrics)
    experiment.fit()
    rewrites = experiment.dev_rewrites()
    experiment.save()
    if not folder.is_paused():
        folder.remove_work()
    note = failures([line for _, outputs in rewrites for line in outputs])
    return {
        "status": "done",
        "scores": experiment.scorer.means(experiment.scorer.metrics, rewrites),
        "steps": experiment.summary["steps"],
        "cause": f"It {note}" if note else "",
    }


def _cuda_error(error: BaseException | None) -> str:
    """The first line of any CUDA error among the causes. Running out of memory is not lasting."""
    while error:
        match = re.search(r"(CUDA|cuDNN) error.*", str(error))
        if match and "out of memory" not in match[0]:
            return match[0]
        error = error.__cause__
    return ""
