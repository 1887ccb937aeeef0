"""The strength dial, for any model: a price on each edit that a rewrite begins.

While a rewrite is copying, the word that would go on copying gets a bonus. Once it has left the
source, the model is free until it is back, so an edit that is begun is finished in its own words.
"""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from stylekit.contracts.model import Ability, Model
from stylekit.contracts.prediction import Logits, Prediction
from stylekit.contracts.state import State
from stylekit.data.sentences import Sentences
from stylekit.data.vocabulary import PAD, START, UNKNOWN

AS_TRAINED = 0.5
NATS = 3.0  # of bonus for each halving of the strength


@dataclass(frozen=True)
class _Along(State):
    source: Tensor  # [B,S]
    inner: Any


class Dialled(Model):
    """The model, with a strength above 0."""

    def __init__(self, model: Model, strength: float) -> None:
        super().__init__()
        self.model, self.abilities = model, model.abilities & {Ability.COPYING}
        self.bonus = NATS * math.log2(AS_TRAINED / strength)

    def encode(self, source: Sentences) -> _Along:
        return _Along(source.ids, self.model.encode(source))

    def score(self, encoding: _Along, target: Tensor, style: Tensor) -> Prediction:
        previous = functional.pad(target[:, :-1], (1, 0), value=START)
        return self._priced(self.model.score(encoding.inner, target, style), encoding, previous)

    def start(self, encoding: _Along, style: Tensor) -> _Along:
        return _Along(encoding.source, self.model.start(encoding.inner, style))

    def step(self, state: _Along, previous: Tensor) -> tuple[Prediction, _Along]:
        prediction, inner = self.model.step(state.inner, previous)
        return self._priced(prediction, state, previous[:, None]), _Along(state.source, inner)

    def _priced(self, prediction: Prediction, along: _Along, previous: Tensor) -> Prediction:
        """previous [B,T]."""
        log_probs = prediction.distribution()
        source = along.source.masked_fill(along.source >= log_probs.size(2), UNKNOWN)
        before = functional.pad(source[:, :-1], (1, 0), value=START)
        copies = torch.where(before[:, None] == previous[..., None], source[:, None], PAD)
        bonus = torch.zeros_like(log_probs).scatter_(2, copies, self.bonus)
        bonus[..., PAD] = 0
        return Logits(log_probs + bonus)
