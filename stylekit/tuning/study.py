"""One whole search: check it, hand out trials, keep what they report, and score the winner."""

import logging
import math
import shutil
import signal
import time
import uuid
from contextlib import nullcontext
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import tomli_w

from stylekit.api.running import run_recipe
from stylekit.data.corpus import Corpus, training_text_as_json
from stylekit.data.files import whole_folder, write_whole
from stylekit.errors import StylekitError
from stylekit.experiments.checks import (
    check_baselines,
    check_config,
    chosen_directions,
    note_config,
    note_shadowing,
)
from stylekit.experiments.continuing import as_stored, check_same, resolve_with_stored
from stylekit.experiments.held_out import trained_part
from stylekit.hardware import choose_device, choose_precision
from stylekit.recipe.config import Config
from stylekit.recipe.keys import table_value
from stylekit.recipe.recipe import Recipe
from stylekit.runs import migrate
from stylekit.runs.folder import RunFolder
from stylekit.runs.identity import Difference
from stylekit.runs.record import Record, describe_config, origins_of, write_record
from stylekit.runs.result import StoredResult
from stylekit.signals import held_signals
from stylekit.tuning.cluster import allocation, connected
from stylekit.tuning.objective import Tuning
from stylekit.tuning.proposals import Proposals
from stylekit.tuning.report import write_csv, write_summary
from stylekit.tuning.runners import Work, run_in_process
from stylekit.tuning.space import format_value
from stylekit.tuning.storage import Storage
from stylekit.tuning.table import TrialTable
from stylekit.tuning.trial import Job, Update
from stylekit.tuning.trials import Trial, TrialStore

STORE = "search.json"
FILES = ("trials", "trials.csv", "best", "best.toml", "report.html", "manifest.json")
RULERS = ("dataset", "metrics", "train.dev_size", "train.directions")  # they change the dev score
REPORT_PAUSE = 30  # times as long as the report took to write
log = logging.getLogger(__name__)


def run_study(
    recipe: Recipe, out: Path, address: str | None, resume: bool, in_process: bool = False
) -> StoredResult:
    """Do whatever is left of a search, and return the winner's result on the test set.

    Args:
        recipe: The recipe, with its [tune] table.
        out: The search's folder.
        address: A Ray cluster's. With None, a private Ray is started.
        resume: Whether `out` may hold this search already.
        in_process: Whether to run the trials one after another, with no Ray.
    """
    if not (in_process or find_spec("ray")):
        raise StylekitError("Ray 2.61 has no build for this platform. Add --in-process.")
    stored = read_record(out) if resume else None
    recipe, config = as_stored(recipe, stored) if stored else resolve_with_stored(recipe)
    check_config(config)
    check_baselines(recipe, config)
    note_config(config)
    for key in Tuning(recipe, config).space.dimensions:  # it finds mistakes before data is read
        if key.startswith(RULERS):
            log.warning("If %s changes what is measured on dev, trials cannot be compared.", key)
    if (out / STORE).exists():
        if not resume:
            raise StylekitError(
                f"{out} already holds a search. Continue it with --resume, "
                "or choose another folder with --out."
            )
    elif taken := [out / name for name in FILES if (out / name).exists()]:
        raise StylekitError(f"{taken[0]} is in the way. Choose another folder with --out.")
    with RunFolder(out).locked():
        return Study(recipe, config, out, address, in_process).run()


def read_record(out: Path) -> Record | None:
    """Return the record of the search in a folder, with its trials, if it holds one."""
    if not (out / STORE).exists():
        return None
    search = migrate.read_search(out / STORE)
    return Record(search, search["recipe"], out / STORE)


class Study:
    """A search in its folder, which the caller has locked. `run_study` explains the arguments."""

    def __init__(
        self,
        recipe: Recipe,
        config: Config,
        out: Path,
        address: str | None = None,
        in_process: bool = False,
    ) -> None:
        self.config = config
        self.out = out
        self.address = address
        self.in_process = in_process
        self.corpus = config.load_corpus()
        _, directions = trained_part(config, self.corpus, chosen_directions(config, self.corpus))
        dev = self.corpus.tasks("dev", directions)
        self.tuning = Tuning(recipe, config, dev)
        self.store = self._open_store()
        shared = self.tuning.settings.storage
        self.storage = Storage(shared / self.store.storage if shared else out.resolve() / "trials")
        self.proposals = Proposals(self.tuning)
        self.table = TrialTable(self.tuning, self.store)
        self.waiting = [trial for trial in self.store.trials if trial.status == "running"]
        self.with_weights = [trial for trial in self.store.trials if trial.status == "done"]
        self.reported: dict[int, float] = {}  # when each running trial last reported
        self.next_report = 0.0  # the earliest time at which report.html is drawn again
        self.allocated: dict[str, Any] = {}  # the keys that follow from a trial's resources

    def run(self) -> StoredResult:
        """Run the trials that are left, and score the winner on the test set."""
        has_trials_left = self._queue_trial()
        has_ended = False
        try:
            if has_trials_left:
                with nullcontext() if self.in_process else connected(self.address):
                    self._run_trials()
            has_ended = True
        finally:
            if self.store.path.exists():
                if has_trials_left:
                    self.store.save()
                write_summary(self.out, self.tuning, self.store, self.proposals, not has_ended)
        self.table.show()
        winner = self._winner()
        result = self._score(winner)
        values = ", ".join(f"{key} = {format_value(value)}" for key, value in winner.point.items())
        log.info("Trial %d wins, with %s.", winner.number, values)
        log.info("See best.toml, trials.csv and report.html in %s.", self.out)
        return result

    def next_job(self) -> tuple[Trial, Job] | None:
        """Return the next trial to start, with what its worker needs, or None if none is left."""
        while self._queue_trial():
            trial = self.waiting.pop(0)
            try:
                job = self._job(trial)
            except StylekitError as error:  # values that are valid apart may not be together
                self.on_result(trial, {"status": "failed", "cause": str(error)})
                continue
            self.store.save()
            return trial, job
        return None

    def on_result(self, trial: Trial, update: Update) -> None:
        """Store what a trial has reported, and show it."""
        now = time.monotonic()
        share = update.pop("share", None)
        trial.seconds += now - self.reported.get(trial.number, now)
        self.reported[trial.number] = now
        vars(trial).update(update)
        worker = update.get("worker")
        if worker and worker["gpus"] and not worker["cuda"]:
            log.warning(
                "Trial %d has a GPU, but its worker's torch finds none, so it trains on the CPU. "
                "Install a CUDA build of torch on every node.",
                trial.number,
            )
        if share is not None:  # a trial that resumes may report a step again
            trial.curve = [
                *(earlier for earlier in trial.curve if earlier[0] < share),
                (share, trial.scores),
            ]
        self.store.save()
        self.table.update(trial, update)
        if "status" in update:
            write_csv(self.out, self.tuning, self.store.trials)
            self._keep_leader(trial)
        if now > self.next_report and (share is not None or "status" in update):
            # The first report imports libraries. Half imported, they would break the last one.
            with held_signals() as signals:
                write_summary(self.out, self.tuning, self.store, self.proposals, running=True)
            if signals:
                signal.raise_signal(signals[0])
            # Drawing takes longer with more trials, and must stay a small share of the time.
            self.next_report = now + REPORT_PAUSE * (time.monotonic() - now)

    def _open_store(self) -> TrialStore:
        """The search's store, with its trials if it is resumed and has not changed."""
        config = self.config
        parts = [part for trial in self.tuning.space.corner_configs() for _, part in trial.parts()]
        note_shadowing(parts)
        record = describe_config(config, self.corpus)
        record |= {"recipe": config.to_table(), "origins": origins_of(parts)}
        stored = read_record(self.out)
        if stored is None:
            return TrialStore(self.out / STORE, record, f"{config.name}-{uuid.uuid4().hex[:8]}", [])

        trials = [Trial(**trial) for trial in stored.manifest["trials"]]
        # A run may change these. But trials must have equal time, and a winner must be found.
        fixed = ["train.max_minutes"]
        if any(trial.status == "done" for trial in trials):
            fixed.append("tune.storage")
        values = [Difference(key, table_value(stored.table, key), config.get(key)) for key in fixed]
        changes = [str(value) for value in values if value.before != value.now]
        check_same(self.out, "search", stored, config, self.corpus, changes)
        return TrialStore(self.out / STORE, record, stored.manifest["storage"], trials)

    def _run_trials(self) -> None:
        work = Work(self.next_job, self.on_result, self.config.scope.files, self.tuning.objective)
        if self.in_process:
            self._start(slots=1)
            with self.table.live():
                run_in_process(work)
            return
        from stylekit.tuning.dispatch import make_asha, run_on_ray

        settings = self.tuning.settings
        device = self.config.train.device
        needs, slots = allocation(settings.resources, device)
        slots = min(slots, settings.concurrent or slots)
        # A worker with no share of a GPU may still see one.
        on_gpu = "cuda" if device.startswith("cuda") else "auto"
        self.allocated = {
            "train.device": on_gpu if "GPU" in needs else "cpu",
            "train.threads": max(1, int(needs["CPU"])),
        }
        self._start(slots)
        asha = make_asha(settings, work.objective, self.store.trials) if settings.asha else None
        cache = self.storage.cache if self.address else None
        with self.table.live():
            run_on_ray(work, asha, needs, slots, self.storage.path / "ray", cache)

    def _start(self, slots: int) -> None:
        self._shared_text(self.config)
        self.store.save()
        log.info("Searching for %s. Trials at a time: %d.", self.tuning.objective, slots)

    def _queue_trial(self) -> bool:
        """Propose a trial unless one is waiting, and say whether there is one to start."""
        trials = self.store.trials
        wanted = not self.waiting and len(trials) < (self.tuning.settings.trials or math.inf)
        if wanted and (point := self.proposals.next(trials)) is not None:
            trials.append(Trial(len(trials) + 1, point))
            self.waiting.append(trials[-1])
        return bool(self.waiting)

    def _job(self, trial: Trial) -> Job:
        config = self.tuning.space.recipe(trial.point).overridden(self.allocated).resolve()
        check_config(config)
        sections = config.sections().keys() - {"plugins", "dataset"}
        table = config.to_table(*sections, place=self.storage.copy if self.address else Path)
        return {
            "name": f"{self.config.name}-{trial.name}",
            "recipe": table | config.to_table("dataset"),
            # A worker may lack one of the plugins, and have its namesake.
            "origins": origins_of(part for _, part in config.parts()),
            "data": str(self._shared_text(config)),
            "run": str(self.storage.run(trial).path),
        }

    def _shared_text(self, config: Config) -> Path:
        file = self.storage.text(config)
        if not file.exists():
            write_whole(file, training_text_as_json(self._corpus_of(config)))
        return file

    def _corpus_of(self, config: Config) -> Corpus:
        is_same = config.to_table("dataset") == self.config.to_table("dataset")
        return self.corpus if is_same else config.load_corpus()

    def _keep_leader(self, ended: Trial) -> None:
        """Only the leader can still win, and a thousand trials' weights would fill a disk."""
        leaders = self.store.ranked(self.tuning.objective)[:1]
        for trial in (*self.with_weights, ended):
            if trial not in leaders:
                self.storage.run(trial).remove_system()
        self.with_weights = leaders

    def _winner(self) -> Trial:
        objective = self.tuning.objective
        ranked = self.store.ranked(objective)
        if not ranked:
            causes = dict.fromkeys(trial.cause for trial in self.store.trials if trial.cause)
            listed = "".join(f"\n  {cause}" for cause in list(causes)[:3])
            raise StylekitError(f"No trial trained to the end.{listed}")
        if objective.shortfall(ranked[0].scores):
            raise StylekitError(
                f"No trial meets the constraints. The nearest is trial {ranked[0].number} in "
                f"{self.out / 'trials.csv'}. Widen the space, or raise tune.trials."
            )
        return ranked[0]

    def _score(self, winner: Trial) -> StoredResult:
        """Make the winner an ordinary run that has taken its last step, and let it finish."""
        name = f"{self.config.name}-{winner.name}"
        recipe = replace(self.tuning.space.recipe(winner.point), name=name)
        config = recipe.resolve()
        best = RunFolder(self.out / "best")
        if not (best.manifest.exists() and best.read_manifest()["name"] == name):
            write_whole(self.out / "best.toml", tomli_w.dumps(config.to_table()))
            run = self.storage.run(winner)
            # The trial knew no test split, and may have had copies of the user's files.
            manifest = run.read_manifest() | describe_config(config, self._corpus_of(config))
            with whole_folder(best.path) as partial:
                shutil.copytree(run.path, partial, dirs_exist_ok=True)
                write_record(RunFolder(partial), manifest, config, config.to_table())
        here = on_this_machine(config) | {
            "train.threads": best.read_manifest()["machine"]["threads"]
        }
        return run_recipe(recipe.overridden(here), best.path, resume=True)


def on_this_machine(config: Config) -> dict[str, Any]:
    """Return the overrides that a cluster's head needs, if it lacks the trials' device or bf16."""
    precision = config.get("train.precision")
    try:
        choose_precision(precision or "auto", choose_device(config.train.device))
    except StylekitError:
        keys = ["train.device", "train.precision"] if precision else ["train.device"]
        return config.overrides_for(dict.fromkeys(keys, "auto"))
    return {}
