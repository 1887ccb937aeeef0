"""A model encodes a batch, scores a given target, and takes one decoding step."""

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
    """What a model may offer beyond the three things. A loss lists those that it needs."""

    COPYING = "write a rare word of the source, by its id V + i"
    CONTENT_STATES = "give content states (`encode` returns an `Encoding`)"
    STYLE_STATES = "give style states of their own (`Encoding.style`)"
    SOFT_INPUT = "encode a differentiable sentence (`encode_soft`)"


@dataclass(frozen=True)
class Encoding(State):
    """What `encode` returns, for a model whose states losses may read."""

    ids: Tensor  # [B,S]
    mask: Tensor  # [B,S], true on real tokens
    content: Tensor  # [B,S,H]
    style: Tensor | None = None  # [B,S,H]


@dataclass(frozen=True)
class SoftSentences:
    """Differentiable sentences: each position is a weighted mix of K words."""

    ids: Tensor  # [B,T,K]
    weights: Tensor  # [B,T,K], summing to 1 over K
    mask: Tensor  # [B,T]


class Model(nn.Module, ABC):
    """Built as `Model(counts: Counts, *, options)`. With every parameter frozen, it is not trained.

    Any module within it may have `revisions`, a dict from the name of each pretrained network that
    it loaded to that network's version. They go in the manifest.
    """

    abilities: frozenset[Ability] = frozenset()
    # The most tokens of a sentence that it can read, if its training text does not set that.
    longest_source: int | None = None
    # Whether greedy search may call `score` several times in place of stepping. Turn it off if
    # `score` has a long prompt to read each time.
    drafts: bool = True

    @classmethod
    def own_tokenizer(cls, options: Mapping[str, Any]) -> Part[Tokenizer] | None:
        """The tokenizer that a model with these options brings, in the place of the recipe's."""
        return None

    @abstractmethod
    def encode(self, source: Sentences) -> Any:
        """Reads the source once, for any number of targets."""

    @abstractmethod
    def score(self, encoding: Any, target: Tensor, style: Tensor) -> Prediction:
        """target [B,T], style [B] -> the prediction of each target word from those before it."""

    @abstractmethod
    def start(self, encoding: Any, style: Tensor) -> State:
        """style [B] -> the state before the first word."""

    @abstractmethod
    def step(self, state: Any, previous: Tensor) -> tuple[Prediction, State]:
        """previous [B], START at first -> the next word's prediction (T = 1), and the new state.

        The old state is not used again, so it may be changed in place.
        """

    def encode_soft(self, sentences: SoftSentences) -> Any:
        """As `encode`, for a model with `Ability.SOFT_INPUT`."""
        raise NotImplementedError

    def attention_weights(self, encoding: Any, target: Tensor, style: Tensor) -> dict[str, Tensor]:
        """Where the model looks while it writes `target`: maps [B,T,S] by name, for the report."""
        return {}

    def prepare(self, data: TrainingData) -> None:
        """Called before training, to set parameters or buffers from the corpus."""

    def before_step(self, step: int) -> None:
        """Called before each training step, for schedules."""

    def export(self, folder: Path, style: int, prefix: str) -> None:
        """As `System.export`. The tokenizer is to put `prefix` before every source."""
        raise StylekitError(
            "transformers has no such network. The model `seq2seq` is one of its own."
        )

    def exported_ids(self) -> Tensor:
        """The exported network's id for each of ours [V]. With it, CTranslate2 can search."""
        raise StylekitError("That is the model `seq2seq`, and this is another.")

    def statistics(self) -> dict[str, float]:
        """Numbers to log during training and to report at the end."""
        return {}
