"""Control of how strongly any model rewrites, by a cost on each edit that it begins.

While a rewrite is copying its source, the word that would continue the copy gets a bonus. Once the
rewrite has left the source, there is no bonus until it returns. So the model finishes in its own
words any edit that it begins.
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

AS_TRAINED = 0.5  # the strength at which there is no bonus; above it, the bonus is negative
NATS = 3.0  # the bonus in log-probability for each halving of the strength
STEP_DOWN = 0.25  # how far the strength is lowered for a sentence whose rewrite loops


def loops(source: Sequence[str], rewrite: Sequence[str]) -> bool:
    """Return whether a rewrite repeats itself more than its source does.

    A repeat is a token that comes twice running, or a 4-gram that occurs more than once.
    """

    def phrases(tokens: Sequence[str]) -> Counter[tuple[str, ...]]:
        doubled = [(a, b) for a, b in pairwise(tokens) if a == b]
        four_grams = (tuple(tokens[i : i + 4]) for i in range(len(tokens) - 3))
        # A doubled token is counted twice, so that a single one is already a repeat.
        return Counter([*four_grams, *doubled, *doubled])

    allowed = phrases(source)
    return any(count > max(1, allowed[phrase]) for phrase, count in phrases(rewrite).items())


@dataclass(frozen=True)
class _CopyState(State):
    """The wrapped model's encoding or state, with the rewrite's position in its source."""

    source: Tensor  # [B,S], the source's ids, without its control prefix
    place: Tensor  # [B], the position in the source that the rewrite has copied up to
    inner: Any  # the wrapped model's own encoding or state


class CopyBias(Model):
    """Wraps a model, and adds a bonus to the word that would continue copying the source.

    Args:
        model: The model to wrap.
        strength: A number above 0. The lower it is, the more the rewrite copies.
        skip: The number of control tokens at the start of each source, which are not to be copied.
    """

    def __init__(self, model: Model, strength: float, skip: int = 0) -> None:
        super().__init__()
        self.skip = skip
        self.model = model
        self.abilities = model.abilities & {Ability.COPYING}
        self.bonus = NATS * (math.log2(AS_TRAINED) - math.log2(strength))

    def encode(self, source: Sentences) -> _CopyState:
        """Encode the source with the wrapped model, and keep its ids for the bonus."""
        place = torch.full_like(source.ids[:, 0], -1)
        return _CopyState(source.ids[:, self.skip :], place, self.model.encode(source))

    def score(self, encoding: _CopyState, target: Tensor, style: Tensor) -> Prediction:
        """Return the wrapped model's prediction of `target` [B,T], with the bonuses added."""
        previous = functional.pad(target[:, :-1], (1, 0), value=START)
        prediction = self.model.score(encoding.inner, target, style)
        return self._add_bonus(prediction, encoding, previous)[0]

    def start(self, encoding: _CopyState, style: Tensor) -> _CopyState:
        """Return the state before the first word, when nothing has been copied."""
        return replace(encoding, inner=self.model.start(encoding.inner, style))

    def step(self, state: _CopyState, previous: Tensor) -> tuple[Prediction, _CopyState]:
        """Advance the wrapped model by one word, and add the bonus to its prediction."""
        prediction, inner = self.model.step(state.inner, previous)
        prediction, place = self._add_bonus(prediction, state, previous[:, None])
        return prediction, _CopyState(state.source, place, inner)

    def _add_bonus(
        self, prediction: Prediction, state: _CopyState, previous: Tensor
    ) -> tuple[Prediction, Tensor]:
        """Add the bonus after each word of `previous` [B,T], and return the new place [B] too."""
        log_probs = prediction.distribution()
        place = state.place
        source = state.source.masked_fill(state.source >= log_probs.size(2), UNKNOWN)
        bonus = torch.zeros_like(log_probs)
        for position, word in enumerate(previous.unbind(1)):
            copy, place = _next_copy(source, place, word)
            bonus[:, position].scatter_(1, copy[:, None], self.bonus)
        bonus[..., PAD] = 0
        return Logits(log_probs + bonus), place


def _next_copy(source: Tensor, place: Tensor, word: Tensor) -> tuple[Tensor, Tensor]:
    """Find `word` [B] in the source [B,S], and return the word after it and the new place.

    If the source lacks the word, the result is PAD and the place stays. If it has the word several
    times, the next one ahead is meant, or else the nearest behind. A bonus after every one of them
    would reward skipping from one to another.
    """
    length = source.size(1)
    matches = functional.pad(source[:, :-1], (1, 0), value=START) == word[:, None]
    ahead = torch.arange(length, device=source.device) - place[:, None]
    distances = torch.where(ahead > 0, ahead, length + 1 - ahead)
    nearest = distances.masked_fill(~matches, 3 * length).argmin(1)
    in_source = matches.any(1)
    copy = source.gather(1, nearest[:, None])[:, 0]
    return copy.where(in_source, PAD), nearest.where(in_source, place)
