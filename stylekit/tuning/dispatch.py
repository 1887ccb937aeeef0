"""Ray Tune's part: it runs the trials that a study hands out, under ASHA."""

import copy
import json
import os
import shutil
import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import Searcher

from stylekit.errors import StylekitError
from stylekit.recipe.settings import TuneSettings
from stylekit.tuning import worker
from stylekit.tuning.objective import Objective
from stylekit.tuning.runners import Work
from stylekit.tuning.trials import Trial

RETRIES = 3  # of a trial whose worker dies


class _Unshared(BaseException):
    """A worker lacks the storage, as every later trial there would. Tune lets this one through."""


class _Link:
    """Tune pickles its searcher and callbacks in order to resume. The store does that here."""

    work: Work
    trials: dict[str, Trial]  # by Tune's id

    def __getstate__(self) -> dict[str, Any]:
        return {}


class _Source(_Link, Searcher):
    def suggest(self, trial_id: str) -> Any:
        if not (found := self.work.next_job()):
            return Searcher.FINISHED
        self.trials[trial_id], job = found
        return {"job": json.dumps(job)}

    def on_trial_complete(self, *_: Any, **__: Any) -> None: ...

    def save(self, checkpoint_path: str) -> None: ...

    def save_to_dir(self, *_: Any, **__: Any) -> None: ...


class _Listener(_Link, tune.Callback):
    def on_trial_result(self, trial: Any, result: dict[str, Any], **_: Any) -> None:
        if "unreadable" in (update := json.loads(result["update"])):
            raise _Unshared(update["unreadable"])
        self.work.on_result(self.trials[trial.trial_id], update)

    def on_trial_complete(self, trial: Any, **_: Any) -> None:
        if (own := self.trials[trial.trial_id]).status == "running":
            self.work.on_result(own, {"status": "pruned"})

    def on_trial_error(self, trial: Any, **_: Any) -> None:
        reason = str(trial.get_error()).strip().rpartition("\n")[2][:400]
        cause = f"Its worker failed {RETRIES + 1} times. Ray says: {reason}"
        self.work.on_result(self.trials[trial.trial_id], {"status": "failed", "cause": cause})


class _PatientASHA(ASHAScheduler):
    """Spares a trial that would make up its gap within two more scores, at its present pace.

    A trial with a high learning rate trails until the schedule has lowered it, and may then win.
    """

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.latest: dict[str, float] = {}

    def on_trial_result(self, controller: Any, trial: Any, result: dict[str, Any]) -> str:
        if (value := result.get("value")) is None:
            return self.CONTINUE
        gain = max(0.0, value - self.latest.get(trial.trial_id, value))
        self.latest[trial.trial_id] = value
        # A copy is asked, so that later trials are set against what this one really scored.
        hopeful = result | {"value": value + 2 * gain}
        verdict = ASHAScheduler.on_trial_result(copy.deepcopy(self), controller, trial, hopeful)
        super().on_trial_result(controller, trial, result)
        return verdict


def run_on_ray(
    work: Work,
    asha: ASHAScheduler | None,
    needs: dict[str, float],
    slots: int,
    scratch: Path,
    cache: Path | None,
) -> None:
    """Run a search's trials on the Ray that this process has joined.

    Args:
        work: Hands out the trials, and takes their reports.
        asha: What prunes them, if anything does.
        needs: The CPUs and GPUs of each trial.
        slots: The most trials at a time.
        scratch: A folder for Tune's own files, which is removed afterwards.
        cache: The cache that a cluster's workers share.
    """
    os.environ.update(  # `connected` puts these back
        RAY_AIR_NEW_OUTPUT="0",  # which prints even with verbose=0
        TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1",
        TUNE_DISABLE_SIGINT_HANDLER="1",
        TUNE_DISABLE_STRICT_METRIC_CHECKING="1",  # not every report is for ASHA
        TUNE_MAX_PENDING_TRIALS_PG=str(slots),  # or workers would start one after another
    )
    source = _Source()
    listener = _Listener()
    source.work = listener.work = work
    source.trials = listener.trials = {}
    trainable = tune.with_parameters(
        worker.work, files=work.files, objective=work.objective, cache=cache
    )
    shutil.rmtree(scratch, ignore_errors=True)
    tuner = tune.Tuner(
        tune.with_resources(trainable, needs),
        tune_config=tune.TuneConfig(
            search_alg=source,
            scheduler=asha,
            num_samples=-1,
            max_concurrent_trials=slots,
            reuse_actors=True,  # so that a worker imports torch once
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name=scratch.name,
            storage_path=str(scratch.parent),
            callbacks=[listener],
            failure_config=tune.FailureConfig(max_failures=RETRIES),
            verbose=0,
        ),
    )
    with warnings.catch_warnings(), redirect_stdout(sys.stderr):  # Ray prints when a worker dies
        warnings.filterwarnings("ignore", module="ray")
        try:
            tuner.fit()
        except _Unshared as error:
            raise StylekitError(
                f"A worker cannot read {error}. Set tune.storage to a folder that every node has "
                "at the same path, and add --resume."
            ) from None
    shutil.rmtree(scratch, ignore_errors=True)


def make_asha(
    settings: TuneSettings, objective: Objective, trials: Sequence[Trial]
) -> ASHAScheduler:
    """Return the pruner. Its clock is the share of a trial's steps, since budgets may differ."""
    asha = _PatientASHA(
        time_attr="progress",
        metric="value",
        mode="max",
        max_t=1,
        grace_period=settings.grace,
        reduction_factor=settings.reduction,
    )
    for trial in trials:  # a resumed search judges by the earlier trials too
        if trial.status != "running":
            earlier = SimpleNamespace(trial_id=trial.name)
            asha.on_trial_add(None, earlier)
            for share, scores in trial.curve:
                asha.on_trial_result(
                    None, earlier, {"progress": share, "value": objective.value(scores)}
                )
    return asha
