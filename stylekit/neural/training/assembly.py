"""A network's data, batches, model, losses and optimiser, put together."""

import logging
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from stylekit.contracts.model import Model
from stylekit.data.batches import Batch, Batches, TrainingData
from stylekit.data.corpus import Corpus, Direction
from stylekit.hardware import choose_precision, judging_on, seed_everything
from stylekit.neural.features import Featurizer
from stylekit.neural.training.budget import planned_steps
from stylekit.neural.training.inheriting import parent_run, start_from
from stylekit.neural.training.learner import Learner, learns
from stylekit.neural.training.objective import Objective
from stylekit.neural.training.preparation import Prepared, prepare_run
from stylekit.recipe.options import Labelled
from stylekit.recipe.settings import TrainSettings
from stylekit.registry import Part
from stylekit.runs.folder import RunFolder

log = logging.getLogger(__name__)


class Assembly:
    """It can take any step of a run. It reads the run's folder, and writes nothing there."""

    def __init__(
        self,
        features: Featurizer,
        model: Part[Model],
        losses: Labelled,
        settings: TrainSettings,
        corpus: Corpus,
        directions: Sequence[Direction],
        folder: RunFolder,
        seed: int,
        device: torch.device,
        prepared: Prepared | None = None,
    ) -> None:
        self.features, self.settings, self.folder = features, settings, folder
        self.seed, self.device = seed, device
        self.precision = choose_precision(settings.precision, device)
        # The run whose vocabularies this one starts from: itself, when resuming.
        parent: RunFolder | None = folder
        if not folder.checkpoint.exists():
            parent = parent_run(settings.init_from, features.parts, corpus.styles)
        prepared = prepared or prepare_run(corpus, directions, features, settings, parent)
        self.added = prepared.added
        self.batches = Batches(
            prepared.data,
            seed,
            settings.batch_tokens,
            settings.batch_size,
            settings.unknown_rate,
            settings.unknown_count,
        )
        self.learner = self._learner(model, losses, prepared.data)

    def take_step(self, step: int) -> tuple[dict[str, Tensor], int]:
        """This process's losses, and the target tokens that the whole team learnt from."""
        learner, tokens = self.learner, []

        def batches() -> Iterator[Batch]:
            share = learner.batches_a_step
            first = 1 + (step - 1) * self.settings.accumulate + learner.team.rank * share
            for number in range(first, first + share):
                # Randomness follows the batch, so a checkpoint needs no generator's state, and it
                # does not matter which process has the batch.
                seed_everything(self.seed, number)
                batch = self.batches.at(number)
                tokens.append(int((batch.target or batch.source).mask.sum()))
                yield batch

        return learner.learn(step, batches()), learner.team.total(sum(tokens))

    def _learner(self, part: Part[Model], parts: Labelled, data: TrainingData) -> Learner:
        settings, steps = self.settings, planned_steps(self.settings, self.batches)
        counts = self.features.counts(len(data.corpus.styles))
        seed_everything(self.seed)
        model = part(counts)
        if settings.init_from:
            start_from(model, data, RunFolder(settings.init_from), self.folder, bool(steps))
        else:
            model.prepare(data)
        if not (steps := steps if learns(model) else 0):
            log.info("There is nothing to train.")
        losses = {label: (loss(counts), how) for label, (loss, how) in parts.items() if steps}
        with judging_on(self.device):  # where a loss puts its helpers
            for loss, _ in losses.values():
                loss.prepare(data, model)
        objective = Objective(model, losses, data.paired)
        return Learner(objective, settings, steps, self.device, self.precision)
