"""The style-embedding baseline of Fu et al. (2018). Its adversary is the loss `adversary`."""

from dataclasses import asdict, dataclass, replace
from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

import stylekit
from stylekit.layers import last_states, previous_words
from stylekit_plugins.encoders.bilstm import reverse
from stylekit_plugins.fast.dropout import Dropout
from stylekit_plugins.models.embeddings import Embeddings
from stylekit_plugins.models.output.head import Head
from stylekit_plugins.models.output.mixture import Mixture
from stylekit_plugins.models.output.softmax import Softmax


@dataclass(frozen=True)
class DecoderState(stylekit.State):
    """What the Style-Embedding decoder carries from one step to the next."""

    context: Tensor  # [B,H+E], the content vector joined to the style's
    hidden: Tensor  # [B,H]


class StyleEmbedding(stylekit.Model):
    """The Style-Embedding baseline: one content vector, and a learnt vector for each style.

    One GRU makes the content vector. Another reads it and the target style's vector at every word.
    Train it with the losses `reconstruction` and `adversary`.

    Paper: Fu et al. (2018), https://arxiv.org/abs/1711.06861

    Options:
        embedding: The width of a word's embedding, and of a style's vector.
        hidden: The width of the encoder's and the decoder's states.
        dropout: The rate on the embeddings and on the decoder's output.
    """

    abilities = frozenset({stylekit.Ability.CONTENT_STATES})

    def __init__(
        self,
        counts: stylekit.Counts,
        *,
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
        self.encoder = nn.GRU(embedding, hidden, batch_first=True)
        self.styles = nn.Embedding(counts.styles, embedding)
        self.decoder = nn.GRU(embedding + hidden + embedding, hidden, batch_first=True)
        self.head = Head(sizes)

    def encode(self, source: stylekit.Sentences) -> stylekit.Encoding:
        """Encode each sentence as one content vector, which is repeated at every position."""
        # Read backwards, so that the first words to write are the freshest (Sutskever et al. 2014).
        words = self.dropout(self.embeddings(source))
        states, _ = self.encoder(reverse(words, source.mask))
        content = last_states(states, source.mask)[:, None].expand_as(states)
        return stylekit.Encoding(source.ids, source.mask, content)

    def start(self, encoding: stylekit.Encoding, style: Tensor) -> DecoderState:
        content = encoding.content[:, 0].float()
        return DecoderState(torch.cat([content, self.styles(style)], dim=1), content)

    def score(self, encoding: stylekit.Encoding, target: Tensor, style: Tensor) -> Mixture:
        prediction, _ = self._predict(self.start(encoding, style), previous_words(target))
        return prediction

    def step(self, state: DecoderState, previous: Tensor) -> tuple[Mixture, DecoderState]:
        return self._predict(state, previous[:, None])

    def prepare(self, data: stylekit.TrainingData) -> None:
        self.head.prepare(data)

    def _predict(self, state: DecoderState, previous: Tensor) -> tuple[Mixture, DecoderState]:
        """Return the prediction after each of previous [B,T], and the next state."""
        words = self.dropout(self.embeddings.word(previous))
        context = state.context[:, None].expand(-1, words.size(1), -1)
        vectors, hidden = self.decoder(torch.cat([words, context], dim=2), state.hidden[None])
        vocabulary = Softmax(self.head.output, self.head.norm(self.dropout(vectors)))
        prediction = Mixture([vocabulary], words.new_ones(1), pointer=None)
        return prediction, replace(state, hidden=hidden[0])
