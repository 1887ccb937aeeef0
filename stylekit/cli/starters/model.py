"""A model plugin for stylekit."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

import stylekit


@dataclass(frozen=True)
class Memory(stylekit.State):
    """The state that the model carries from one word to the next."""

    hidden: Tensor  # [B,H]: sentences come first, so that search can select them


@stylekit.models.register("starter")
class Starter(stylekit.Model):
    """A GRU that starts from the source's mean word vector and the target style."""

    # Each parameter after the * is a key of [model], checked against its type.
    def __init__(self, counts: stylekit.Counts, *, hidden: int = 128) -> None:
        super().__init__()
        self.words = nn.Embedding(counts.words, hidden)
        self.styles = nn.Embedding(counts.styles, hidden)
        self.gru = nn.GRU(hidden, hidden, batch_first=True)
        self.output = nn.Linear(hidden, counts.words)

    def encode(self, source: stylekit.Sentences) -> Tensor:
        """Encode the source as anything that `score` and `start` can use. Here, it is [B,H]."""
        mask = source.mask[..., None]
        return (self._embed(source.ids) * mask).sum(1) / mask.sum(1)

    def start(self, encoding: Tensor, style: Tensor) -> Memory:
        """Return the state before the first word, for the target styles `style` [B]."""
        return Memory((encoding + self.styles(style)).tanh())

    def score(self, encoding: Tensor, target: Tensor, style: Tensor) -> stylekit.Prediction:
        """Predict each word of `target` [B,T] from the words before it."""
        previous = torch.cat([torch.full_like(target[:, :1], stylekit.START), target[:, :-1]], 1)
        return self._write(self.start(encoding, style), previous)[0]

    def step(self, state: Memory, previous: Tensor) -> tuple[stylekit.Prediction, Memory]:
        """Read the last word `previous` [B], and return the next one's prediction and state."""
        return self._write(state, previous[:, None])

    def _write(self, state: Memory, previous: Tensor) -> tuple[stylekit.Prediction, Memory]:
        states, hidden = self.gru(self._embed(previous), state.hidden[None])
        return stylekit.Logits(self.output(states)), Memory(hidden[0])

    def _embed(self, ids: Tensor) -> Tensor:
        """An id past the vocabulary is a rare word of the source, which only copying can write."""
        return self.words(ids.masked_fill(ids >= self.words.num_embeddings, stylekit.UNKNOWN))
