"""One run's system, judges and folder, from fitting to the scores of the test set."""

import json
import logging
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from stylekit.contracts.system import Context
from stylekit.data.corpus import Corpus, Direction, Rewrites, Task
from stylekit.data.files import own_cache, write_json, write_whole
from stylekit.errors import StylekitError
from stylekit.evaluation.alignment import misalignment
from stylekit.evaluation.reranking import Reranker
from stylekit.evaluation.scoring import Evaluation, Scorer
from stylekit.experiments.callbacks import Callback
from stylekit.experiments.checks import chosen_directions
from stylekit.experiments.guides import GuideRecord
from stylekit.experiments.held_out import held_out_examples, trained_part
from stylekit.experiments.rewriting import Rewriter, warn_of_failures
from stylekit.experiments.training import RunTraining
from stylekit.hardware import choose_device
from stylekit.recipe.config import Config
from stylekit.runs.folder import RunFolder
from stylekit.runs.identity import runs_used
from stylekit.runs.record import make_manifest, write_recipe
from stylekit.runs.rerankers import write_reranker_state
from stylekit.runs.result import write_result
from stylekit.runs.seen import with_overlap, write_seen

log = logging.getLogger(__name__)


class Experiment:
    """Builds what a config names. Call `fit`, and then `test`.

    Args:
        config: The run's settings.
        corpus: Its text.
        folder: Where it is written. If that holds the same run, cut off, it is resumed.
        callbacks: Those that are told how training goes.
        trial_metrics: If this is a trial of `stylekit tune`, the metrics that it scores on dev.
            A trial needs no test set.
        processes: How many processes train together, under torchrun.
    """

    def __init__(
        self,
        config: Config,
        corpus: Corpus,
        folder: RunFolder,
        callbacks: Sequence[Callback] = (),
        trial_metrics: Sequence[str] = (),
        processes: int = 1,
    ) -> None:
        self.config = config
        self.corpus = corpus
        self.folder = folder
        device = choose_device(config.train.device)
        self.machine = {"device": device.type, "threads": torch.get_num_threads()}
        self.directions = chosen_directions(config, corpus, tested=not trial_metrics)
        self.training_corpus, trained_directions = trained_part(config, corpus, self.directions)
        dev = corpus.tasks("dev", trained_directions)
        self.dev = [task.thinned(config.train.dev_size) for task in dev]

        # The metrics and the rerankers are tried now, so that a broken one fails before training.
        self.scorer = Scorer(config.metrics, config.judge_sample)
        self.headline = self.scorer.headline(config.train.keep_best, self.dev)
        self.scorer.prepare(corpus, device)
        self.scorer.dry_run(self.dev[0].thinned(3))
        examples = held_out_examples(config, corpus, self.directions)
        reranker = Reranker(config.rerank)
        self._reranker_cache: dict[str, bytes] = {}
        with own_cache(self._reranker_cache):
            reranker.prepare(self.training_corpus, device)
        reranker.check_apart_from(self.scorer)
        reranker.dry_run(self.dev[0].thinned(3))
        _try_on_held_out(config, reranker, self.dev[0].thinned(3), examples)

        self.guides = GuideRecord(config, folder)
        # `config.system` is a Part, which builds its plugin when called. A [model] gives `neural`.
        with self.guides.recording():
            self.system = config.system(Context(config.seed, str(device), processes=processes))
        self.rewriter = Rewriter(self.system, config.system.label, config.seed, reranker, examples)
        self.training = RunTraining(
            system=self.system,
            seed=config.seed,
            directions=trained_directions,
            dev=self.dev,
            scorer=self.scorer,
            dev_metric=self.headline,
            work=folder.work,
            log_file=folder.log,
            callbacks=[*callbacks, self.guides],
            also_logged=trial_metrics,
            start_record=self._start_record,
        )
        self.summary: dict[str, Any] = {}  # how training went, for `Result.training`
        self._is_saved = False

    def fit(self) -> None:
        """Train the system, or load it if an earlier attempt got as far as saving it."""
        fitted = self.folder.read_fitted()
        if fitted and not (self.folder.is_paused() or self.folder.lost_files()):
            self.system.load(self.folder.saved)
            self.summary = fitted["training"]
            self._is_saved = True
            return
        if self.folder.manifest.exists():
            self._prepare_to_resume()
        started = time.monotonic()
        with self.guides.recording():
            self.training.fit_system(self.training_corpus)
        steps = self.training.summary.get("steps", 0)
        self.summary = {"steps": steps, "planned_steps": steps}
        self.summary |= {"seconds": time.monotonic() - started, **self.training.summary}
        if self.folder.manifest.exists():  # it has done work that should not be lost
            self.save()

    def save(self) -> None:
        """Store the fitted system, unless that has been done."""
        if not self._is_saved:
            self._start_record()
            self.guides.save()
            self.folder.save_system(self.system, self.summary)
            self._is_saved = True

    def test(self) -> None:
        """Rewrite the test set, score it, and write the result, which finishes the run."""
        log.info("Rewriting the test set.")
        tasks = self.corpus.tasks("test", self.directions)
        tasks = [task.sampled(self.config.test_sample) for task in tasks]
        evaluation, measures = rewrite_and_score(
            self.rewriter, tasks, self.dev, self.scorer, self.guides, self.folder, self.headline
        )
        self.save()
        self.guides.save()  # a system may build one only when it rewrites
        evaluation = with_overlap(evaluation, [self.folder.path])
        training = {**self.summary, **measures, "statistics": self.system.statistics()}
        write_result(self.folder, evaluation, training=training)

    def dev_rewrites(self) -> Rewrites:
        """Rewrite the dev sentences as the test set would be, with any beam and rerankers."""
        return self.rewriter.rewrite_tasks(self.scorer.scorable(self.scorer.metrics, self.dev))

    def _prepare_to_resume(self) -> None:
        began = self.folder.read_manifest()["machine"]
        if any(began[key] != value for key, value in self.machine.items()):
            log.warning("The run began on %s. It may end unlike an unbroken one.", began)
        for stale in (self.folder.metrics, self.folder.report):  # if it has more minutes now
            stale.unlink(missing_ok=True)

    def _relative_if_inside(self, path: Path) -> Path:
        """Name a file in the run's folder from that folder, so that they can be moved together."""
        top = self.folder.path.resolve()
        return path.relative_to(top) if path.is_relative_to(top) else path

    def _start_record(self) -> None:
        """Write each file that says how the run was made, unless an earlier attempt has."""
        config, folder = self.config, self.folder
        if not folder.manifest.exists():
            manifest = make_manifest(config, self.corpus, self.directions)
            manifest["machine"] = self.machine
            manifest["provenance"] = dict(self.system.provenance())
            manifest["pretrained"] = manifest["provenance"].pop("pretrained", {})
            manifest["saved_in"] = "." if self.system.saves_at_top else "system"
            write_json(folder.manifest, manifest)
        if not folder.recipe.exists():
            dataset = config.to_table("dataset", place=self._relative_if_inside)
            write_recipe(folder, config, config.to_table() | dataset)
        if not folder.seen.exists():
            write_seen(folder, self.training_corpus, runs_used(config))
        if config.rerank and not folder.rerankers.exists():
            write_reranker_state(folder, self.training_corpus, self._reranker_cache)


def _try_on_held_out(config: Config, reranker: Reranker, task: Task, styles: Iterable[str]) -> None:
    """Refuse a reranker that must learn each style that it scores, such as a classifier."""
    for style in styles:
        try:
            reranker.dry_run(replace(task, direction=Direction(task.direction.source, style)))
        except StylekitError as error:
            message = f"Rerankers are given no text in {style!r}, which is held out. {error}"
            raise config.error("rerank", message) from error


def rewrite_and_score(
    rewriter: Rewriter,
    tasks: Sequence[Task],
    dev: Sequence[Task],
    scorer: Scorer,
    guides: GuideRecord,
    folder: RunFolder,
    headline: str | None = None,
) -> tuple[Evaluation, Mapping[str, float]]:
    """Score a system on a test set, and write its diagnostics into `folder`.

    Returns:
        The scores with their notes, and the measures among the system's diagnostics.
    """
    with guides.recording():
        rewrites = rewriter.rewrite_tasks(tasks)
    evaluation = guides.unranked(scorer.evaluate(rewrites, headline), scorer)
    warn_of_failures([line for _, outputs in rewrites for line in outputs])
    causes = [misalignment(task, outputs, others=()) for task, outputs in rewrites]
    if cause := next(filter(None, causes), ""):
        log.warning("The outputs may not fit the test set. %s", cause)
        evaluation = evaluation.with_note("fit", cause)

    diagnostics = rewriter.system.diagnostics(rewrites, dev, partial(scorer.means, scorer.ranking))
    for name, note in diagnostics.notes.items():
        log.warning("%s", note)
        evaluation = evaluation.with_note(name, note)
    if diagnostics.attention is not None:
        write_whole(folder.attention, json.dumps(diagnostics.attention))
    if diagnostics.strength_sweep:
        write_json(folder.strength_sweep, diagnostics.strength_sweep)
    if len(diagnostics.style_vectors) >= 3:
        write_json(folder.style_vectors, diagnostics.style_vectors)
    return evaluation, diagnostics.measures
