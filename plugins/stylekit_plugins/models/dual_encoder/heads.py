"""The two output layers, their learnt balance α, and the copy gate."""

import torch
from torch import Tensor, nn

import stylekit
from stylekit_plugins.models.output.head import Head
from stylekit_plugins.models.output.mixture import Mixture, Pointer
from stylekit_plugins.models.output.softmax import Softmax


class Heads(nn.Module):
    """Each head is softmax(σ(W LayerNorm(x) + b) / γ), where σ is the identity or a sigmoid."""

    temperature: Tensor  # γ. A buffer, so that weights are kept with the γ that they learnt under.

    def __init__(
        self, sizes: stylekit.Sizes, *, styled: bool, sigmoid: bool, tempered: bool, copy: bool
    ) -> None:
        super().__init__()
        self.sigmoid, self.tempered = sigmoid, tempered
        self.content = Head(sizes)
        self.style = Head(sizes) if styled else None
        self.balance = nn.Parameter(torch.zeros(())) if styled else None
        self.gate = nn.Linear(sizes.hidden, 1) if copy else None
        self.register_buffer("temperature", torch.ones(()))

    @property
    def alpha(self) -> Tensor:
        """Between 0.5 and 1, so that content always has the larger say."""
        if self.balance is None:
            return torch.ones_like(self.temperature)
        return 0.5 + 0.5 * self.balance.sigmoid()

    def prepare(self, data: stylekit.TrainingData) -> None:
        for head in filter(None, (self.content, self.style)):
            head.prepare(data)

    def forward(
        self, content: Tensor, style: Tensor | None, attention: Tensor, source: Tensor
    ) -> Mixture:
        """content and style [B,T,H], attention [B,T,S], source ids [B,S]."""
        squash = self._squash if self.sigmoid or self.tempered else None
        heads = [
            Softmax(head.output, head.norm(vectors), squash)
            for head, vectors in ((self.content, content), (self.style, style))
            if head
        ]
        alpha = self.alpha
        shares = torch.stack([alpha, 1 - alpha])[: len(heads)]
        pointer = Pointer(self.gate(content).float(), attention, source) if self.gate else None
        return Mixture(heads, shares, pointer)

    def _squash(self, scores: Tensor) -> Tensor:
        scores = scores.float()  # a small γ would magnify bf16's rounding
        return (scores.sigmoid() if self.sigmoid else scores) / self.temperature
