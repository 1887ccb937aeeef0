"""The paper's two output heads and their mix, and our gate for copying from the source."""

import torch
from torch import Tensor, nn

import stylekit
from stylekit_plugins.models.output.head import Head
from stylekit_plugins.models.output.mixture import Mixture, Pointer
from stylekit_plugins.models.output.softmax import Softmax


class Heads(nn.Module):
    """The content head, the style head and their learnt balance α.

    Args:
        sizes: The model's sizes.
        styled: Whether there is a style head. Without one, α is 1.
        sigmoid: Whether σ is the paper's sigmoid, and not the identity.
        tempered: Whether the temperature γ is ever other than 1.
        copy: Whether to add our gate for copying.
    """

    temperature: Tensor  # γ. A buffer, so that weights are kept with the γ that they learnt under.

    def __init__(
        self, sizes: stylekit.Sizes, *, styled: bool, sigmoid: bool, tempered: bool, copy: bool
    ) -> None:
        super().__init__()
        self.sigmoid = sigmoid
        self.tempered = tempered
        self.content = Head(sizes)
        self.style = Head(sizes) if styled else None
        self.balance = nn.Parameter(torch.zeros(())) if styled else None
        self.register_buffer("temperature", torch.ones(()))
        self.gate = nn.Linear(sizes.hidden, 1) if copy else None

    def forward(self, d: Tensor, s: Tensor | None, attention: Tensor, source: Tensor) -> Mixture:
        """Return p at each position, which is computed only as far as a loss or a search asks.

        Args:
            d: The decoder's output d_t [B,T,H].
            s: The adjuster's output s_t [B,T,H]. Only a style head reads it.
            attention: The weights of the content attention [B,T,S].
            source: The source's ids [B,S].
        """
        squash = self._squash if self.sigmoid or self.tempered else None
        # Content head: p_c = softmax(σ(W_c d_t + b_c) / γ)                             [B,T,V]
        heads = [Softmax(self.content.output, self.content.norm(d), squash)]
        alpha = self.alpha
        shares = alpha[None]

        if self.style is not None:
            # Style head: p_s = softmax(σ(W_s s_t + b_s) / γ)                           [B,T,V]
            heads.append(Softmax(self.style.output, self.style.norm(s), squash))
            # Their mix: p = α p_c + (1 - α) p_s                                        [B,T,V]
            shares = torch.stack([alpha, 1 - alpha])

        # Ours, with `copy`: g = sigmoid(w d_t + b), and p becomes g attention + (1 - g) p
        pointer = Pointer(self.gate(d).float(), attention, source) if self.gate else None
        return Mixture(heads, shares, pointer)

    @property
    def alpha(self) -> Tensor:
        """α, which lies between 0.5 and 1 so that content always has the larger say."""
        if self.balance is None:
            return torch.ones_like(self.temperature)
        return 0.5 + 0.5 * self.balance.sigmoid()

    def prepare(self, data: stylekit.TrainingData) -> None:
        """Start each head's bias at the training text's word frequencies."""
        self.content.prepare(data)
        if self.style is not None:
            self.style.prepare(data)

    def _squash(self, scores: Tensor) -> Tensor:
        """σ(scores) / γ."""
        scores = scores.float()  # a small γ would magnify bf16's rounding
        return (scores.sigmoid() if self.sigmoid else scores) / self.temperature
