"""Ray Tune's part: it runs the trials that the search hands out, under ASHA."""

import json
import os
import shutil
import sys
import warnings
from contextlib import redirect_stdout
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import Searcher

from stylekit.errors import StylekitError
from stylekit.tuning.trials import Trial
from stylekit.tuning.worker import run_trial

if TYPE_CHECKING:
    from stylekit.tuning.search import Search

RETRIES = 3  # of a trial whose worker dies


class _Unshared(BaseException):
    """A worker lacks the storage, as every later trial there would. Tune lets this one through."""


class _Link:
    """Tune pickles its searcher and callbacks in order to resume. The ledger does that here."""

    search: "Search"
    trials: dict[str, Trial]  # by Tune's id

    def __getstate__(self) -> dict[str, Any]:
        return {}


class _Source(_Link, Searcher):
    def suggest(self, trial_id: str) -> Any:
        if not (found := self.search.next_job()):
            return Searcher.FINISHED
        self.trials[trial_id], job = found
        return {"job": json.dumps(job)}

    def on_trial_complete(self, *_: Any, **__: Any) -> None: ...

    def save(self, checkpoint_path: str) -> None: ...

    def save_to_dir(self, *_: Any, **__: Any) -> None: ...


class _Listener(_Link, tune.Callback):
    def on_trial_result(self, trial: Any, result: dict[str, Any], **_: Any) -> None:
        if "unreadable" in (news := json.loads(result["news"])):
            raise _Unshared(news["unreadable"])
        self.search.hear(self.trials[trial.trial_id], news)

    def on_trial_complete(self, trial: Any, **_: Any) -> None:
        if (own := self.trials[trial.trial_id]).status == "running":
            self.search.hear(own, {"status": "pruned"})

    def on_trial_error(self, trial: Any, **_: Any) -> None:
        reason = str(trial.get_error()).strip().rpartition("\n")[2][:400]
        cause = f"Its worker failed {RETRIES + 1} times. Ray says: {reason}"
        self.search.hear(self.trials[trial.trial_id], {"status": "failed", "cause": cause})


def run_trials(search: "Search", needs: dict[str, float], slots: int) -> None:
    os.environ.update(
        RAY_AIR_NEW_OUTPUT="0",  # which prints even with verbose=0
        TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1",
        TUNE_DISABLE_SIGINT_HANDLER="1",
        TUNE_DISABLE_STRICT_METRIC_CHECKING="1",  # not every report is for ASHA
        TUNE_MAX_PENDING_TRIALS_PG=str(slots),  # or workers would start one after another
    )
    source, listener = _Source(), _Listener()
    source.search = listener.search = search
    source.trials = listener.trials = {}
    trainable = tune.with_parameters(
        run_trial,
        files=search.recipe.files,
        objective=search.tuning.objective,
        cache=search.storage.cache if search.address else None,
    )
    scratch = search.storage.path / "ray"
    shutil.rmtree(scratch, ignore_errors=True)
    tuner = tune.Tuner(
        tune.with_resources(trainable, needs),
        tune_config=tune.TuneConfig(
            search_alg=source,
            scheduler=_asha(search) if search.tuning.settings.asha else None,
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


def _asha(search: "Search") -> ASHAScheduler:
    """Its clock is the share of a trial's steps, so trials with other budgets can be compared."""
    settings, merit = search.tuning.settings, search.tuning.objective.merit
    asha = ASHAScheduler(
        time_attr="progress",
        metric="merit",
        mode="max",
        max_t=1,
        grace_period=settings.grace,
        reduction_factor=settings.reduction,
    )
    for trial in search.ledger.trials:  # a resumed search judges by the earlier trials too
        if trial.status != "running":
            earlier = SimpleNamespace(trial_id=trial.name)
            asha.on_trial_add(None, earlier)
            for share, scores in trial.curve:
                asha.on_trial_result(None, earlier, {"progress": share, "merit": merit(scores)})
    return asha
