"""One whole run: check the recipe, prepare the data, train, rewrite the test set and score it."""

import logging
import math
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import torch

from stylekit.contracts.model import Model
from stylekit.data.batches import Batches, TrainingData
from stylekit.data.corpus import Corpus
from stylekit.decoding.rewriter import Rewriter
from stylekit.decoding.segments import usual_length
from stylekit.errors import StylekitError
from stylekit.evaluation.scoring import Scorer
from stylekit.hardware import choose_device, choose_precision, repeatable, seed_everything
from stylekit.recipe.origins import note_rivals
from stylekit.recipe.recipe import Recipe
from stylekit.recipe.settings import SearchSettings
from stylekit.runs.attention import write_attention
from stylekit.runs.dial import write_dial
from stylekit.runs.folder import RunFolder
from stylekit.runs.heeding import heeds_style, with_heeding
from stylekit.runs.record import (
    check_same_run,
    loss_files,
    make_manifest,
    note_edition,
    revisions,
    write_record,
)
from stylekit.runs.rerankers import Materials, write_materials
from stylekit.runs.result import Result, write_result
from stylekit.runs.seen import with_overlap, write_seen
from stylekit.runs.tensors import write_tensors
from stylekit.runs.trained import equipped
from stylekit.training.budget import planned_steps
from stylekit.training.checks import (
    check_recipe,
    continued,
    dev_metric,
    learns,
    warn_of_idle_adjusters,
)
from stylekit.training.inheriting import parent_run, start_from
from stylekit.training.learner import Learner
from stylekit.training.loop import DevScore, Loop, Monitor, Position
from stylekit.training.preparation import Prepared, prepare_run

log = logging.getLogger(__name__)


def run_experiment(recipe: Recipe, out: Path, resume: bool, monitor: Monitor) -> Result:
    folder = RunFolder(out)
    recipe = continued(recipe, folder if resume else None)
    check_recipe(recipe)
    note_edition(recipe)
    note_rivals(recipe.parts())
    warn_of_idle_adjusters(recipe)
    with folder.locked(), repeatable(recipe.train.threads):
        check_free(folder, resume)
        seed_everything(recipe.seed)
        corpus = recipe.load_corpus()
        if folder.manifest.exists():
            check_same_run(folder, recipe, corpus)
        if _finished(folder, recipe):
            log.info("The run in %s is finished already.", folder.path)
            if not folder.weights.exists():
                log.warning(
                    "It has lost its %s. To train again, use a new --out.", folder.weights.name
                )
        else:
            experiment = Experiment(recipe, corpus, folder)
            experiment.test(experiment.train(monitor))
        result = Result(folder.path)
        if result.training["steps"] == result.training["planned_steps"]:
            folder.checkpoint.unlink(missing_ok=True)
    return result


def first_step(recipe: Recipe) -> dict[str, float]:
    """The losses of the run's first step. It fills the caches, and writes nothing else."""
    with tempfile.TemporaryDirectory() as unused, repeatable(recipe.train.threads):
        seed_everything(recipe.seed)
        experiment = Experiment(recipe, recipe.load_corpus(), RunFolder(unused))
        values = experiment.learner.learn(1, experiment.batches.at(1))
    if broken := [name for name, value in values.items() if not value.isfinite()]:
        raise StylekitError(f"In the first step, {broken[0]} is {values[broken[0]].item()}.")
    return {name: value.item() for name, value in values.items()}


def check_free(folder: RunFolder, resume: bool) -> None:
    if not folder.manifest.exists() or folder.read_manifest()["kind"] != "run":
        folder.check_empty()
    elif not resume:
        raise StylekitError(
            f"{folder.path} already holds a run. Continue it with --resume, "
            "or choose another folder with --out."
        )


def _finished(folder: RunFolder, recipe: Recipe) -> bool:
    """A run that `max_minutes` stopped is finished until it is given more."""
    if not folder.metrics.exists() or (folder.checkpoint.exists() and not folder.weights.exists()):
        return False
    training = Result(folder.path).training
    out_of_time = training["seconds"] >= 60 * (recipe.train.max_minutes or math.inf)
    return training["steps"] == training["planned_steps"] or out_of_time


class Experiment:
    """`watched` names further metrics to log on dev, beside the one that chooses the weights."""

    def __init__(
        self,
        recipe: Recipe,
        corpus: Corpus,
        folder: RunFolder,
        prepared: Prepared | None = None,
        watched: Sequence[str] = (),
    ) -> None:
        self.recipe, self.corpus, self.folder, self.watched = recipe, corpus, folder, watched
        self.settings = settings = recipe.train
        self.device = choose_device(settings.device)
        self.precision = choose_precision(settings.precision, self.device)
        self.scorer = Scorer(recipe.metrics)
        # The run whose vocabularies and weights this one starts from: itself, when resuming.
        self.parent = folder if folder.checkpoint.exists() else self._init_from()
        prepared = prepared or prepare_run(recipe, corpus, self.parent)
        self.directions, self.features, data = prepared.directions, prepared.features, prepared.data
        self.added = prepared.added

        self.dev = [
            task.thinned(settings.dev_size) for task in corpus.tasks("dev", self.directions)
        ]
        self.scorer.prepare(corpus, self.device)
        self.scorer.rehearse(self.dev[0].thinned(3))
        self.headline = self._dev_metric(data)  # a mistake must not wait for the losses to prepare

        self.batches = Batches(
            data,
            recipe.seed,
            settings.batch_tokens,
            settings.batch_size,
            settings.unknown_rate,
            settings.unknown_count,
        )
        self.learner = self._learner(data, planned_steps(settings, self.batches))
        usual = usual_length(text for row in corpus.train for text in row.texts.values())
        self.alone = Rewriter(
            self.learner.model, self.features, corpus.styles, usual, self.device, recipe.seed
        )
        targets = [direction.target for direction in self.directions]
        self.materials = Materials(corpus)
        self.rewriter = equipped(self.alone, recipe, targets, self.materials, self.scorer)
        if self.rewriter.rerank:  # so that a broken one fails before training
            sources = self.dev[0].sources[:3]
            self.rewriter.rerank(self.dev[0].direction.target, sources, sources)

    def train(self, monitor: Monitor) -> Position:
        """Leaves the model with the weights to keep."""
        recipe, folder, steps = self.recipe, self.folder, self.learner.total_steps
        greedy = replace(recipe.search, beam=1, sample=False)
        dev = DevScore(
            self.headline,
            bool(self.scorer.metrics[self.headline].higher_is_better),
            lambda: self.dev_scores([self.headline, *self.watched], self.alone, greedy),
        )
        loop = Loop(self.learner, self.batches, dev, folder, monitor, recipe.seed)
        machine = {
            "device": self.device.type,
            "precision": self.precision,
            "threads": torch.get_num_threads(),
        }
        if loop.at.step < steps:
            log.info("Training for %d steps on %s in %s.", steps, self.device, self.precision)
            if self.parent is folder and (began := folder.read_manifest()["machine"]) != machine:
                log.warning("The run began on %s. It may end unlike an unbroken one.", began)
        manifest = make_manifest(recipe, self.corpus, self.directions, recipe.parts())
        manifest["pretrained"] = revisions(self.learner.model)
        usual = self.rewriter.usual_length
        manifest |= {"usual_length": usual, "machine": machine, "files": loss_files(recipe)}
        manifest["added"] = self.added

        def record() -> None:
            write_record(folder, manifest, recipe, recipe.to_table())
            self.features.save(folder.vocabularies)
            write_seen(folder, self.corpus, self.parent)
            if recipe.rerank:
                write_materials(folder, self.corpus, self.materials.cached)

        for stale in (folder.metrics, folder.report):  # of a run that has been given more minutes
            stale.unlink(missing_ok=True)
        loop.run(on_first_step=record)
        return loop.at

    def test(self, at: Position) -> None:
        folder, model = self.folder, self.learner.model
        write_tensors(folder.weights, model.state_dict())
        log.info("Rewriting the test set with the weights of step %d.", at.best_step)
        tasks = self.corpus.tasks("test", self.directions)
        rewrites = self.rewriter.rewrite_tasks(tasks, self.recipe.search)
        write_attention(folder, self.rewriter, rewrites)
        write_dial(folder, self.rewriter, self.scorer, self.dev, self.recipe.search)
        training = {
            "steps": at.step,
            "planned_steps": self.learner.total_steps,
            "seconds": at.seconds,
            "tokens": at.tokens,
            "best_step": at.best_step,
            "dev": {self.headline: at.best_score},
            "statistics": model.statistics(),
        }
        runs = [folder.path, *(self.recipe.search.ensemble or ())]
        evaluation = with_overlap(self.scorer.evaluate(rewrites, self.headline), runs)
        if len(targets := list(dict.fromkeys(each.target for each in self.directions))) > 1:
            heeded = heeds_style(self.rewriter, self.dev, targets, self.recipe.search)
            training["heeds_style"] = 100 * fmean(heeded)
            evaluation = with_heeding(evaluation, heeded)
        write_result(folder, evaluation, training=training)

    def dev_scores(
        self, names: Collection[str], rewriter: Rewriter, search: SearchSettings
    ) -> dict[str, float]:
        tasks = [task for task in self.dev if set(names) & set(self.scorer.usable(task))]
        return self.scorer.means(names, rewriter.rewrite_tasks(tasks, search))

    def _init_from(self) -> RunFolder | None:
        if (parent := parent_run(self.recipe)) is None:
            return None
        styles = parent.read_manifest()["styles"]
        if styles != list(self.corpus.styles):
            message = (
                f"That run has the styles {styles}, and this data has {list(self.corpus.styles)}."
            )
            raise self.recipe.error("train.init_from", message)
        return parent

    def _learner(self, data: TrainingData, steps: int) -> Learner:
        counts = self.features.counts(len(self.corpus.styles))
        seed_everything(self.recipe.seed)
        model: Model = self.recipe.model(counts)
        if self.settings.init_from:
            start_from(model, data, RunFolder(self.settings.init_from), self.folder, bool(steps))
        else:
            model.prepare(data)
        if not (steps and learns(model)):
            log.info("There is nothing to train.")
            return Learner(model, {}, self.settings, 0, self.device, self.precision)
        losses = {name: (part(counts), how) for name, (part, how) in self.recipe.losses.items()}
        for loss, _ in losses.values():
            loss.prepare(data, model)
        return Learner(
            model, losses, self.settings, steps, self.device, self.precision, data.paired
        )

    def _dev_metric(self, data: TrainingData) -> str:
        name = dev_metric(self.recipe, self.scorer, self.dev)
        if not self.scorer.can_score(name, self.dev):
            message = f"{name!r} needs references, and the dev split has none."
            advice = ' For data with no pairs, extend "yelp".' * (not data.paired)
            raise self.recipe.error("train.keep_best", message + advice)
        return name
