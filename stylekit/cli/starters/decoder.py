"""A decoder plugin for stylekit."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

import stylekit


@dataclass(frozen=True)
class Memory(stylekit.State):
    """The state that the decoder carries from one word to the next."""

    hidden: Tensor  # [B,L,H]: sentences come first, so that search can select them


@stylekit.decoders.register("starter")
class Starter(stylekit.Decoder):
    """A GRU whose state queries the attention."""

    # Each parameter after the * is a key of [model.decoder], checked against its type.
    def __init__(self, sizes: stylekit.Sizes, *, layers: int = 1) -> None:
        super().__init__()
        self.query_size = sizes.hidden
        self.gru = nn.GRU(sizes.embedding, sizes.hidden, layers, batch_first=True)
        self.combine = nn.Linear(2 * sizes.hidden, sizes.hidden)

    def start(self, content: Tensor, mask: Tensor) -> Memory:
        """Return the first state, from the content states [B,S,H] and their mask [B,S]."""
        mean = (content * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        return Memory(mean.tanh()[:, None].repeat(1, self.gru.num_layers, 1))

    def forward(
        self, previous: Tensor, state: Memory, attend: stylekit.Attend
    ) -> tuple[Tensor, Tensor, Memory]:
        """Advance the decoder by the T words whose embeddings are `previous` [B,T,E].

        Returns:
            The output vectors [B,T,H], the attention weights [B,T,S], and the next state.
        """
        states, hidden = self.gru(previous, state.hidden.transpose(0, 1).contiguous())
        context, weights = attend(states)
        output = self.combine(torch.cat([states, context], dim=2))
        return output, weights, Memory(hidden.transpose(0, 1))
