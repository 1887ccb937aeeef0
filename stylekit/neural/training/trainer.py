"""Training a network as a run's system: with dev scores, and a record in the run's folder."""

import logging
from collections.abc import Callable
from typing import Any

from stylekit.data.corpus import Corpus
from stylekit.errors import StylekitError
from stylekit.fitting import Fitting
from stylekit.neural.decoding.rewriter import Rewriter
from stylekit.neural.decoding.segments import usual_length
from stylekit.neural.training.assembly import Assembly
from stylekit.neural.training.loop import DevScore, Loop
from stylekit.recipe.settings import SearchSettings, TrainSettings

log = logging.getLogger(__name__)


class Trainer:
    def __init__(
        self,
        assemble: Callable[[], Assembly],
        settings: TrainSettings,
        corpus: Corpus,
        fitting: Fitting,
    ) -> None:
        self.fitting, self.dev = fitting, [task.thinned(settings.dev_size) for task in fitting.dev]
        self.headline = fitting.scorer.headline(settings.keep_best, self.dev)
        fitting.scorer.check_scorable(self.headline, self.dev)  # before the slow work
        self.assembly = built = assemble()
        usual = usual_length(text for row in corpus.train for text in row.texts.values())
        self.rewriter = Rewriter(
            built.learner.model, built.features, corpus.styles, usual, built.device, built.seed
        )

    def train(self, search: SearchSettings) -> dict[str, Any]:
        """Leaves the model with the weights to keep, and says how it went."""
        fitting, scorer, built = self.fitting, self.fitting.scorer, self.assembly
        names = [self.headline, *fitting.watched]
        tasks = scorer.scorable(names, self.dev)
        dev = DevScore(
            self.headline,
            bool(scorer.metrics[self.headline].higher_is_better),
            lambda: scorer.means(names, self.rewriter.rewrite_tasks(tasks, search.greedy)),
        )
        built.folder.path.mkdir(parents=True, exist_ok=True)
        loop = Loop(built, dev, fitting.monitor, fitting.team)
        if loop.at.step < loop.total:
            steps = f"{'at most ' if loop.settings.patience else ''}{loop.total}"
            log.info("Training for %s steps on %s in %s.", steps, built.device, built.precision)
        loop.run(on_first_step=self._record)
        return {
            "steps": loop.at.step,
            "planned_steps": loop.total,
            "seconds": loop.at.seconds,
            "tokens": loop.at.tokens,
            "best_step": loop.at.best_step,
            "dev": {self.headline: loop.at.best_score},
        }

    def first_step(self) -> dict[str, float]:
        """Each loss. It fills the caches, and writes nothing else."""
        values, _ = self.assembly.take_step(1)
        if broken := [name for name, value in values.items() if not value.isfinite()]:
            raise StylekitError(f"In the first step, {broken[0]} is {values[broken[0]].item()}.")
        return {name: value.item() for name, value in values.items()}

    def _record(self) -> None:
        found = (getattr(module, "revisions", {}) for module in self.rewriter.model.modules())
        self.fitting.begin(
            pretrained={name: revision for each in found for name, revision in each.items()},
            usual_length=self.rewriter.usual_length,
            added=self.assembly.added,
        )
        self.assembly.features.save(self.assembly.folder.vocabularies)
