"""The contract for neural models, which the trainer and the search work with."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from stylekit.contracts.prediction import Prediction
from stylekit.contracts.state import State
from stylekit.contracts.tokenizer import Tokenizer
from stylekit.data.batches import TrainingData
from stylekit.data.sentences import Sentences
from stylekit.errors import StylekitError
from stylekit.registry import Part


class Ability(Enum):
    """An optional capability of a model. A loss lists the abilities that it needs."""

    COPYING = "write a rare word of the source, by its id V + i"
    CONTENT_STATES = "give content states (`encode` returns an `Encoding`)"
    STYLE_STATES = "give style states of their own (`Encoding.style`)"
    SOFT_INPUT = "encode a differentiable sentence (`encode_soft`)"
    UNSEEN_STYLES = "be told the target style by its adjusters alone"


@dataclass(frozen=True)
class Encoding(State):
    """The result of `encode`, for a model that lets losses read its encoder's states."""

    ids: Tensor  # [B,S], the source's token ids
    mask: Tensor  # [B,S], true on real tokens
    content: Tensor  # [B,S,H], the states that represent what the source says
    style: Tensor | None = None  # [B,S,H], the states that represent its style, if any


@dataclass(frozen=True)
class SoftSentences:
    """Differentiable sentences, in which each position is a weighted mix of K words."""

    ids: Tensor  # [B,T,K], the words in each mix
    weights: Tensor  # [B,T,K], their weights, which sum to 1 over K
    mask: Tensor  # [B,T], true on real tokens


class Model(nn.Module, ABC):
    """A network that encodes a source, scores a given target, and decodes one word at a time.

    A subclass is built as `Model(counts: Counts, *, options)`. If all of its parameters are frozen,
    it is not trained.

    Any module within it may have `revisions`, a dict from the name of each pretrained network that
    it loaded to that network's version. These are recorded in the run's manifest.
    """

    abilities: frozenset[Ability] = frozenset()  # the optional capabilities that it offers
    # The most source tokens that it can read, or None if its training text sets that limit.
    longest_source: int | None = None
    # Whether greedy search may call `score` several times in place of stepping. Turn it off if
    # `score` has a long prompt to read each time.
    drafts: bool = True
    # Whether it has learnt to read UNKNOWN in place of a word. If not, search hides from it every
    # character that the vocabulary lacks.
    reads_unknown: bool = True

    @classmethod
    def own_tokenizer(cls, options: Mapping[str, Any]) -> Part[Tokenizer] | None:
        """Return the tokenizer that a model with these options brings, or None for the recipe's."""
        return None

    @abstractmethod
    def encode(self, source: Sentences) -> Any:
        """Encode the source once. The result serves any number of calls of `score` and `start`."""

    @abstractmethod
    def score(self, encoding: Any, target: Tensor, style: Tensor) -> Prediction:
        """Predict each word of `target` from the words before it (teacher forcing).

        Args:
            encoding: The result of `encode`.
            target: The target's token ids [B,T].
            style: The index of each sentence's target style [B].
        """

    @abstractmethod
    def start(self, encoding: Any, style: Tensor) -> State:
        """Return the decoding state before the first word, for the target styles `style` [B]."""

    @abstractmethod
    def step(self, state: Any, previous: Tensor) -> tuple[Prediction, State]:
        """Take one decoding step.

        Args:
            state: The result of `start` or of the last step. It is not used again, so it may be
                changed in place.
            previous: The last word written [B], which is START at the first step.

        Returns:
            The prediction of the next word (with T = 1), and the new state.
        """

    def encode_soft(self, sentences: SoftSentences) -> Any:
        """Encode differentiable sentences as `encode` does real ones (`Ability.SOFT_INPUT`)."""
        raise NotImplementedError

    def attention_weights(self, encoding: Any, target: Tensor, style: Tensor) -> dict[str, Tensor]:
        """Return the attention maps [B,T,S] for writing `target`, by name, for the report."""
        return {}

    def prepare(self, data: TrainingData) -> None:
        """Set parameters or buffers from the corpus. It is called before training."""

    def before_step(self, step: int) -> None:
        """Update any schedule that the model has. It is called before each training step."""

    def with_steering(self, factor: float) -> "Model | None":
        """Return a copy that shares the weights, with its adjusters' output multiplied by `factor`.

        That is how `search.strength` then acts. With None, it acts by a bonus for copying.
        """
        return None

    def export(self, folder: Path, style: int, prefix: str) -> None:
        """Write the model to `folder` as a transformers checkpoint that rewrites into `style`.

        The exported tokenizer must put `prefix` before every source. See also `System.export`.
        """
        raise StylekitError("Only `seq2seq` models can be exported to transformers.")

    def exported_ids(self) -> Tensor:
        """Map each vocabulary id to the exported network's id [V], for search by CTranslate2."""
        raise StylekitError("Only `seq2seq` models can be exported, and this model is not one.")

    def statistics(self) -> dict[str, float]:
        """Return named numbers to log during training and to report at the end."""
        return {}
