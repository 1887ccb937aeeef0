"""The passes that losses share within one step."""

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
from stylekit.packed import packed_layers
from stylekit.recipe.settings import SearchSettings

SOFT_WORDS = 4  # the words that each position of x̂ mixes; the rest have almost no weight
LENGTH_RATIO = 1.2  # of a free rewrite to its source; an untrained model would run on


class NoPairs(Exception):
    """A loss has read the right answer, and the data has none."""


class TeacherForcedPass:
    def __init__(self, model: Model, encoded: Any, target: Sentences, style: Tensor) -> None:
        self.model, self.encoded, self.target, self.style = model, encoded, target, style

    @cached_property
    def prediction(self) -> Prediction:
        return self.model.score(self.encoded, self.target.ids, self.style)

    @cached_property
    def rewrite(self) -> SoftSentences:
        log_probs, ids = self._candidates()
        soft = log_probs.softmax(2)
        # Straight-through: the encoder reads the first word alone, as it would in real text, and
        # the gradient is that of the mix.
        hard = torch.zeros_like(soft)
        hard[..., 0] = 1
        return SoftSentences(ids, hard + (soft - soft.detach()), self.target.mask)

    @cached_property
    def encoded_rewrite(self) -> Any:
        return self.model.encode_soft(self.rewrite)

    def _candidates(self) -> tuple[Tensor, Tensor]:
        return self.prediction.top(SOFT_WORDS)


class DecodedPass(TeacherForcedPass):
    """Its target is what the model wrote, and so is its rewrite, whatever dropout now prefers."""

    def _candidates(self) -> tuple[Tensor, Tensor]:
        written = self.target.ids[..., None]
        own = self.prediction.log_probs(self.target.ids)[..., None]
        log_probs, ids = super()._candidates()
        others = log_probs.masked_fill(ids == written, -torch.inf)
        return torch.cat([own, others], dim=2), torch.cat([written, ids], dim=2)


class FreePass:
    """With no answer to follow, x̂ is the model's greedy rewrite, read again for its gradient."""

    def __init__(self, step: "SharedStep") -> None:
        self.step = step

    @property
    def target(self) -> NoReturn:
        raise NoPairs

    @property
    def prediction(self) -> NoReturn:
        raise NoPairs

    @property
    def rewrite(self) -> SoftSentences:
        return self._forced.rewrite

    @property
    def encoded_rewrite(self) -> Any:
        return self._forced.encoded_rewrite

    @cached_property
    def _forced(self) -> DecodedPass:
        return self.step.sample(len(self.step.batch.rows), temperature=0)


class SharedStep:
    """The engine's `stylekit.Step`."""

    def __init__(self, number: int, model: Model, batch: Batch) -> None:
        self.number, self.model, self.batch = number, model, batch

    @cached_property
    def encoded(self) -> Any:
        return self.model.encode(self.batch.source)

    @cached_property
    def transfer(self) -> Pass:
        batch = self.batch
        if batch.target is None:
            return FreePass(self)
        return TeacherForcedPass(self.model, self.encoded, batch.target, batch.target_style)

    @cached_property
    def reconstruction(self) -> Pass:
        batch = self.batch
        itself = batch.bare or batch.source
        return TeacherForcedPass(self.model, self.encoded, itself, batch.source_style)

    def sample(self, sentences: int, temperature: float = 1.0) -> DecodedPass:
        """A pass over the first sentences, whose target is what the model writes freely."""
        model, whole, style = self.model, self.batch.source, self.batch.target_style[:sentences]
        source = Sentences(whole.ids[:sentences], whole.tags[:sentences])
        settings = SearchSettings(
            sample=temperature > 0, temperature=temperature, max_length_ratio=LENGTH_RATIO
        )
        seeds = torch.randint(2**62, (len(style), 1)).tolist()
        # Outside autocast, which would keep its copies of the weights with no gradient.
        with full_precision(style.device), packed_layers(model):
            found = search(model.eval(), source, style, settings, seeds)
        model.train()
        ids = pad_sequence([torch.tensor([*row[0].ids, END]) for row in found], batch_first=True)
        written = Sentences(ids, torch.zeros_like(ids)).to(style.device)
        encoded = self.encoded if sentences >= len(whole.ids) else model.encode(source)
        return DecodedPass(model, encoded, written, style)
