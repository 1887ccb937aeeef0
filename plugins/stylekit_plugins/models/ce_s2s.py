"""The copy-enriched sequence-to-sequence baseline of Jhamtani et al. (2017)."""

from dataclasses import asdict, dataclass, replace
from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

import stylekit
from stylekit import Ability, Part
from stylekit.layers import Attention, previous_words
from stylekit_plugins.fast.dropout import Dropout
from stylekit_plugins.models.embeddings import Embeddings
from stylekit_plugins.models.output.head import Head
from stylekit_plugins.models.output.mixture import TINY, Mixture, Pointer
from stylekit_plugins.models.output.softmax import Softmax


@dataclass(frozen=True)
class DecoderState(stylekit.State):
    """What CE-S2S carries from one decoding step to the next."""

    ids: Tensor  # [B,S]
    memory: Tensor  # [B,S+1,H]: the source's states, and then the sentinel
    mask: Tensor  # [B,S+1]
    decoder: stylekit.State


class CopyEnriched(stylekit.Model):
    """The copy-enriched baseline CE-S2S: attention with a pointer and a sentinel.

    The attention β covers the source and a learnt sentinel. What the sentinel gets goes to the
    vocabulary, and the rest is copied. It writes one style, and reads no tags.

        p(w) = β_sentinel p_vocabulary(w) + Σ_{j: x_j = w} β_j

    Paper: Jhamtani et al. (2017), https://arxiv.org/abs/1707.01161

    Options:
        encoder: The encoder that reads the source.
        decoder: The decoder that queries the attention.
        embedding: The width of a word's embedding.
        hidden: The width of the encoder's and the decoder's states.
        dropout: The rate on the embeddings and on the decoder's output.
    """

    abilities = frozenset({Ability.COPYING, Ability.CONTENT_STATES})

    def __init__(
        self,
        counts: stylekit.Counts,
        *,
        encoder: Part[stylekit.Encoder] = Part(stylekit.encoders, "bilstm"),
        decoder: Part[stylekit.Decoder] = Part(stylekit.decoders, "lstm"),
        embedding: PositiveInt = 128,
        hidden: PositiveInt = 256,
        dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0,
    ) -> None:
        super().__init__()
        sizes = stylekit.Sizes(
            **asdict(counts), embedding=embedding, features=embedding, hidden=hidden
        )
        self.embeddings = Embeddings(sizes)
        self.dropout = Dropout(dropout)
        self.encoder = encoder(sizes)
        self.norm = nn.LayerNorm(hidden)
        self.sentinel = nn.Parameter(torch.randn(hidden))
        self.decoder = decoder(sizes)
        self.attention = Attention(self.decoder.query_size, hidden)
        self.head = Head(sizes)

    def encode(self, source: stylekit.Sentences) -> stylekit.Encoding:
        states = self.encoder(self.dropout(self.embeddings(source)), source.mask, source.ids)
        return stylekit.Encoding(source.ids, source.mask, self.norm(states))

    def start(self, encoding: stylekit.Encoding, style: Tensor) -> DecoderState:
        states = encoding.content
        sentinel = self.sentinel.to(states.dtype).expand(len(states), 1, -1)
        return DecoderState(
            ids=encoding.ids,
            memory=torch.cat([states, sentinel], dim=1),
            mask=functional.pad(encoding.mask, (0, 1), value=True),
            decoder=self.decoder.start(states, encoding.mask),
        )

    def score(self, encoding: stylekit.Encoding, target: Tensor, style: Tensor) -> Mixture:
        prediction, _, _ = self._predict(self.start(encoding, style), previous_words(target))
        return prediction

    def step(self, state: DecoderState, previous: Tensor) -> tuple[Mixture, DecoderState]:
        prediction, state, _ = self._predict(state, previous[:, None])
        return prediction, state

    def attention_weights(
        self, encoding: stylekit.Encoding, target: Tensor, style: Tensor
    ) -> dict[str, Tensor]:
        _, _, weights = self._predict(self.start(encoding, style), previous_words(target))
        return {"pointer": weights}

    def prepare(self, data: stylekit.TrainingData) -> None:
        if len(set(data.target_styles.tolist())) > 1:
            raise stylekit.StylekitError(
                "The model 'ce_s2s' is not told the target style, so it can write only one. "
                f'Choose it, as in train.directions = ["{data.corpus.directions[0]}"].'
            )
        self.encoder.prepare(data)
        self.head.prepare(data)

    def _predict(
        self, state: DecoderState, previous: Tensor
    ) -> tuple[Mixture, DecoderState, Tensor]:
        """Return the prediction after each of previous [B,T], the next state, and β [B,T,S]."""
        vectors, weights, decoder_state = self.decoder(
            self.dropout(self.embeddings.word(previous)),
            state.decoder,
            lambda query: self.attention(query, state.memory, state.mask),
        )
        on_source = weights[..., :-1]
        on_sentinel = weights[..., -1:].clamp_min(TINY)
        copied = on_source.sum(2, keepdim=True).clamp_min(TINY)
        pointer = Pointer(copied.log() - on_sentinel.log(), on_source / copied, state.ids)
        vocabulary = Softmax(self.head.output, self.head.norm(self.dropout(vectors)))
        prediction = Mixture([vocabulary], weights.new_ones(1), pointer)
        return prediction, replace(state, decoder=decoder_state), on_source
