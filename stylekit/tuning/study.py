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
from stylekit.data.corpus import Corpus
from stylekit.data.files import whole_folder, write_whole
from stylekit.errors import StylekitError
from stylekit.experiments.checks import check_recipe, chosen_directions, continued, warn_of_case
from stylekit.hardware import choose_device, choose_precision
from stylekit.neural.training.signals import held_signals
from stylekit.recipe.layers import Layer, under
from stylekit.recipe.origins import note_rivals, origins_of
from stylekit.recipe.recipe import Recipe
from stylekit.runs.folder import RunFolder, read_versioned
from stylekit.runs.record import named_files, path_keys, write_record
from stylekit.runs.result import StoredResult
from stylekit.runs.resuming import MAY_CHANGE, free_keys, note_edition
from stylekit.runs.upgrades import as_begun
from stylekit.tuning.cluster import allocation, connected
from stylekit.tuning.proposals import Proposals
from stylekit.tuning.report import write_csv, write_summary
from stylekit.tuning.runners import Work, run_in_process
from stylekit.tuning.settings import Tuning
from stylekit.tuning.space import spelt
from stylekit.tuning.storage import Storage, write_prepared
from stylekit.tuning.table import TrialTable
from stylekit.tuning.trial import Job, Update
from stylekit.tuning.trials import Trial, TrialStore

STORE = "search.json"
FILES = ("trials", "trials.csv", "best", "best.toml", "report.html", "manifest.json")
RULERS = ("dataset", "metrics", "train.dev_size", "train.directions")  # they change the dev score
TUNE_MAY_CHANGE = {"tune.trials", "tune.concurrent", "tune.resources"}
REPORT_PAUSE = 30  # times as long as the report took to write
log = logging.getLogger(__name__)


def run_study(
    recipe: Recipe, out: Path, address: str | None, resume: bool, in_process: bool = False
) -> StoredResult:
    if not (in_process or find_spec("ray")):
        raise StylekitError("Ray 2.61 has no build for this platform. Add --in-process.")
    if resume and (out / STORE).exists():
        recipe = resumed(recipe, read_versioned(out / STORE))
    else:
        recipe = continued(recipe, None)
    check_recipe(recipe)
    note_edition(recipe)
    warn_of_case(recipe)
    for key in Tuning(recipe).space.dimensions:  # which finds mistakes before any data is read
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
        return Study(recipe, out, address, in_process).run()


def resumed(recipe: Recipe, stored: dict[str, Any]) -> Recipe:
    """The recipe as a stored search knew it. That includes its `grace`, if left to the default."""
    recipe = as_begun(recipe, stored, stored["search"])
    grace = Layer({"tune": {"grace": stored["search"]["tune"]["grace"]}}, STORE, Path.cwd())
    if under(under(recipe.layers, "tune"), "grace"):
        return recipe
    return replace(recipe, layers=[*recipe.layers, grace])


class Study:
    def __init__(
        self, recipe: Recipe, out: Path, address: str | None, in_process: bool = False
    ) -> None:
        self.recipe, self.out, self.address, self.in_process = recipe, out, address, in_process
        self.corpus = recipe.load_corpus()
        dev = self.corpus.tasks("dev", chosen_directions(recipe, self.corpus))
        self.tuning = tuning = Tuning(recipe, dev)
        identity = recipe.to_table() | {
            "tune": tuning.to_table(),
            "data": self.corpus.hashes(),
            "files": named_files(recipe) | {file.path.name: file.sha256 for file in recipe.files},
        }
        moved = {*path_keys(recipe.dataset, "dataset"), *named_files(recipe)}
        free = (MAY_CHANGE - {"train.max_minutes"}) | TUNE_MAY_CHANGE | moved
        free |= {*free_keys(identity, recipe.scope)}
        corners = map(tuning.space.recipe, tuning.space.corners())
        note_rivals(parts := [part for each in corners for part in each.parts()])
        self.store = store = TrialStore(out / STORE, identity, free, recipe, origins_of(parts))
        store.storage = store.storage or f"{recipe.name}-{uuid.uuid4().hex[:8]}"
        shared = tuning.settings.storage
        self.storage = Storage(shared / store.storage if shared else out.resolve() / "trials")
        self.proposals, self.table = Proposals(tuning), TrialTable(tuning, store)
        self.waiting = [trial for trial in store.trials if trial.status == "running"]
        self.reported: dict[int, float] = {}  # when each running trial last reported
        self.next_report = 0.0
        self.allocated: dict[str, Any] = {}  # the keys that follow from a trial's resources
        self.kept = [trial for trial in store.trials if trial.status == "done"]  # with weights

    def run(self) -> StoredResult:
        try:
            if self._queue_trial():
                with nullcontext() if self.in_process else connected(self.address):
                    self._run_trials()
        finally:
            if self.store.path.exists():
                self.store.save()
                write_summary(self.out, self.tuning, self.store, self.proposals)
        self.table.show()
        winner = self._winner()
        result = self._score(winner)
        values = ", ".join(f"{key} = {spelt(value)}" for key, value in winner.point.items())
        log.info("Trial %d wins, with %s.", winner.number, values)
        log.info("See best.toml, trials.csv and report.html in %s.", self.out)
        return result

    def next_job(self) -> tuple[Trial, Job] | None:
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
        now, share = time.monotonic(), update.pop("share", None)
        trial.seconds += now - self.reported.get(trial.number, now)
        self.reported[trial.number] = now
        vars(trial).update(update)
        if (worker := update.get("worker")) and worker["gpus"] and not worker["cuda"]:
            log.warning(
                "Trial %d has a GPU, but its worker's torch finds none, so it trains on the CPU. "
                "Install a CUDA build of torch on every node.",
                trial.number,
            )
        if share is not None:  # a trial that resumes may report a step again
            trial.curve = [
                *(each for each in trial.curve if each[0] < share),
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

    def _run_trials(self) -> None:
        work = Work(self.next_job, self.on_result, self.recipe.files, self.tuning.objective)
        if self.in_process:
            self._start(slots=1)
            with self.table.live():
                run_in_process(work)
            return
        from stylekit.tuning.dispatch import make_asha, run_on_ray

        settings, device = self.tuning.settings, self.recipe.train.device
        needs, slots = allocation(self.tuning.resources, device)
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
        self._prepare(self.tuning.space.base)  # a mistake in the data would fail every trial
        self.store.save()
        log.info("Searching for %s. Trials at a time: %d.", self.tuning.objective, slots)

    def _queue_trial(self) -> bool:
        """Proposes a trial unless one is waiting. Returns whether there is one to start."""
        trials = self.store.trials
        wanted = not self.waiting and len(trials) < (self.tuning.settings.trials or math.inf)
        if wanted and (point := self.proposals.next(trials)) is not None:
            trials.append(Trial(len(trials) + 1, point))
            self.waiting.append(trials[-1])
        return bool(self.waiting)

    def _job(self, trial: Trial) -> Job:
        recipe = self.tuning.space.recipe(trial.point).overridden(self.allocated)
        check_recipe(recipe)
        shipped = [key for key in recipe.sections if key not in ("plugins", "dataset")]
        table = recipe.to_table(*shipped, place=self.storage.copy if self.address else Path)
        return {
            "name": f"{self.recipe.name}-{trial.name}",
            "recipe": table | recipe.to_table("dataset"),
            "origins": origins_of(recipe.parts()),  # a worker may lack one, and have its namesake
            "edition": recipe.edition,
            "data": str(self._prepare(recipe)),
            "run": str(self.storage.run(trial).path),
        }

    def _prepare(self, recipe: Recipe) -> Path:
        if not (folder := self.storage.data(recipe)).exists():
            write_prepared(folder, recipe, self._corpus_of(recipe))
        return folder

    def _corpus_of(self, recipe: Recipe) -> Corpus:
        same = recipe.to_table("dataset") == self.recipe.to_table("dataset")
        return self.corpus if same else recipe.load_corpus()

    def _keep_leader(self, ended: Trial) -> None:
        """Only the leader can still win, and a thousand checkpoints would fill a disk."""
        leaders = self.store.ranked(self.tuning.objective)[:1]
        for trial in (*self.kept, ended):
            if trial not in leaders:
                run = self.storage.run(trial)
                for file in (run.checkpoint, run.fitted):
                    file.unlink(missing_ok=True)
                for folder in (run.system, run.work):
                    shutil.rmtree(folder, ignore_errors=True)
        self.kept = leaders

    def _winner(self) -> Trial:
        objective, trials = self.tuning.objective, self.store.trials
        if not (ranked := self.store.ranked(objective)):
            causes = dict.fromkeys(trial.cause for trial in trials if trial.cause)
            listed = "".join(f"\n  {cause}" for cause in list(causes)[:3])
            raise StylekitError(f"No trial trained to the end.{listed}")
        if objective.shortfall(ranked[0].scores):
            raise StylekitError(
                f"No trial meets the constraints. The nearest is trial {ranked[0].number} in "
                f"{self.out / 'trials.csv'}. Widen the space, or raise tune.trials."
            )
        return ranked[0]

    def _score(self, winner: Trial) -> StoredResult:
        """Makes the winner an ordinary run that has taken its last step, and lets it finish."""
        recipe, best = self.tuning.space.recipe(winner.point), RunFolder(self.out / "best")
        recipe = replace(recipe, name=f"{self.recipe.name}-{winner.name}")
        write_whole(self.out / "best.toml", tomli_w.dumps(recipe.to_table()))
        run = self.storage.run(winner)
        copied = best.manifest.exists() and best.read_manifest()["name"] == recipe.name
        manifest = (best if copied else run).read_manifest()
        recipe = recipe.overridden({"train.threads": manifest["machine"]["threads"]})
        if not copied:
            with whole_folder(best.path) as partial:
                shutil.copytree(run.path, partial, dirs_exist_ok=True)
                manifest["data"] = self._corpus_of(recipe).hashes()
                write_record(RunFolder(partial), manifest, recipe, recipe.to_table())
        return run_recipe(on_this_machine(recipe), best.path, resume=True)


def on_this_machine(recipe: Recipe) -> Recipe:
    """A cluster's head may lack the device and the precision that the trials were asked to use."""
    try:
        choose_precision(recipe.train.precision, choose_device(recipe.train.device))
    except StylekitError:
        keys = ["train.device"] if recipe.has_system else ["train.device", "train.precision"]
        return recipe.overridden(dict.fromkeys(keys, "auto"))
    return recipe
