"""The model `dual_encoder`: its options, and the parts that they build for forward.py.

Shapes: B sentences, S source tokens, T target tokens, E embedding, H hidden, V words.
"""

from dataclasses import asdict
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

import stylekit
from stylekit import Ability, Part
from stylekit.layers import Attention, previous_words
from stylekit_plugins.fast.dropout import Dropout
from stylekit_plugins.models.dual_encoder.follow import Follow
from stylekit_plugins.models.dual_encoder.forward import (
    DecoderState,
    DualEncoderNetwork,
    style_states,
)
from stylekit_plugins.models.dual_encoder.heads import Heads
from stylekit_plugins.models.dual_encoder.steering import Steering
from stylekit_plugins.models.embeddings import Embeddings
from stylekit_plugins.models.output.shortlist import Shortlist, Shortlisted


class DualEncoder(DualEncoderNetwork):
    """Content and style encoders, a decoder and a style adjuster.

    Two encoders give content states h_c and style states h_s. The decoder attends over h_c and
    gives d_t. The adjuster reads h_s and the target style, and gives s_t. Each has a head, and a
    learnt α between 0.5 and 1 mixes the two:

        p = α softmax(σ(W_c d_t + b_c) / γ) + (1 - α) softmax(σ(W_s s_t + b_s) / γ)

    `steer`, `style_input`, `copy`, `follow` and `shortlist` are not in the paper.

    Paper: Hao et al. (2020), https://doi.org/10.12677/CSA.2020.1010199

    Options:
        encoder: The encoder that gives h_c.
        style_encoder: The encoder that gives h_s. With false, the adjuster reads h_c (Ours-SE).
        adjuster: The style adjuster. With false, there is no style head and no style encoder.
        decoder: The decoder that gives d_t.
        embedding: The width of a word's embedding.
        tag_embedding: The width of a tag's embedding, if there is a tagger.
        hidden: The width of h_c, h_s, d_t and s_t.
        dropout: The rate on the embeddings and on d_t.
        activation: σ: "identity", or "sigmoid" as in the paper.
        temperature: γ at the first step.
        temperature_end: The value that γ moves to, geometrically. If it is off, γ stays as it is.
        temperature_steps: The steps that γ takes to get there.
        steer: Feeds s_t in before the decoder and after it. There is then one head, and no α. With
            no adjuster, it turns on `style_input`.
        style_input: Adds an embedding of the target style to the decoder's input.
        copy: Mixes the content attention into p by a learnt gate, so unknown words pass through.
        follow: Biases attention towards source positions whose preceding 1, 2 or 3 tokens are the
            last ones written.
        shortlist: In training on a CPU, the softmax covers only the batch's words, half this many
            of the commonest, and a sample of the others. Search uses every word.
    """

    def __init__(
        self,
        counts: stylekit.Counts,
        *,
        encoder: Part[stylekit.Encoder] = Part(stylekit.encoders, "bilstm"),
        style_encoder: Part[stylekit.Encoder] | None = Part(stylekit.encoders, "bilstm"),
        adjuster: Part[stylekit.StyleAdjuster] | None = Part(stylekit.adjusters, "style_matrix"),
        decoder: Part[stylekit.Decoder] = Part(stylekit.decoders, "lstm"),
        embedding: PositiveInt = 128,
        tag_embedding: PositiveInt = 128,
        hidden: PositiveInt = 256,
        dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0,
        activation: Literal["identity", "sigmoid"] = "identity",
        temperature: PositiveFloat = 1.0,
        temperature_end: PositiveFloat | None = None,
        temperature_steps: PositiveInt = 1000,
        steer: bool = False,
        style_input: bool = False,
        copy: bool = False,
        follow: bool = False,
        shortlist: Annotated[int, Field(ge=16)] | None = None,
    ) -> None:
        super().__init__()
        features = embedding + (tag_embedding if counts.tags else 0)
        sizes = stylekit.Sizes(
            **asdict(counts), embedding=embedding, features=features, hidden=hidden
        )
        self.sizes = sizes
        self.shortlist = shortlist
        self.temperatures = temperature, temperature_end or temperature, temperature_steps
        self.parts = {"encoder": encoder, "style_encoder": style_encoder, "adjuster": adjuster}

        # These names are keys of stored weights, and this order decides a seed's first weights.
        self.embeddings = Embeddings(sizes)
        self.dropout = Dropout(dropout)
        self.encoder = encoder(sizes)
        self.content_norm = nn.LayerNorm(hidden)
        self.style_encoder = style_encoder(sizes) if style_encoder and adjuster else None
        self.decoder = decoder(sizes)
        self.attention = Attention(self.decoder.query_size, hidden)
        self.follow = Follow(self.decoder.query_size) if follow else None
        # With no adjuster to steer by, the target style still needs a way in.
        style_input = style_input or (steer and adjuster is None)
        self.style_input = nn.Embedding(counts.styles, embedding) if style_input else None
        if self.style_input:
            nn.init.normal_(self.style_input.weight, std=0.3)
        self.heads = Heads(
            sizes,
            styled=adjuster is not None and not steer,
            sigmoid=activation == "sigmoid",
            tempered=self.temperatures[:2] != (1, 1),
            copy=copy,
        )
        self.steering = Steering(sizes) if steer and adjuster else None
        # Last, so that runs which compare adjusters start everything else from the same weights.
        self.adjuster = adjuster(sizes) if adjuster else None
        self.before_step(1)

        self.abilities = frozenset({Ability.CONTENT_STATES, Ability.SOFT_INPUT})
        if self.style_encoder is not None:
            self.abilities |= {Ability.STYLE_STATES}
        if not style_input:
            self.abilities |= {Ability.UNSEEN_STYLES}
        if copy:
            self.abilities |= {Ability.COPYING}

    def encode_soft(self, sentences: stylekit.SoftSentences) -> stylekit.Encoding:
        return self._encode(self.embeddings.soft(sentences), sentences.ids[..., 0], sentences.mask)

    def score(
        self, encoding: stylekit.Encoding, target: Tensor, style: Tensor
    ) -> stylekit.Prediction:
        prediction = self._predict(self.start(encoding, style), previous_words(target))[0]
        # A fast path. On a GPU the whole softmax costs less than waiting for the batch's words.
        if self.training and self.shortlist and target.is_cpu:
            shortlist = Shortlist(self.shortlist, self.sizes.words, encoding.ids, target)
            return Shortlisted(prediction, prediction.over(shortlist), shortlist)
        return prediction

    def step(
        self, state: DecoderState, previous: Tensor
    ) -> tuple[stylekit.Prediction, DecoderState]:
        return self._predict(state, previous[:, None])[:2]

    def attention_weights(
        self, encoding: stylekit.Encoding, target: Tensor, style: Tensor
    ) -> dict[str, Tensor]:
        previous = previous_words(target)
        maps = {"content": self._predict(self.start(encoding, style), previous)[2]}
        if self.adjuster is not None:
            given = style_states(encoding), encoding.mask, self.embeddings.word(previous), style
            if (weights := self.adjuster.attention_weights(*given)) is not None:
                maps["style"] = weights
        return maps

    def prepare(self, data: stylekit.TrainingData) -> None:
        self.embeddings.prepare(data)
        self.heads.prepare(data)
        for encoder in (self.encoder, self.style_encoder):
            if encoder is not None:
                encoder.prepare(data)
        if self.adjuster is not None:
            self.adjuster.prepare(stylekit.AdjusterData(data.corpus))

    def before_step(self, step: int) -> None:
        """γ moves geometrically, because its ends may be orders of magnitude apart."""
        start, end, steps = self.temperatures
        self.heads.temperature.fill_(start * (end / start) ** min(1, (step - 1) / steps))

    def statistics(self) -> dict[str, float]:
        return {} if self.heads.style is None else {"alpha": self.heads.alpha.item()}
