"""What a runner of trials is given, and the one that needs no Ray."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from stylekit.registry import PluginFile
from stylekit.tuning.objective import Objective
from stylekit.tuning.trial import Job, Update, run_trial
from stylekit.tuning.trials import Trial


@dataclass(frozen=True)
class Work:
    """A search, as a runner of trials sees it."""

    next_job: Callable[[], tuple[Trial, Job] | None]  # the next trial to start, if any is left
    on_result: Callable[[Trial, Update], None]  # takes what a trial reports
    files: Sequence[PluginFile]  # the recipe's local plugins
    objective: Objective


def run_in_process(work: Work) -> None:
    """Run one trial after another in this process, each to its end."""

    def report(trial: Trial, update: Update, prunable: bool = False) -> None:
        work.on_result(trial, update)

    while found := work.next_job():
        trial, job = found
        report(trial, {"worker": {"pid": os.getpid(), "gpus": []}})
        report(trial, run_trial(job, work.files, work.objective, partial(report, trial)))
