"""Several models that share a vocabulary, searched as one."""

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
    members: tuple[Any, ...]


@dataclass(frozen=True)
class _Mean(Prediction):
    members: Sequence[Prediction]

    def distribution(self) -> Tensor:
        each = [member.distribution() for member in self.members]
        width = max(one.size(2) for one in each)  # a member that cannot copy has no rare words
        padded = [functional.pad(one, (0, width - one.size(2)), value=-torch.inf) for one in each]
        return torch.stack(padded).logsumexp(0) - math.log(len(each))


class Ensemble(Model):
    """The mean of its members' probabilities."""

    def __init__(self, members: Sequence[Model]) -> None:
        super().__init__()
        self.members: Any = nn.ModuleList(members)
        self.drafts = all(member.drafts for member in members)
        self.abilities = frozenset({Ability.COPYING}).intersection(
            ability for member in members for ability in member.abilities
        )

    def encode(self, source: Sentences) -> _States:
        return _States(tuple(member.encode(source) for member in self.members))

    def score(self, encoding: _States, target: Tensor, style: Tensor) -> Prediction:
        return _Mean([member.score(own, target, style) for member, own in self._with(encoding)])

    def start(self, encoding: _States, style: Tensor) -> _States:
        return _States(tuple(member.start(own, style) for member, own in self._with(encoding)))

    def step(self, state: _States, previous: Tensor) -> tuple[Prediction, _States]:
        steps = [member.step(own, previous) for member, own in self._with(state)]
        predictions, states = zip(*steps, strict=True)
        return _Mean(predictions), _States(states)

    def _with(self, each: _States) -> list[tuple[Model, Any]]:
        return list(zip(self.members, each.members, strict=True))
