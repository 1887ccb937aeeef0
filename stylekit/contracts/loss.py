"""A loss reads what it needs from the step, and returns a number to minimise."""

from abc import ABC, abstractmethod
from typing import Any, Protocol

from torch import Tensor, nn

from stylekit.contracts.model import Ability, Model, SoftSentences
from stylekit.contracts.prediction import Prediction
from stylekit.data.batches import Batch, TrainingData
from stylekit.data.sentences import Sentences


class Pass(Protocol):
    """The batch's sources, rewritten into some style."""

    @property
    def target(self) -> Sentences:
        """The right answer."""

    @property
    def prediction(self) -> Prediction:
        """The model's prediction of each of the target's words, given those before it."""

    @property
    def rewrite(self) -> SoftSentences:
        """x̂, the model's own rewrite, through which gradients flow."""

    @property
    def encoded_rewrite(self) -> Any:
        """x̂, read by the model as it reads a source."""


class Step(Protocol):
    """One training step. Each value is computed when a loss first reads it, and then shared."""

    number: int
    model: Model
    batch: Batch

    @property
    def encoded(self) -> Any:
        """What the model's `encode` gave for the sources."""

    @property
    def transfer(self) -> Pass:
        """Into the target style. With no pairs it has only a rewrite, which is freely decoded."""

    @property
    def reconstruction(self) -> Pass:
        """Into the source's own style."""

    def sample(self, sentences: int, temperature: float = 1.0) -> Pass:
        """Draws a new rewrite of each of the batch's first sentences, as the pass's target.

        At a temperature of 0 it is the greedy one.
        """


class Loss(nn.Module, ABC):
    """Built as `Loss(counts: Counts, *, options)`. Its parameters are trained with the model's."""

    needs: frozenset[Ability] = frozenset()

    @abstractmethod
    def forward(self, step: Step) -> Tensor:
        """A scalar, before the recipe's weight."""

    def prepare(self, data: TrainingData, model: Model) -> None:
        """Called before training, and again on resuming. It may make parameters."""
