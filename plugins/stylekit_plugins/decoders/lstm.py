"""The paper's decoder, in both readings of its description."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

import stylekit
from stylekit.layers import masked_mean


@dataclass(frozen=True)
class LSTMState(stylekit.State):
    """What the LSTM carries from one decoding step to the next."""

    hidden: Tensor  # [B,H]
    cell: Tensor  # [B,H]


class LSTMDecoder(stylekit.Decoder):
    """A one-layer LSTM with attention, queried by its own state or by the previous word.

    The paper's description allows both. Neither feeds the attention's result back a step, so
    training needs no loop over time.

        previous_word:  c_t = attend(x_{t-1}),  d_t = LSTM([c_t, x_{t-1}]),  output d_t
        state:          d_t = LSTM(x_{t-1}),    c_t = attend(d_t),           output W [d_t, c_t]

    Paper: Hao et al. (2020), https://doi.org/10.12677/CSA.2020.1010199

    Options:
        query: What queries the attention: "state" or "previous_word".
    """

    def __init__(
        self, sizes: stylekit.Sizes, *, query: Literal["state", "previous_word"] = "state"
    ) -> None:
        super().__init__()
        self.by_state = query == "state"
        self.query_size = sizes.hidden if self.by_state else sizes.embedding
        self.initial = nn.Linear(sizes.hidden, sizes.hidden)
        inputs = sizes.embedding if self.by_state else sizes.hidden + sizes.embedding
        self.lstm = nn.LSTM(inputs, sizes.hidden, batch_first=True)
        if self.by_state:
            self.combine = nn.Linear(2 * sizes.hidden, sizes.hidden)

    def start(self, content: Tensor, mask: Tensor) -> LSTMState:
        hidden = self.initial(masked_mean(content, mask)).tanh()
        return LSTMState(hidden, torch.zeros_like(hidden))

    def forward(
        self, previous: Tensor, state: LSTMState, attend: stylekit.Attend
    ) -> tuple[Tensor, Tensor, LSTMState]:
        """previous [B,T,E] -> output [B,T,H], attention weights [B,T,S], the next state."""
        if self.by_state:
            states, state = self._recur(previous, state)
            context, weights = attend(states)
            return self.combine(torch.cat([states, context], dim=2)), weights, state
        context, weights = attend(previous)
        states, state = self._recur(torch.cat([context, previous], dim=2), state)
        return states, weights, state

    def _recur(self, inputs: Tensor, state: LSTMState) -> tuple[Tensor, LSTMState]:
        # Under mixed precision the input and the state may arrive in different types.
        hidden = state.hidden[None].to(inputs.dtype)
        cell = state.cell[None].to(inputs.dtype)
        states, (hidden, cell) = self.lstm(inputs, (hidden, cell))
        return states, LSTMState(hidden[0], cell[0])
