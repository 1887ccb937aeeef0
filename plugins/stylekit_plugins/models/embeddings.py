"""The encoders' input: a word's embedding joined to its tag's."""

import numpy as np
import torch
from torch import Tensor, nn

import stylekit


class Embeddings(nn.Module):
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
        if self.tags is None:
            return
        words, tags = self.tag_given_word.shape
        known = np.where(data.texts.ids < words, data.texts.ids, stylekit.UNKNOWN).astype(np.int64)
        pairs = np.bincount(known * tags + data.texts.tags, minlength=words * tags)
        counts = torch.from_numpy(pairs).view(words, tags)
        self.tag_given_word.copy_(counts / counts.sum(1, keepdim=True).clamp_min(1))

    def known(self, ids: Tensor) -> Tensor:
        """Rare words keep their own ids for copying, but share UNKNOWN's embedding."""
        return ids.masked_fill(ids >= self.words.num_embeddings, stylekit.UNKNOWN)

    def word(self, ids: Tensor) -> Tensor:
        """ids [...] -> [..., E]."""
        return self.words(self.known(ids))

    def forward(self, source: stylekit.Sentences) -> Tensor:
        """-> [B,S,F]."""
        words = self.word(source.ids)
        return words if self.tags is None else torch.cat([words, self.tags(source.tags)], dim=2)

    def soft(self, sentences: stylekit.SoftSentences) -> Tensor:
        """-> [B,T,F]. A rewrite has no tags, so each word takes its expected tag embedding."""
        features = self.word(sentences.ids)  # [B,T,K,E]
        if self.tags is not None:
            expected = self.tag_given_word[self.known(sentences.ids)] @ self.tags.weight
            features = torch.cat([features, expected], dim=3)
        return (features * sentences.weights[..., None]).sum(2)
