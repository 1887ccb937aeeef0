"""The forward passes of one training step, which are computed once and shared by its losses."""

from functools import cached_property
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from stylekit.contracts.loss import Pass
from stylekit.contracts.model import Model, SoftSentences
from stylekit.contracts.prediction import Prediction
from stylekit.data.batches import Batch
from stylekit.data.sentences import Sentences
from stylekit.data.vocabulary import END
from stylekit.hardware import full_precision
from stylekit.neural.decoding.search import search
from stylekit.onednn import packed_layers
from stylekit.recipe.settings import SearchSettings

SOFT_WORDS = 4  # the words that each position of x̂ mixes; the rest have almost no weight
# The limit on a freely decoded rewrite's length, relative to its source's. An untrained model would
# otherwise run on.
LENGTH_RATIO = 1.2


class NoPairs(Exception):
    """Raised when a loss reads the reference of a batch that is unpaired."""


class TeacherForcedPass:
    """A `Pass` in which the model predicts each word of a given target from those before it.

    Args:
        model: The model that is being trained.
        encoded: The result of the model's `encode` for the sources.
        target: The sentences that the model should write.
        style: The index of each target's style [B].
    """

    def __init__(self, model: Model, encoded: Any, target: Sentences, style: Tensor) -> None:
        self.model = model
        self.encoded = encoded
        self.target = target
        self.style = style

    @cached_property
    def prediction(self) -> Prediction:
        """The model's prediction of each target word."""
        return self.model.score(self.encoded, self.target.ids, self.style)

    @cached_property
    def rewrite(self) -> SoftSentences:
        """The differentiable rewrite x̂, made of the likeliest words at each target position."""
        log_probs, ids = self._candidates()
        soft = log_probs.softmax(2)
        # A straight-through estimator: the encoder reads only the first candidate, as it would in
        # real text, while the gradient is that of the whole mix.
        hard = torch.zeros_like(soft)
        hard[..., 0] = 1
        return SoftSentences(ids, hard + (soft - soft.detach()), self.target.mask)

    @cached_property
    def encoded_rewrite(self) -> Any:
        """The model's encoding of x̂."""
        return self.model.encode_soft(self.rewrite)

    def _candidates(self) -> tuple[Tensor, Tensor]:
        """Return the log-probabilities and ids [B,T,K] of the words that x̂ mixes."""
        return self.prediction.top(SOFT_WORDS)


class DecodedPass(TeacherForcedPass):
    """A pass whose target is a rewrite that the model has just decoded.

    Its x̂ reads as that same rewrite, even where dropout now makes another word likelier.
    """

    def _candidates(self) -> tuple[Tensor, Tensor]:
        written = self.target.ids[..., None]
        written_log_probs = self.prediction.log_probs(self.target.ids)[..., None]
        log_probs, ids = super()._candidates()
        other_log_probs = log_probs.masked_fill(ids == written, -torch.inf)
        return torch.cat([written_log_probs, other_log_probs], dim=2), torch.cat(
            [written, ids], dim=2
        )


class FreePass:
    """The transfer pass of an unpaired batch, which has no reference to follow.

    Its x̂ is the model's greedy rewrite, which is scored again to give it a gradient.
    """

    def __init__(self, step: "SharedStep") -> None:
        self.step = step

    @property
    def target(self) -> NoReturn:
        """Raises `NoPairs`, since an unpaired batch has no target."""
        raise NoPairs

    @property
    def prediction(self) -> NoReturn:
        """Raises `NoPairs`, since there is no target to predict."""
        raise NoPairs

    @property
    def rewrite(self) -> SoftSentences:
        """The model's greedy rewrite, as a differentiable x̂."""
        return self._greedy.rewrite

    @property
    def encoded_rewrite(self) -> Any:
        """The model's encoding of x̂."""
        return self._greedy.encoded_rewrite

    @cached_property
    def _greedy(self) -> DecodedPass:
        return self.step.sample(len(self.step.batch.rows), temperature=0)


class SharedStep:
    """The engine's `stylekit.Step`, which computes each pass when a loss first reads it."""

    def __init__(self, number: int, model: Model, batch: Batch) -> None:
        self.number = number
        self.model = model
        self.batch = batch

    @cached_property
    def encoded(self) -> Any:
        """The result of the model's `encode` for the batch's sources."""
        return self.model.encode(self.batch.source)

    @cached_property
    def transfer(self) -> Pass:
        """The pass into the target style, which is freely decoded if the batch is unpaired."""
        batch = self.batch
        if batch.target is None:
            return FreePass(self)
        return TeacherForcedPass(self.model, self.encoded, batch.target, batch.target_style)

    @cached_property
    def reconstruction(self) -> Pass:
        """The pass that rewrites each source as itself, without any control prefix."""
        batch = self.batch
        target = batch.bare or batch.source
        return TeacherForcedPass(self.model, self.encoded, target, batch.source_style)

    def sample(self, sentences: int, temperature: float = 1.0) -> DecodedPass:
        """Decode the batch's first `sentences`, and return a pass with those rewrites as target.

        At a temperature of 0, decoding is greedy.
        """
        model = self.model
        all_sources = self.batch.source
        style = self.batch.target_style[:sentences]
        source = Sentences(all_sources.ids[:sentences], all_sources.tags[:sentences])
        settings = SearchSettings(
            sample=temperature > 0, temperature=temperature, max_length_ratio=LENGTH_RATIO
        )
        seeds = torch.randint(2**62, (len(style), 1)).tolist()
        # Search runs outside autocast, which would cache copies of the weights with no gradient.
        with full_precision(style.device), packed_layers(model):
            hypotheses = search(model.eval(), source, style, settings, seeds)
        model.train()
        ids = pad_sequence(
            [torch.tensor([*row[0].ids, END]) for row in hypotheses], batch_first=True
        )
        written = Sentences(ids, torch.zeros_like(ids)).to(style.device)
        encoded = self.encoded if sentences >= len(all_sources.ids) else model.encode(source)
        return DecodedPass(model, encoded, written, style)
