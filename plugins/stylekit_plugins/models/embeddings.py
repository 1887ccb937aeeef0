"""The encoders' input: a word's embedding joined to its tag's."""

import numpy as np
import torch
from torch import Tensor, nn

import stylekit


class Embeddings(nn.Module):
    """Word embeddings, joined to part-of-speech tag embeddings if there is a tagger.

    Shapes: V words, E the width of a word's embedding, and F that of a word's and a tag's together.
    """

    tag_given_word: Tensor  # [V,tags]

    def __init__(self, sizes: stylekit.Sizes) -> None:
        super().__init__()
        self.words = nn.Embedding(sizes.words, sizes.embedding)
        width = sizes.features - sizes.embedding
        self.tags = nn.Embedding(sizes.tags, width) if width else None
        self.register_buffer("tag_given_word", torch.zeros(sizes.words, sizes.tags))
        for table in self.parameters():
            nn.init.normal_(table, std=0.3)

    def prepare(self, data: stylekit.TrainingData) -> None:
        """Estimate p(tag | word) from the training text, for `soft` to use."""
        if self.tags is None:
            return
        words, tags = self.tag_given_word.shape
        known = np.where(data.texts.ids < words, data.texts.ids, stylekit.UNKNOWN).astype(np.int64)
        pairs = np.bincount(known * tags + data.texts.tags, minlength=words * tags)
        counts = torch.from_numpy(pairs).view(words, tags)
        self.tag_given_word.copy_(counts / counts.sum(1, keepdim=True).clamp_min(1))

    def known(self, ids: Tensor) -> Tensor:
        """Replace rare words' ids by UNKNOWN. They have their own ids only for copying."""
        return ids.masked_fill(ids >= self.words.num_embeddings, stylekit.UNKNOWN)

    def word(self, ids: Tensor) -> Tensor:
        """Look up the word embeddings [...,E] of ids of any shape."""
        return self.words(self.known(ids))

    def forward(self, source: stylekit.Sentences) -> Tensor:
        """Return the encoders' input [B,S,F] for a batch of sentences."""
        words = self.word(source.ids)
        return words if self.tags is None else torch.cat([words, self.tags(source.tags)], dim=2)

    def soft(self, sentences: stylekit.SoftSentences) -> Tensor:
        """Return the encoders' input [B,T,F] for sentences that mix several words at each place.

        A rewrite has no tags, so each word takes its expected tag embedding.
        """
        features = self.word(sentences.ids)  # [B,T,K,E]
        if self.tags is not None:
            expected = self.tag_given_word[self.known(sentences.ids)] @ self.tags.weight
            features = torch.cat([features, expected], dim=3)
        return (features * sentences.weights[..., None]).sum(2)
