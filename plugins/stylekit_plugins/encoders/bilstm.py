"""The paper's encoder."""

from dataclasses import replace
from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

import stylekit


class BiLSTM(stylekit.Encoder):
    """A bidirectional LSTM.

    One LSTM reads the sentence rightward and another leftward. A token's state merges the two.

    Paper: Hao et al. (2020), https://doi.org/10.12677/CSA.2020.1010199

    Options:
        merge: "add" sums the two directions, as in the paper. "join" concatenates two of half the
            width.
        layers: The paper has one. Each further one reads the states so far, and adds to them.
    """

    def __init__(
        self,
        sizes: stylekit.Sizes,
        *,
        merge: Literal["add", "join"] = "add",
        layers: PositiveInt = 1,
    ) -> None:
        super().__init__()
        self.joined = merge == "join"
        leftward_width = sizes.hidden // 2 if self.joined else sizes.hidden
        rightward_width = sizes.hidden - leftward_width if self.joined else sizes.hidden
        # Two dense LSTMs take a quarter of the time of one packed bidirectional one on a CPU.
        self.rightward = nn.LSTM(sizes.features, rightward_width, batch_first=True)
        self.leftward = nn.LSTM(sizes.features, leftward_width, batch_first=True)
        self.above = None
        if layers > 1:
            self.above = BiLSTM(
                replace(sizes, features=sizes.hidden), merge=merge, layers=layers - 1
            )

    def forward(self, inputs: Tensor, mask: Tensor, ids: Tensor) -> Tensor:
        """inputs [B,S,F], mask [B,S] -> [B,S,H]."""
        rightward, _ = self.rightward(inputs)
        reversed_states, _ = self.leftward(reverse(inputs, mask))
        leftward = reverse(reversed_states, mask)
        states = torch.cat([rightward, leftward], dim=2) if self.joined else rightward + leftward
        return states if self.above is None else states + self.above(states, mask, ids)


def reverse(values: Tensor, mask: Tensor) -> Tensor:
    """Reverse each row of values [B,S,D] within its own length, so that padding stays last."""
    rows, length = mask.shape
    positions = torch.arange(length, device=mask.device)
    mirrored = torch.where(mask, mask.sum(1, keepdim=True) - 1 - positions, positions)
    flat = mirrored + length * torch.arange(rows, device=mask.device)[:, None]
    return values.flatten(0, 1).index_select(0, flat.flatten()).view_as(values)
