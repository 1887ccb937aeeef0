"""The strength dial, for any model: a price on each edit that a rewrite begins.

While a rewrite is copying, the word that would go on copying gets a bonus. Once it has left the
source, the model is free until it is back, so an edit that is begun is finished in its own words.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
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
STEP_DOWN = 0.25  # for a sentence that loops


def loops(source: Sequence[str], rewrite: Sequence[str]) -> bool:
    """Whether it says a token twice running, or four in a row again, where the source does not."""

    def phrases(tokens: Sequence[str]) -> Counter[tuple[str, ...]]:
        doubled = [(a, b) for a, b in pairwise(tokens) if a == b]
        fours = (tuple(tokens[i : i + 4]) for i in range(len(tokens) - 3))
        return Counter([*fours, *doubled, *doubled])  # so that one doubled token counts as a repeat

    allowed = phrases(source)
    return any(count > max(1, allowed[phrase]) for phrase, count in phrases(rewrite).items())


@dataclass(frozen=True)
class _CopyState(State):
    source: Tensor  # [B,S]
    place: Tensor  # [B], the position in the source that the rewrite has copied up to
    inner: Any


class CopyBias(Model):
    """The model, with a strength above 0. A source's first `skip` tokens are its controls."""

    def __init__(self, model: Model, strength: float, skip: int = 0) -> None:
        super().__init__()
        self.skip = skip
        self.model, self.abilities = model, model.abilities & {Ability.COPYING}
        self.bonus = NATS * (math.log2(AS_TRAINED) - math.log2(strength))

    def encode(self, source: Sentences) -> _CopyState:
        place = torch.full_like(source.ids[:, 0], -1)
        return _CopyState(source.ids[:, self.skip :], place, self.model.encode(source))

    def score(self, encoding: _CopyState, target: Tensor, style: Tensor) -> Prediction:
        previous = functional.pad(target[:, :-1], (1, 0), value=START)
        return self._priced(self.model.score(encoding.inner, target, style), encoding, previous)[0]

    def start(self, encoding: _CopyState, style: Tensor) -> _CopyState:
        return replace(encoding, inner=self.model.start(encoding.inner, style))

    def step(self, state: _CopyState, previous: Tensor) -> tuple[Prediction, _CopyState]:
        prediction, inner = self.model.step(state.inner, previous)
        prediction, place = self._priced(prediction, state, previous[:, None])
        return prediction, _CopyState(state.source, place, inner)

    def _priced(
        self, prediction: Prediction, along: _CopyState, previous: Tensor
    ) -> tuple[Prediction, Tensor]:
        """previous [B,T] -> the prediction with its bonuses, and the new place [B]."""
        log_probs, place = prediction.distribution(), along.place
        source = along.source.masked_fill(along.source >= log_probs.size(2), UNKNOWN)
        bonus = torch.zeros_like(log_probs)
        for position, word in enumerate(previous.unbind(1)):
            copy, place = _next_copy(source, place, word)
            bonus[:, position].scatter_(1, copy[:, None], self.bonus)
        bonus[..., PAD] = 0
        return Logits(log_probs + bonus), place


def _next_copy(source: Tensor, place: Tensor, word: Tensor) -> tuple[Tensor, Tensor]:
    """What follows `word` [B] in the source [B,S], or PAD if it is not there; and the new place.

    Of a word that recurs, the next one ahead is meant, or else the nearest behind. A bonus after
    each of them would reward skipping from one to another.
    """
    length = source.size(1)
    matches = functional.pad(source[:, :-1], (1, 0), value=START) == word[:, None]
    ahead = torch.arange(length, device=source.device) - place[:, None]
    distances = torch.where(ahead > 0, ahead, length + 1 - ahead)
    nearest, found = distances.masked_fill(~matches, 3 * length).argmin(1), matches.any(1)
    copy = source.gather(1, nearest[:, None])[:, 0]
    return copy.where(found, PAD), nearest.where(found, place)
