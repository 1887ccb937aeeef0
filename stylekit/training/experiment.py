"""One whole run: check the recipe, prepare the data, train, rewrite the test set and score it."""

import logging
import math
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import torch

from stylekit.contracts.model import Model
from stylekit.data.batches import Batches, TrainingData
from stylekit.data.corpus import Corpus, Task
from stylekit.decoding.rewriter import Rewriter
from stylekit.decoding.segments import usual_length
from stylekit.errors import StylekitError
from stylekit.evaluation.scoring import Scorer
from stylekit.features import Featurizer
from stylekit.hardware import choose_device, choose_precision, repeatable, seed_everything
from stylekit.recipe.recipe import Recipe
from stylekit.runs.attention import write_attention
from stylekit.runs.folder import RunFolder
from stylekit.runs.record import check_same_run, loss_files, make_manifest, write_record
from stylekit.runs.result import Result, write_result
from stylekit.runs.seen import with_overlap, write_seen
from stylekit.runs.tensors import load_weights, read_tensors, write_tensors
from stylekit.training.budget import planned_steps
from stylekit.training.checks import check_recipe, chosen_directions, dev_metric, parent_run
from stylekit.training.learner import Learner
from stylekit.training.loop import DevScore, Loop, Monitor
from stylekit.training.preparation import prepare_data

log = logging.getLogger(__name__)


def run_experiment(recipe: Recipe, out: Path, resume: bool, monitor: Monitor) -> Result:
    check_recipe(recipe)
    folder = RunFolder(out)
    with folder.locked(), repeatable(recipe.train.threads):
        check_free(folder, resume)
        seed_everything(recipe.seed)
        corpus = recipe.load_corpus()
        if folder.manifest.exists():
            check_same_run(folder, recipe, corpus)
        if _finished(folder, recipe):
            log.info("The run in %s is finished already.", folder.path)
        else:
            Experiment(recipe, corpus, folder).run(monitor)
        result = Result(folder.path)
        if result.training["steps"] == result.training["planned_steps"]:
            folder.checkpoint.unlink(missing_ok=True)
    return result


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
    if not folder.metrics.exists():
        return False
    training = Result(folder.path).training
    out_of_time = training["seconds"] >= 60 * (recipe.train.max_minutes or math.inf)
    return training["steps"] == training["planned_steps"] or out_of_time


class Experiment:
    def __init__(self, recipe: Recipe, corpus: Corpus, folder: RunFolder) -> None:
        self.recipe, self.corpus, self.folder = recipe, corpus, folder
        self.settings = settings = recipe.train
        self.directions = chosen_directions(recipe, corpus)
        self.device = choose_device(settings.device)
        self.precision = choose_precision(settings.precision, self.device)
        self.scorer = Scorer(recipe.metrics)
        self.features = Featurizer(recipe.tokenizer, recipe.tagger)
        # The run whose vocabularies and weights this one starts from: itself, when resuming.
        self.parent = folder if folder.checkpoint.exists() else self._init_from()
        if self.parent:
            self.features.load(self.parent.vocabularies)
        log.info("Preparing %s training examples.", f"{len(corpus.train):,}")
        self.data = prepare_data(
            corpus, self.directions, self.features, settings.max_length, fit=not self.parent
        )
        self.scorer.prepare(corpus)
        self.scorer.rehearse(corpus.tasks("dev", self.directions)[0].thinned(3))

    def run(self, monitor: Monitor) -> None:
        recipe, settings, folder = self.recipe, self.settings, self.folder
        batches = Batches(
            self.data,
            recipe.seed,
            settings.batch_tokens,
            settings.batch_size,
            settings.unknown_rate,
            settings.unknown_count,
        )
        steps = planned_steps(settings, batches)
        dev = self._dev_set()  # a mistake here must not wait for the losses to prepare
        learner = self._learner(self.data, steps)
        usual = usual_length(text for row in self.corpus.train for text in row.texts.values())
        rewriter = Rewriter(
            learner.model, self.features, self.corpus.styles, usual, self.device, recipe.seed
        )
        loop = Loop(learner, batches, self._dev_score(rewriter, *dev), folder, monitor, recipe.seed)
        machine = {
            "device": self.device.type,
            "precision": self.precision,
            "threads": torch.get_num_threads(),
        }
        log.info("Training for %d steps on %s in %s.", steps, self.device, self.precision)
        if self.parent is folder and (before := folder.read_manifest()["machine"]) != machine:
            log.warning("The run began on %s. Its result may differ from an unbroken one.", before)
        manifest = make_manifest(recipe, self.corpus, self.directions)
        manifest |= {"usual_length": usual, "machine": machine, "files": loss_files(recipe)}

        def record() -> None:
            write_record(folder, manifest, recipe, recipe.to_table())
            self.features.save(folder.vocabularies)
            write_seen(folder, self.corpus, self.parent)

        for stale in (folder.metrics, folder.report):  # of a run that has been given more minutes
            stale.unlink(missing_ok=True)
        loop.run(on_first_step=record)
        write_tensors(folder.weights, learner.model.state_dict())

        log.info("Rewriting the test set with the weights of step %d.", loop.at.best_step)
        rewrites = rewriter.rewrite_tasks(self.corpus.tasks("test", self.directions), recipe.search)
        write_attention(folder, rewriter, rewrites)
        training = {
            "steps": loop.at.step,
            "planned_steps": steps,
            "seconds": loop.at.seconds,
            "tokens": loop.at.tokens,
            "best_step": loop.at.best_step,
            "dev": {loop.dev.metric: loop.at.best_score},
            "statistics": learner.model.statistics(),
        }
        evaluation = with_overlap(self.scorer.evaluate(rewrites, loop.dev.metric), folder)
        write_result(folder, evaluation, training=training)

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
        model.prepare(data)
        if self.parent and self.parent is not self.folder:
            load_weights(model, read_tensors(self.parent.weights)[0], self.parent.weights)
        losses = {name: (part(counts), how) for name, (part, how) in self.recipe.losses.items()}
        for loss, _ in losses.values():
            loss.prepare(data, model)
        return Learner(model, losses, self.settings, steps, self.device, self.precision)

    def _dev_set(self) -> tuple[str, list[Task]]:
        """The dev metric, and an even sample of the split in each direction that it can score."""
        dev = [
            task.thinned(self.settings.dev_size)
            for task in self.corpus.tasks("dev", self.directions)
        ]
        name = dev_metric(self.recipe, self.scorer, dev)
        dev = [task for task in dev if name in self.scorer.usable(task)]
        if not dev:
            message = f"{name!r} needs references, and the dev split has none."
            advice = ' For data with no pairs, extend "yelp".' * (not self.data.paired)
            raise self.recipe.error("train.keep_best", message + advice)
        return name, dev

    def _dev_score(self, rewriter: Rewriter, name: str, dev: list[Task]) -> DevScore:
        """The mean over directions, by greedy search."""
        greedy = replace(self.recipe.search, beam=1, sample=False)

        def measure() -> float:
            return fmean(
                self.scorer.total(name, *each) for each in rewriter.rewrite_tasks(dev, greedy)
            )

        higher_is_better = bool(self.scorer.metrics[name].higher_is_better)
        return DevScore(name, higher_is_better, measure)
