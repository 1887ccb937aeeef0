"""The weighted sum of a model's losses on one batch."""

import logging
from collections.abc import Mapping
from contextlib import ExitStack

import torch
from torch import Tensor, nn

from stylekit.contracts.loss import Loss
from stylekit.contracts.model import Model
from stylekit.data.batches import Batch
from stylekit.errors import StylekitError
from stylekit.neural.examples import ExampleDraws, example_count, showing
from stylekit.neural.training.step import NoPairs, PairText, SharedStep, frozen_copy
from stylekit.recipe.settings import LossSettings

log = logging.getLogger(__name__)


class Objective(nn.Module):
    """The model and its losses as one module, since DistributedDataParallel must see a whole pass.

    If the data has any pairs, a loss that reads the targets is skipped on a batch that has none.
    """

    def __init__(
        self, model: Model, losses: Mapping[str, tuple[Loss, LossSettings]], text: PairText
    ) -> None:
        super().__init__()
        self.model = model
        self.losses = losses
        self.text = text
        self.paired = text.data.paired
        # It is copied before any checkpoint is read, so a resumed run has the same one.
        is_needed = any(loss.needs_reference for loss, _ in losses.values())
        self.reference = frozen_copy(model) if is_needed else None
        count = example_count(model)
        self.examples = ExampleDraws(text.data, count) if count else None
        # Checkpoints name the weights by their places in this list.
        self.parts = nn.ModuleList([model, *(loss for loss, _ in losses.values())])
        # Every process must go backward through a pass, even if no loss has a share of it.
        self.anchor = nn.Parameter(torch.zeros(()))

    def forward(self, number: int, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """Return the weighted sum at step `number`, and the values to log.

        Those are each loss without its weight, by its label, and what it logged, as "LABEL.NAME".
        """
        with ExitStack() as stack:
            if self.examples:
                drawn = self.examples.draw(batch)
                for model in filter(None, (self.model, self.reference)):
                    table = self.examples.encode(model, drawn, batch.source.ids.device)
                    stack.enter_context(showing(model, table))
            return self._weighted_sum(number, batch)

    def _weighted_sum(self, number: int, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        step = SharedStep(number, self.model, batch, self.text, self.reference)
        total = 0 * self.anchor
        values = {}
        for name, (loss, settings) in self.losses.items():
            step.logged = {}
            value = self._value(name, loss, step) if settings.applies_at(number) else None
            if value is None:
                continue
            if number == 1 and not value.requires_grad:
                log.warning("The loss %r has no gradient, so it trains nothing.", name)
            values[name] = value.detach().float()
            values |= {f"{name}.{key}": logged for key, logged in step.logged.items()}
            total = total + settings.weight * value
        return total, values

    def _value(self, name: str, loss: Loss, step: SharedStep) -> Tensor | None:
        try:
            value = loss(step)
        except NoPairs:
            if self.paired:
                return None
            raise StylekitError(
                f"The loss {name!r} reads each sentence's right answer, and the data has no pairs."
            ) from None
        if not isinstance(value, Tensor) or value.dim():
            raise StylekitError(f"The loss {name!r} must return a scalar tensor.")
        return value
