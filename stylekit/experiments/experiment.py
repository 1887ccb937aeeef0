"""A run's system, its judges and its folder, from fitting to the scores of the test set."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from stylekit.contracts.system import Context
from stylekit.data.corpus import Corpus, Task
from stylekit.data.files import own_cache, read_json, whole_folder, write_json
from stylekit.evaluation.reranking import Reranker
from stylekit.evaluation.scoring import Evaluation, Scorer
from stylekit.experiments.building import build_system, join_ensemble, load_partners, with_rerankers
from stylekit.experiments.checks import chosen_directions
from stylekit.experiments.testing import partners_of, rewrite_and_score
from stylekit.fitting import Fitting, Monitor
from stylekit.hardware import choose_device, choose_precision
from stylekit.neural.heeding import heeds_style, with_heeding
from stylekit.neural.system import NeuralSystem
from stylekit.recipe.recipe import Recipe
from stylekit.runs.folder import RunFolder
from stylekit.runs.record import make_manifest, named_files, write_record
from stylekit.runs.rerankers import write_materials
from stylekit.runs.result import write_result
from stylekit.runs.seen import with_overlap, write_seen

log = logging.getLogger(__name__)


def experiment_for(recipe: Recipe) -> type["Experiment"]:
    return Experiment if recipe.has_system else ModelExperiment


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

        # Judges and rerankers are tried now, so that a broken one fails before training.
        self.scorer, reranker = Scorer(recipe.metrics, recipe.judge_sample), Reranker(recipe.rerank)
        self.headline = self.scorer.headline(settings.keep_best, self.dev)
        self.scorer.prepare(corpus, self.device)
        self.scorer.dry_run(self.dev[0].thinned(3))
        self.cached: dict[str, bytes] = {}  # what the rerankers took from the cache
        with own_cache(self.cached):
            reranker.prepare(corpus, self.device)
        reranker.check_apart_from(self.scorer)
        reranker.dry_run(self.dev[0].thinned(3))

        self.context = Context(recipe.seed, str(self.device))
        self.system = build_system(recipe, self.context)
        self.reranked = with_rerankers(recipe, self.system, reranker)
        self.fitting = Fitting(
            system=self.system,
            directions=self.directions,
            dev=self.dev,
            scorer=self.scorer,
            headline=self.headline,
            work=folder.work,
            log_file=folder.log,
            seed=recipe.seed,
            monitor=monitor or Monitor(),
            watched=watched,
            begin=self._record,
        )
        self.training: dict[str, Any] = {}  # for metrics.json

    def fit(self) -> None:
        if self.folder.fitted.exists():
            self.system.load(self.folder.system)
            self.training, self.recorded = read_json(self.folder.fitted), True
            return
        started = time.monotonic()
        self.fitting.fit(self.corpus)
        steps, seconds = self.fitting.outcome.get("steps", 0), time.monotonic() - started
        self.training = {"steps": steps, "planned_steps": steps, "seconds": seconds}
        if self.recorded:  # it has done work that should not be lost
            self.save()

    def save(self) -> None:
        if not self.folder.fitted.exists():
            self._record()
            with whole_folder(self.folder.system) as partial:
                self.system.save(partial)
            write_json(self.folder.fitted, self.training)

    def test(self) -> None:
        evaluation = self._tested()
        self.save()
        evaluation = with_overlap(evaluation, [self.folder.path, *partners_of(self.system)])
        statistics = {"statistics": self.system.statistics()}
        write_result(self.folder, evaluation, training=self.training | statistics)

    def dev_rewrites(self) -> list[tuple[Task, Sequence[str]]]:
        """By the system as it would rewrite the test set."""
        return self.reranked.rewrite_tasks(self.scorer.scorable(self.scorer.metrics, self.dev))

    def _tested(self) -> Evaluation:
        tasks = self.corpus.tasks("test", self.directions)
        tasks = [task.sampled(self.recipe.test_sample) for task in tasks]
        return rewrite_and_score(
            self.reranked, tasks, self.dev, self.scorer, self.folder, self.headline
        )

    def _record(self, **facts: Any) -> None:
        if self.recorded:
            return
        recipe, folder = self.recipe, self.folder
        manifest = make_manifest(recipe, self.corpus, self.directions, recipe.parts())
        manifest |= {"machine": self.machine, "files": named_files(recipe), **facts}
        write_record(folder, manifest, recipe, recipe.to_table())
        write_seen(folder, self.corpus, self._inherited())
        if recipe.rerank:
            write_materials(folder, self.corpus, self.cached)
        self.recorded = True

    def _inherited(self) -> list[Path]:
        """The finished runs that the system is made of, whose text it has been trained on too."""
        values = (value for part in self.recipe.parts("system") for value in part.options.values())
        places = (getattr(value, "init_from", value) for value in values)
        return [each for each in places if isinstance(each, Path) and RunFolder(each).seen.exists()]


class ModelExperiment(Experiment):
    """That of a [model]. Its files lie at the top of the run folder, and it may have partners."""

    system: NeuralSystem

    def __init__(self, *given: Any, **named: Any) -> None:
        super().__init__(*given, **named)
        self.machine["precision"] = choose_precision(self.recipe.train.precision, self.device)
        self.partners = load_partners(self.system, self.context)
        self.fitting.work = self.folder.path

    def fit(self) -> None:
        folder = self.folder
        if (
            folder.checkpoint.exists()
            and (began := folder.read_manifest()["machine"]) != self.machine
        ):
            log.warning("The run began on %s. It may end unlike an unbroken one.", began)
        for stale in (folder.metrics, folder.report):  # of a run that has been given more minutes
            stale.unlink(missing_ok=True)
        self.fitting.fit(self.corpus)
        join_ensemble(self.system, self.partners)
        self.training = self.fitting.outcome

    def save(self) -> None:
        """Its checkpoint holds it until it is tested."""

    def _tested(self) -> Evaluation:
        self.system.save(self.folder.path)
        log.info("Rewriting the test set with the weights of step %d.", self.training["best_step"])
        evaluation = super()._tested()
        if len(targets := list(dict.fromkeys(self.system.targets))) == 1:
            return evaluation
        heeded = heeds_style(self.system.rewriter, self.dev, targets, self.system.search)
        self.training["heeds_style"] = 100 * fmean(heeded)
        return with_heeding(evaluation, heeded)

    def _record(self, **facts: Any) -> None:
        join_ensemble(self.system, self.partners)  # one that does not fit must not wait for the end
        super()._record(**facts)

    def _inherited(self) -> list[Path]:
        parent = self.recipe.train.init_from
        return [parent] if parent else []
