"""One whole run: check the recipe, fit its system, rewrite the test set and score it."""

import logging
import math
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from stylekit.contracts.system import Context
from stylekit.data.corpus import Corpus
from stylekit.data.files import own_cache, read_json, whole_folder, write_json
from stylekit.errors import StylekitError
from stylekit.evaluation.reranking import Reranker
from stylekit.evaluation.scoring import Scorer
from stylekit.experiments.building import build_system, join_ensemble, load_partners, with_rerankers
from stylekit.experiments.checks import check_recipe, chosen_directions, continued, note_recipe
from stylekit.experiments.testing import rewrite_and_score
from stylekit.fitting import Fitting, Monitor
from stylekit.hardware import choose_device, choose_precision, repeatable, seed_everything
from stylekit.neural.heeding import heeds_style, with_heeding
from stylekit.neural.system import NeuralSystem
from stylekit.recipe.recipe import Recipe
from stylekit.runs.folder import RunFolder
from stylekit.runs.record import make_manifest, named_files, write_record
from stylekit.runs.rerankers import write_materials
from stylekit.runs.result import StoredResult, write_result
from stylekit.runs.resuming import check_same_run, note_edition
from stylekit.runs.seen import write_seen

log = logging.getLogger(__name__)


def run_experiment(recipe: Recipe, out: Path, resume: bool, monitor: Monitor) -> StoredResult:
    folder = RunFolder(out)
    recipe = continued(recipe, folder if resume else None)
    check_recipe(recipe)
    note_edition(recipe)
    note_recipe(recipe)
    with folder.locked(), repeatable(recipe.train.threads), recipe.blamed():
        check_free(folder, resume, recipe.has_system)
        seed_everything(recipe.seed)
        corpus = recipe.load_corpus()
        if folder.manifest.exists():
            check_same_run(folder, recipe, corpus)
        if _finished(folder, recipe):
            log.info("The run in %s is finished already.", folder.path)
            if not (kept := folder.fitted if recipe.has_system else folder.weights).exists():
                log.warning("It has lost its %s. To train again, use a new --out.", kept.name)
        else:
            experiment = Experiment(recipe, corpus, folder, monitor)
            experiment.fit()
            experiment.test()
        result = StoredResult(folder.path)
        if not result.stopped_early:
            folder.checkpoint.unlink(missing_ok=True)
        if recipe.has_system:
            shutil.rmtree(folder.work, ignore_errors=True)
    return result


def check_free(folder: RunFolder, resume: bool, has_system: bool) -> None:
    if not folder.manifest.exists() or folder.read_manifest()["kind"] != "run":
        folder.check_empty(has_system)
    elif not resume:
        raise StylekitError(
            f"{folder.path} already holds a run. Continue it with --resume, "
            "or choose another folder with --out."
        )


def _finished(folder: RunFolder, recipe: Recipe) -> bool:
    """A run that `max_minutes` stopped is finished until it is given more."""
    if not folder.metrics.exists() or (folder.checkpoint.exists() and not folder.weights.exists()):
        return False
    result = StoredResult(folder.path)
    out_of_time = result.training["seconds"] >= 60 * (recipe.train.max_minutes or math.inf)
    return out_of_time or not result.stopped_early


class Experiment:
    """`watched` names the metrics that a search wants logged on dev, if this is its trial."""

    def __init__(
        self,
        recipe: Recipe,
        corpus: Corpus,
        folder: RunFolder,
        monitor: Monitor | None = None,
        watched: Sequence[str] = (),
    ) -> None:
        self.recipe, self.corpus, self.folder = recipe, corpus, folder
        settings, self.recorded = recipe.train, False
        self.device = choose_device(settings.device)
        self.directions = chosen_directions(recipe, corpus, tested=not watched)
        self.dev = [t.thinned(settings.dev_size) for t in corpus.tasks("dev", self.directions)]
        self.machine = {"device": self.device.type, "threads": torch.get_num_threads()}
        if not recipe.has_system:
            self.machine["precision"] = choose_precision(settings.precision, self.device)

        # Judges and rerankers are tried now, so that a broken one fails before training.
        self.scorer, reranker = Scorer(recipe.metrics), Reranker(recipe.rerank)
        self.headline = self.scorer.headline(settings.keep_best, self.dev)
        self.scorer.prepare(corpus, self.device)
        self.scorer.dry_run(self.dev[0].thinned(3))
        self.cached: dict[str, bytes] = {}  # what the rerankers took from the cache
        with own_cache(self.cached):
            reranker.prepare(corpus, self.device)
        reranker.check_apart_from(self.scorer)
        reranker.dry_run(self.dev[0].thinned(3))

        self.context = Context(recipe.seed, str(self.device))
        self.system = system = build_system(recipe, self.context)
        self.reranked = with_rerankers(recipe, system, reranker)
        self.partners = []
        if isinstance(system, NeuralSystem):
            self.partners = load_partners(system, self.context)
        work = folder.work if recipe.has_system else folder.path
        self.fitting = Fitting(
            *(system, self.directions, self.dev, self.scorer, self.headline),
            *(work, folder.log, recipe.seed, monitor or Monitor(), watched),
            begin=self._record,
        )
        self.training: dict[str, Any] = {}

    def fit(self) -> None:
        folder, fitting = self.folder, self.fitting
        if self.recipe.has_system and folder.fitted.exists():
            self.system.load(folder.system)
            self.training, self.recorded = read_json(folder.fitted), True
            return
        if (
            folder.checkpoint.exists()
            and (began := folder.read_manifest()["machine"]) != self.machine
        ):
            log.warning("The run began on %s. It may end unlike an unbroken one.", began)
        for stale in (folder.metrics, folder.report):  # of a run that has been given more minutes
            stale.unlink(missing_ok=True)
        started = time.monotonic()
        fitting.fit(self.corpus)
        self.join_ensemble()
        self.training = fitting.outcome
        if self.recipe.has_system:
            steps, seconds = fitting.outcome.get("steps", 0), time.monotonic() - started
            self.training = {"steps": steps, "planned_steps": steps, "seconds": seconds}
            if self.recorded:
                self.save()

    def save(self) -> None:
        if not self.recipe.has_system:
            self.system.save(self.folder.path)
        elif not self.folder.fitted.exists():
            self._record()
            with whole_folder(self.folder.system) as partial:
                self.system.save(partial)
            write_json(self.folder.fitted, self.training)

    def test(self) -> None:
        folder, system, training = self.folder, self.system, self.training
        if "best_step" in training:
            self.save()
            log.info("Rewriting the test set with the weights of step %d.", training["best_step"])
        tasks = self.corpus.tasks("test", self.directions)
        tasks = [task.sampled(self.recipe.test_sample) for task in tasks]
        evaluation = rewrite_and_score(
            self.reranked,
            tasks,
            self.dev,
            self.scorer,
            folder,
            folder.path,
            self.headline,
            before_writing=self.save if self.recipe.has_system else None,
        )
        training["statistics"] = system.statistics()
        targets = list(dict.fromkeys(direction.target for direction in self.directions))
        if isinstance(system, NeuralSystem) and len(targets) > 1:
            heeded = heeds_style(system.rewriter, self.dev, targets, system.search)
            training["heeds_style"] = 100 * fmean(heeded)
            evaluation = with_heeding(evaluation, heeded)
        write_result(folder, evaluation, training=training)

    def dev_scores(self) -> dict[str, float]:
        """By every metric, of the system as it would rewrite the test set."""
        names = self.scorer.metrics
        rewrites = self.reranked.rewrite_tasks(self.scorer.scorable(names, self.dev))
        return self.scorer.means(names, rewrites)

    def join_ensemble(self) -> None:
        if isinstance(self.system, NeuralSystem):
            join_ensemble(self.system, self.partners)

    def _record(self, **facts: Any) -> None:
        if self.recorded:
            return
        self.join_ensemble()  # a partner that does not fit must not wait for training to end
        recipe, folder = self.recipe, self.folder
        manifest = make_manifest(recipe, self.corpus, self.directions, recipe.parts())
        manifest |= {"machine": self.machine, "files": named_files(recipe), **facts}
        write_record(folder, manifest, recipe, recipe.to_table())
        # What it inherits was trained on the text of those runs too.
        write_seen(folder, self.corpus, inherited_runs(recipe))
        if recipe.rerank:
            write_materials(folder, self.corpus, self.cached)
        self.recorded = True


def inherited_runs(recipe: Recipe) -> list[Path]:
    """The finished runs that the system starts from or is made of."""
    places = [recipe.train.init_from] if not recipe.has_system else []
    for part in recipe.parts("system"):
        places += [getattr(value, "init_from", value) for value in part.options.values()]
    return [place for place in places if isinstance(place, Path) and RunFolder(place).seen.exists()]
