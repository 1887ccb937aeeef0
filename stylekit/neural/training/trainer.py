"""Everything that training a network needs, put together: data, batches, model, losses and loop."""

import logging
from typing import Any

import torch

from stylekit.contracts.model import Model
from stylekit.data.batches import Batches, TrainingData
from stylekit.data.corpus import Corpus
from stylekit.errors import StylekitError
from stylekit.fitting import Fitting
from stylekit.hardware import choose_precision, seed_everything
from stylekit.neural.decoding.rewriter import Rewriter
from stylekit.neural.decoding.segments import usual_length
from stylekit.neural.features import Featurizer
from stylekit.neural.training.budget import planned_steps
from stylekit.neural.training.inheriting import parent_run, start_from
from stylekit.neural.training.learner import Learner, learns
from stylekit.neural.training.loop import DevScore, Loop
from stylekit.neural.training.preparation import Prepared, prepare_run
from stylekit.recipe.options import Labelled
from stylekit.recipe.settings import SearchSettings, TrainSettings
from stylekit.registry import Part
from stylekit.runs.folder import RunFolder

log = logging.getLogger(__name__)


class Trainer:
    def __init__(
        self,
        features: Featurizer,
        model: Part[Model],
        losses: Labelled,
        settings: TrainSettings,
        corpus: Corpus,
        fitting: Fitting,
        device: torch.device,
        prepared: Prepared | None = None,
    ) -> None:
        self.settings, self.fitting, self.device = settings, fitting, device
        self.folder = folder = RunFolder(fitting.work)
        self.precision = choose_precision(settings.precision, device)
        self.dev = [task.thinned(settings.dev_size) for task in fitting.dev]
        self.headline = fitting.scorer.headline(settings.keep_best, self.dev)
        fitting.scorer.check_scorable(self.headline, self.dev)
        # The run whose vocabularies this one starts from: itself, when resuming.
        parent: RunFolder | None = folder
        if not folder.checkpoint.exists():
            parent = parent_run(settings.init_from, features.parts, corpus.styles)
        prepared = prepared or prepare_run(corpus, fitting.directions, features, settings, parent)
        self.features, self.added, data = features, prepared.added, prepared.data
        self.batches = Batches(
            data,
            fitting.seed,
            settings.batch_tokens,
            settings.batch_size,
            settings.unknown_rate,
            settings.unknown_count,
        )
        self.learner = self._learner(model, losses, data)
        usual = usual_length(text for row in corpus.train for text in row.texts.values())
        self.rewriter = Rewriter(
            self.learner.model, self.features, corpus.styles, usual, device, fitting.seed
        )

    def train(self, search: SearchSettings) -> dict[str, Any]:
        """Leaves the model with the weights to keep, and says how it went."""
        fitting, scorer, total = self.fitting, self.fitting.scorer, self.learner.total_steps
        names = [self.headline, *fitting.watched]
        tasks = scorer.scorable(names, self.dev)
        dev = DevScore(
            self.headline,
            bool(scorer.metrics[self.headline].higher_is_better),
            lambda: scorer.means(names, self.rewriter.rewrite_tasks(tasks, search.greedy)),
        )
        self.folder.path.mkdir(parents=True, exist_ok=True)
        loop = Loop(self.learner, self.batches, dev, self.folder, fitting.monitor, fitting.seed)
        if loop.at.step < total:
            log.info("Training for %d steps on %s in %s.", total, self.device, self.precision)
        loop.run(on_first_step=self._record)
        return {
            "steps": loop.at.step,
            "planned_steps": total,
            "seconds": loop.at.seconds,
            "tokens": loop.at.tokens,
            "best_step": loop.at.best_step,
            "dev": {self.headline: loop.at.best_score},
        }

    def first_step(self) -> dict[str, float]:
        """Each loss. It fills the caches, and writes nothing else."""
        values = self.learner.learn(1, self.batches.at(1))
        if broken := [name for name, value in values.items() if not value.isfinite()]:
            raise StylekitError(f"In the first step, {broken[0]} is {values[broken[0]].item()}.")
        return {name: value.item() for name, value in values.items()}

    def _record(self) -> None:
        found = (getattr(module, "revisions", {}) for module in self.learner.model.modules())
        self.fitting.begin(
            pretrained={name: revision for each in found for name, revision in each.items()},
            usual_length=self.rewriter.usual_length,
            added=self.added,
        )
        self.features.save(self.folder.vocabularies)

    def _learner(self, part: Part[Model], parts: Labelled, data: TrainingData) -> Learner:
        settings, steps = self.settings, planned_steps(self.settings, self.batches)
        counts = self.features.counts(len(data.corpus.styles))
        seed_everything(self.fitting.seed)
        model = part(counts)
        if settings.init_from:
            start_from(model, data, RunFolder(settings.init_from), self.folder, bool(steps))
        else:
            model.prepare(data)
        if not (steps and learns(model)):
            log.info("There is nothing to train.")
            return Learner(model, {}, settings, 0, self.device, self.precision)
        losses = {label: (loss(counts), how) for label, (loss, how) in parts.items()}
        for loss, _ in losses.values():
            loss.prepare(data, model)
        return Learner(model, losses, settings, steps, self.device, self.precision, data.paired)
