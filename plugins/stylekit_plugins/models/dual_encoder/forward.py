"""The forward pass of Hao et al. (2020), from top to bottom. heads.py has its last step.

Each of our additions is marked "Ours", and is off unless its option is set. The LayerNorms and
dropout are ours too. Where a step is a plugin, its comment gives the paper's choice.
β is the target style, and x_{t-1} the embedding of the previous output word.

Shapes: B sentences, S source tokens, T target tokens, E embedding, F word and tag embeddings
joined, H hidden, V words.
"""

from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor, nn

import stylekit
from stylekit.layers import Attention, checked
from stylekit_plugins.fast.beams import SourceState
from stylekit_plugins.models.dual_encoder.follow import Follow, MonotonicState
from stylekit_plugins.models.dual_encoder.heads import Heads
from stylekit_plugins.models.dual_encoder.steering import Steering
from stylekit_plugins.models.embeddings import Embeddings
from stylekit_plugins.models.output.mixture import Mixture


@dataclass(frozen=True)
class DecoderState(SourceState):
    """What the model carries from one word to the next."""

    source: stylekit.Encoding  # h_c and h_s
    style: Tensor  # [B], β
    decoder: stylekit.State
    monotonic: MonotonicState | None  # ours, with `follow`


class DualEncoderNetwork(stylekit.Model):
    """The paper's network. `DualEncoder`, in model.py, builds these parts from its options."""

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
    heads: Heads
    style_input: nn.Embedding | None  # ours
    follow: Follow | None  # ours
    steering: Steering | None  # ours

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
        d_0 = self.decoder.start(encoding.content, encoding.mask)
        monotonic = self.follow.start(encoding.ids) if self.follow else None
        return DecoderState(encoding, style, d_0, monotonic)

    def _predict(
        self, state: DecoderState, previous: Tensor
    ) -> tuple[Mixture, DecoderState, Tensor]:
        """previous ids [B,T] -> p at each position, the next state, and attention [B,T,S]."""
        source = state.source
        # The previous words: x_{t-1}                                                   [B,T,E]
        x = self.dropout(self.embeddings.word(previous))
        inputs = x
        s = None

        if self.style_input:  # Ours: the decoder reads an embedding of β too.
            inputs = inputs + self.style_input(state.style)[:, None]
        if self.steering:  # Ours, with `steer`: s_t goes in before the decoder, and after it.
            s = self._adjust(state, x)
            inputs = self.steering.before(inputs, s)
        monotonic = state.monotonic
        if self.follow and monotonic:  # Ours: where the source has the words just written.
            matches, monotonic = self.follow.advance(monotonic, previous)

        # Content attention: c_t = attention(query, h_c)                                [B,T,H]
        def attend(query: Tensor) -> tuple[Tensor, Tensor]:
            bias = self.follow(query, matches) if self.follow else None
            return self.attention(query, source.content, source.mask, bias)

        # Decoder: d_t = LSTM([c_t, x_{t-1}]), or as `query` in decoders/lstm.py says   [B,T,H]
        d, weights, decoder_state = self.decoder(inputs, state.decoder, attend)

        if self.steering and s is not None:
            d = self.steering.after(d, s)
        elif self.adjuster is not None:
            s = self._adjust(state, x)

        # Two heads: p = α p_c(d_t) + (1 - α) p_s(s_t)                                  [B,T,V]
        p = self.heads(self.dropout(d), s, weights, source.ids)
        return p, replace(state, decoder=decoder_state, monotonic=monotonic), weights

    def _adjust(self, state: DecoderState, x: Tensor) -> Tensor:
        """x_{t-1} [B,T,E] -> s_t [B,T,H]."""
        assert self.adjuster is not None
        # Style adjuster: k_t = sigmoid(W x_{t-1} + b)ᵀ M_β
        #                 s_t = attention(k_t, h_s) + B_β                               [B,T,H]
        s = self.adjuster(style_states(state.source), state.source.mask, x, state.style)
        return self._checked("adjuster", s, x[..., 0])

    def _checked(self, role: str, vectors: Tensor, positions: Tensor) -> Tensor:
        return checked(self.parts[role], vectors, *positions.shape, self.sizes.hidden)


def style_states(encoding: stylekit.Encoding) -> Tensor:
    """Return what the adjuster reads: h_s, or h_c if there is no style encoder."""
    return encoding.content if encoding.style is None else encoding.style
