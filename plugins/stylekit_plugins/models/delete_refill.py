"""Delete and refill (Li et al. 2018), for corpora with no pairs."""

from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field, PositiveFloat
from torch import Tensor
from torch.nn import functional

import stylekit
from stylekit import END, PAD, START, Ability, Part

GAP = START  # an id that has an embedding, and that is never in a source or a rewrite
BUCKETS = 1 << 20  # pairs of words share this many counts
PRIOR = 3  # imagined sightings in each style, so that a rare phrase is not marked by chance
REFILLER = {"style_input": True, "copy": True, "follow": True, "adjuster": None}


class DeleteRefill(stylekit.Model):
    """Deletes the words that mark a sentence's style. Another model writes it whole from the rest.

    `reconstruction` teaches the refiller to put each sentence's own words back, given its style.
    Given another style, it fills the gaps with that style's words. It needs no pairs.

    Paper: Li et al. (2018), https://arxiv.org/abs/1804.06437

    Options:
        refiller: The model that fills the gaps: any that brings no tokenizer of its own.
        ratio: A word is deleted if its sentence's style uses it this many times as often as the
            others do. So is a pair of words, beyond what its words explain. Failing that, the most
            marked word goes.
        noise: The share of other words that are deleted in training.
    """

    # Log-odds [V+BUCKETS,K]: for each word and then each pair of words, the log of how many times
    # more often each of the K styles uses it than the others do. Stored weights fix the name.
    leaning: Tensor

    def __init__(
        self,
        counts: stylekit.Counts,
        *,
        refiller: Part[stylekit.Model] = Part(stylekit.models, "dual_encoder", REFILLER),
        ratio: Annotated[PositiveFloat, Field(gt=1)] = 4.0,
        noise: Annotated[float, Field(ge=0, lt=1)] = 0.05,
    ) -> None:
        super().__init__()
        if refiller.plugin.own_tokenizer(refiller.options):
            raise stylekit.StylekitError("model.refiller cannot have a tokenizer of its own.")
        self.words = counts.words
        self.threshold = float(np.log(ratio))
        self.noise = noise
        self.refiller = refiller(counts)
        self.abilities = self.refiller.abilities - {Ability.SOFT_INPUT}
        self.register_buffer("leaning", torch.zeros(counts.words + BUCKETS, counts.styles))

    def prepare(self, data: stylekit.TrainingData) -> None:
        self.refiller.prepare(data)
        phrases = self._phrases(torch.from_numpy(data.texts.ids).long()[None])[0]  # [N,2]
        styles = torch.from_numpy(np.repeat(data.styles, data.texts.lengths()))
        places = phrases * self.leaning.size(1) + styles[:, None]
        counts = places.flatten().bincount(minlength=self.leaning.numel()).view_as(self.leaning)
        totals = counts.sum(0).clamp_min(1)
        own = counts / totals + PRIOR / totals.float().mean()
        others = (own.sum(1, keepdim=True) - own) / (own.size(1) - 1)
        self.leaning.copy_((own / others).log())

    def delete(self, source: stylekit.Sentences) -> stylekit.Sentences:
        """Delete the words that mark each sentence's style.

        Each run of deleted words becomes one GAP, and the sentence is padded to its old length. A
        rare word is never deleted.
        """
        ids = source.ids
        mask = source.mask
        log_odds = self.leaning[self._phrases(ids)] * mask[..., None, None]  # [B,S,2,K]
        style = log_odds.sum((1, 2)).argmax(1)  # by naive Bayes, since no model is told it
        for_style = log_odds.take_along_dim(style[:, None, None, None], dim=3)[..., 0]  # [B,S,2]
        word, pair = for_style.unbind(2)
        # A pair counts for what it says beyond its words: "not good" does, and "was awful" not.
        pair = pair - torch.maximum(word, functional.pad(word[:, :-1], (1, 0))).clamp_min(0)
        salience = torch.stack([word, pair, functional.pad(pair[:, 1:], (0, 1))]).amax(0)
        deletable = mask & (ids != END) & (ids < self.words)
        salience = salience.masked_fill(~deletable, -torch.inf)
        deleted = salience >= salience.amax(1, keepdim=True).clamp_max(
            self.threshold
        )  # one at least
        if self.training:  # so that it learns to refill where nothing of the style stood
            deleted |= torch.rand_like(salience) < self.noise
        deleted &= deletable
        # Keep the first GAP of each run, and move the others to the end as padding.
        surplus = deleted & functional.pad(deleted[:, :-1], (1, 0))
        order = surplus.int().argsort(dim=1, stable=True)

        def with_gaps(values: Tensor) -> Tensor:
            return values.masked_fill(deleted, GAP).masked_fill(surplus, PAD).gather(1, order)

        return stylekit.Sentences(with_gaps(ids), with_gaps(source.tags))

    def encode(self, source: stylekit.Sentences) -> Any:
        return self.refiller.encode(self.delete(source))

    def score(self, encoding: Any, target: Tensor, style: Tensor) -> stylekit.Prediction:
        return self.refiller.score(encoding, target, style)

    def start(self, encoding: Any, style: Tensor) -> stylekit.State:
        return self.refiller.start(encoding, style)

    def step(self, state: Any, previous: Tensor) -> tuple[stylekit.Prediction, stylekit.State]:
        return self.refiller.step(state, previous)

    def before_step(self, step: int) -> None:
        self.refiller.before_step(step)

    def statistics(self) -> dict[str, float]:
        return self.refiller.statistics()

    def _phrases(self, ids: Tensor) -> Tensor:
        """Return the rows of `leaning` [B,S,2] for each word, and for the bigram that it ends."""
        ids = ids.masked_fill(ids >= self.words, stylekit.UNKNOWN)
        before = functional.pad(ids[:, :-1], (1, 0), value=END)
        return torch.stack([ids, self.words + (before * 2_654_435_761 + ids) % BUCKETS], dim=2)
