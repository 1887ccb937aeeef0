"""`copy`: a gate that mixes the paper's prediction with the content attention."""

from dataclasses import replace

from torch import Tensor, nn

import stylekit
from stylekit_plugins.models.dual_encoder.paper import TwoHeads
from stylekit_plugins.models.output.mixture import Mixture, Pointer


class Heads(TwoHeads):
    """The paper's two output heads, with an optional gate for copying from the source.

    With `copy`, the gate is g = sigmoid(w d_t + b), and p_copy is the content attention:

        p = g p_copy + (1 - g) (α p_c + (1 - α) p_s)
    """

    def __init__(
        self, sizes: stylekit.Sizes, *, styled: bool, sigmoid: bool, tempered: bool, copy: bool
    ) -> None:
        super().__init__(sizes, styled=styled, sigmoid=sigmoid, tempered=tempered)
        self.gate = nn.Linear(sizes.hidden, 1) if copy else None

    def prepare(self, data: stylekit.TrainingData) -> None:
        """Start each head's bias at the training text's word frequencies."""
        self.content.prepare(data)
        if self.style is not None:
            self.style.prepare(data)

    def forward(self, d: Tensor, s: Tensor | None, attention: Tensor, source: Tensor) -> Mixture:
        """Predict the next word at each position.

        Args:
            d: The decoder's output d_t [B,T,H].
            s: The adjuster's output s_t [B,T,H], or None if there is no style head.
            attention: The weights of the content attention [B,T,S].
            source: The source's ids [B,S].
        """
        p = self.mix(d, s)
        if self.gate is None:
            return p
        return replace(p, pointer=Pointer(self.gate(d).float(), attention, source))
