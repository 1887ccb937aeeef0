"""The forward pass of Hao et al. (2020), from top to bottom, with none of our additions.

The LayerNorms and dropout are ours. Where a step is a plugin, its comment gives the paper's choice.
β is the target style, and x_{t-1} the embedding of the previous output word.

Shapes: B sentences, S source tokens, T target tokens, E embedding, F word and tag embeddings
joined, H hidden, V words.
"""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

import stylekit
from stylekit.layers import Attention, checked
from stylekit_plugins.fast.beams import SourceState
from stylekit_plugins.models.embeddings import Embeddings
from stylekit_plugins.models.output.head import Head
from stylekit_plugins.models.output.mixture import Mixture
from stylekit_plugins.models.output.softmax import Softmax


@dataclass(frozen=True)
class DecoderState(SourceState):
    source: stylekit.Encoding  # h_c and h_s
    style: Tensor  # [B], β
    decoder: stylekit.State
    monotonic: stylekit.State | None = None  # not in the paper: see follow.py


class PaperModel(stylekit.Model):
    """The paper's network. DualEncoder builds these parts from its options."""

    sizes: stylekit.Sizes
    parts: dict[str, Any]  # by option, to name a plugin whose output has the wrong shape
    embeddings: Embeddings
    dropout: nn.Dropout
    encoder: stylekit.Encoder
    content_norm: nn.LayerNorm
    style_encoder: stylekit.Encoder | None  # None in the ablation Ours-SE
    decoder: stylekit.Decoder
    attention: Attention
    adjuster: stylekit.StyleAdjuster | None
    heads: "TwoHeads"

    def encode(self, source: stylekit.Sentences) -> stylekit.Encoding:
        # Input: x = [word embedding, tag embedding]                                    [B,S,F]
        return self._encode(self.embeddings(source), source.ids, source.mask)

    def _encode(self, x: Tensor, ids: Tensor, mask: Tensor) -> stylekit.Encoding:
        x = self.dropout(x)
        # Content encoder: h_c = BiLSTM_c(x)                                            [B,S,H]
        h_c = self.content_norm(self._checked("encoder", self.encoder(x, mask, ids), mask))
        # Style encoder: h_s = BiLSTM_s(x)                                              [B,S,H]
        h_s = None
        if self.style_encoder is not None:
            h_s = self._checked("style_encoder", self.style_encoder(x, mask, ids), mask)
        return stylekit.Encoding(ids, mask, h_c, h_s)

    def start(self, encoding: stylekit.Encoding, style: Tensor) -> DecoderState:
        # The decoder's first state: d_0 = tanh(W mean(h_c) + b)                        [B,H]
        return DecoderState(encoding, style, self.decoder.start(encoding.content, encoding.mask))

    def _predict(
        self, state: DecoderState, previous: Tensor
    ) -> tuple[Mixture, DecoderState, Tensor]:
        """previous ids [B,T] -> p at each position, the next state, and attention [B,T,S]."""
        # The previous words: x_{t-1}                                                   [B,T,E]
        x = self.dropout(self.embeddings.word(previous))

        # Content attention: c_t = attention(query, h_c)                                [B,T,H]
        def attend(query: Tensor) -> tuple[Tensor, Tensor]:
            return self.attention(query, state.source.content, state.source.mask)

        # Decoder: d_t = LSTM([c_t, x_{t-1}]), or as `query` in decoders/lstm.py says   [B,T,H]
        d, weights, decoder_state = self.decoder(x, state.decoder, attend)

        # Style adjuster: k_t = sigmoid(W x_{t-1} + b)ᵀ M_β
        #                 s_t = attention(k_t, h_s) + B_β                               [B,T,H]
        s = self._adjust(state, x) if self.adjuster is not None else None

        # Two heads, below: p = α p_c(d_t) + (1 - α) p_s(s_t)                           [B,T,V]
        p = self.heads.mix(self.dropout(d), s)
        return p, replace(state, decoder=decoder_state), weights

    def _adjust(self, state: DecoderState, x: Tensor) -> Tensor:
        """x_{t-1} [B,T,E] -> s_t [B,T,H]."""
        assert self.adjuster is not None
        s = self.adjuster(style_states(state.source), state.source.mask, x, state.style)
        return self._checked("adjuster", s, x[..., 0])

    def _checked(self, role: str, vectors: Tensor, positions: Tensor) -> Tensor:
        return checked(self.parts[role], vectors, *positions.shape, self.sizes.hidden)


class TwoHeads(nn.Module):
    """The content head, the style head and their learnt balance α. σ is a sigmoid or nothing."""

    temperature: Tensor  # γ. A buffer, so that weights are kept with the γ that they learnt under.

    def __init__(
        self, sizes: stylekit.Sizes, *, styled: bool, sigmoid: bool, tempered: bool
    ) -> None:
        super().__init__()
        self.sigmoid, self.tempered = sigmoid, tempered
        self.content = Head(sizes)
        self.style = Head(sizes) if styled else None
        self.balance = nn.Parameter(torch.zeros(())) if styled else None
        self.register_buffer("temperature", torch.ones(()))

    def mix(self, d: Tensor, s: Tensor | None) -> Mixture:
        """d_t and s_t [B,T,H] -> p, which is computed only as far as a loss or a search asks."""
        squash = self._squash if self.sigmoid or self.tempered else None
        # Content head: p_c = softmax(σ(W_c d_t + b_c) / γ)                             [B,T,V]
        p_c = Softmax(self.content.output, self.content.norm(d), squash)
        if self.style is None:
            return Mixture([p_c], self.alpha[None], pointer=None)
        # Style head: p_s = softmax(σ(W_s s_t + b_s) / γ)                               [B,T,V]
        p_s = Softmax(self.style.output, self.style.norm(s), squash)
        # Their mix: p = α p_c + (1 - α) p_s                                            [B,T,V]
        alpha = self.alpha
        return Mixture([p_c, p_s], torch.stack([alpha, 1 - alpha]), pointer=None)

    @property
    def alpha(self) -> Tensor:
        """Between 0.5 and 1, so that content always has the larger say."""
        if self.balance is None:
            return torch.ones_like(self.temperature)
        return 0.5 + 0.5 * self.balance.sigmoid()

    def _squash(self, scores: Tensor) -> Tensor:
        """σ(scores) / γ."""
        scores = scores.float()  # a small γ would magnify bf16's rounding
        return (scores.sigmoid() if self.sigmoid else scores) / self.temperature


def style_states(encoding: stylekit.Encoding) -> Tensor:
    """h_s, or with no style encoder h_c."""
    return encoding.content if encoding.style is None else encoding.style
