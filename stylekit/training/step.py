"""The passes that losses share within one step."""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from stylekit.contracts.model import Model, SoftSentences
from stylekit.contracts.prediction import Prediction
from stylekit.data.batches import Batch
from stylekit.data.sentences import Sentences

SOFT_WORDS = 4  # the words that each position of x̂ mixes; the rest have almost no weight


class TeacherForcedPass:
    def __init__(self, model: Model, encoded: Any, target: Sentences, style: Tensor) -> None:
        self.model, self.encoded, self.target, self.style = model, encoded, target, style

    @cached_property
    def prediction(self) -> Prediction:
        return self.model.score(self.encoded, self.target.ids, self.style)

    @cached_property
    def rewrite(self) -> SoftSentences:
        log_probs, ids = self.prediction.top(SOFT_WORDS)
        soft = log_probs.softmax(2)
        # Straight-through: the encoder reads the best word alone, as it would in real text, and
        # the gradient is that of the mix.
        hard = torch.zeros_like(soft)
        hard[..., 0] = 1
        return SoftSentences(ids, hard + (soft - soft.detach()), self.target.mask)

    @cached_property
    def encoded_rewrite(self) -> Any:
        return self.model.encode_soft(self.rewrite)


class SharedStep:
    """The engine's `stylekit.Step`."""

    def __init__(self, number: int, model: Model, batch: Batch) -> None:
        self.number, self.model, self.batch = number, model, batch

    @cached_property
    def encoded(self) -> Any:
        return self.model.encode(self.batch.source)

    @cached_property
    def transfer(self) -> TeacherForcedPass:
        batch = self.batch
        return TeacherForcedPass(self.model, self.encoded, batch.target, batch.target_style)

    @cached_property
    def reconstruction(self) -> TeacherForcedPass:
        batch = self.batch
        return TeacherForcedPass(self.model, self.encoded, batch.source, batch.source_style)
