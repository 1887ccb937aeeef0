"""The contract for style adjusters, which tell the model what the target style wants."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn

from torch import Tensor, nn

from stylekit.data.corpus import Corpus
from stylekit.errors import StylekitError


def _no_activations() -> NoReturn:
    raise StylekitError(
        "This adjuster is made from a pretrained network's activations. Use it with the system "
        "`chat`, or with the model `seq2seq` and frozen = true."
    )


@dataclass(frozen=True)
class AdjusterData:
    """The training text, for an adjuster to prepare itself from."""

    corpus: Corpus  # it has only the training split
    # Runs the pretrained network over some N of those sentences, as if it were writing each. It
    # returns each one's mean `previous` [N,E] at this adjuster's place, and its style's index [N].
    activations: Callable[[], tuple[Tensor, Tensor]] = _no_activations


class StyleAdjuster(nn.Module, ABC):
    """Computes a style vector for each word that the model is about to write.

    A subclass is built as `StyleAdjuster(sizes: Sizes, *, options)`.
    """

    # How many examples of the target style it reads in a training step. With any, it must know a
    # style only through `examples_of`, and the model can then write styles that it never saw.
    example_count: int = 0
    # The encoded examples [styles,K,H] that `examples_of` reads. The engine sets them.
    encoded_examples: Tensor | None = None

    @abstractmethod
    def forward(self, states: Tensor, mask: Tensor, previous: Tensor, style: Tensor) -> Tensor:
        """Return the style vector [B,T,H] of each target position.

        Training passes all T positions at once and decoding passes one, so position t may read only
        `previous[:, t]`.

        Args:
            states: The encoder's states of the source [B,S,H].
            mask: True on the source's real tokens and false on padding [B,S].
            previous: The embedding of the word before each target position [B,T,E]. Before a block
                of a pretrained decoder, it is the hidden state that enters that block.
            style: The index of each sentence's target style [B].
        """

    def attention_weights(
        self, states: Tensor, mask: Tensor, previous: Tensor, style: Tensor
    ) -> Tensor | None:
        """Return the attention weights [B,T,S] for the report, or None if it does not attend.

        The arguments are those of `forward`.
        """
        return None

    def prepare(self, data: AdjusterData) -> None:
        """Set parameters or buffers from the training text. It is called first, on the CPU."""

    def examples_of(self, style: Tensor) -> Tensor:
        """Return K examples of each target style [B], each as its mean encoder state [B,K,H].

        K is `example_count` in training. Afterwards it is however many examples the user gives.
        """
        if self.encoded_examples is None:
            raise StylekitError("An adjuster that reads examples must set its `example_count`.")
        return self.encoded_examples[style]
