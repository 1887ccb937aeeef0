"""Ensemble decoding, in which several models with the same vocabulary are searched as one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from stylekit.contracts.model import Ability, Model
from stylekit.contracts.prediction import Prediction
from stylekit.contracts.state import State
from stylekit.data.sentences import Sentences


@dataclass(frozen=True)
class _States(State):
    """An encoding or a decoding state for each member of an ensemble."""

    members: tuple[Any, ...]


@dataclass(frozen=True)
class _Mean(Prediction):
    """The mean of several predictions' probabilities."""

    members: Sequence[Prediction]

    def distribution(self) -> Tensor:
        distributions = [member.distribution() for member in self.members]
        # A member that cannot copy has no columns for rare words, so it is padded.
        width = max(log_probs.size(2) for log_probs in distributions)
        padded = [
            functional.pad(log_probs, (0, width - log_probs.size(2)), value=-torch.inf)
            for log_probs in distributions
        ]
        return torch.stack(padded).logsumexp(0) - math.log(len(distributions))


class Ensemble(Model):
    """A model that predicts each word by the mean of its members' probabilities."""

    def __init__(self, members: Sequence[Model]) -> None:
        super().__init__()
        self.members: Any = nn.ModuleList(members)
        self.drafts = all(member.drafts for member in members)
        self.abilities = frozenset({Ability.COPYING}).intersection(
            ability for member in members for ability in member.abilities
        )

    def encode(self, source: Sentences) -> _States:
        """Encode the source with every member."""
        return _States(tuple(member.encode(source) for member in self.members))

    def score(self, encoding: _States, target: Tensor, style: Tensor) -> Prediction:
        """Average the members' teacher-forced predictions of `target` [B,T]."""
        pairs = self._zip_members(encoding)
        return _Mean([member.score(encoded, target, style) for member, encoded in pairs])

    def start(self, encoding: _States, style: Tensor) -> _States:
        """Return every member's state before the first word."""
        pairs = self._zip_members(encoding)
        return _States(tuple(member.start(encoded, style) for member, encoded in pairs))

    def step(self, state: _States, previous: Tensor) -> tuple[Prediction, _States]:
        """Advance every member by one word, and average their predictions."""
        steps = [
            member.step(member_state, previous) for member, member_state in self._zip_members(state)
        ]
        predictions, states = zip(*steps, strict=True)
        return _Mean(predictions), _States(states)

    def _zip_members(self, states: _States) -> list[tuple[Model, Any]]:
        return list(zip(self.members, states.members, strict=True))
