"""A pretrained encoder, with a classifier for each part of a word's tag."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from stylekit.hub import Backbone, Base
from stylekit_plugins.models.pretrained.tuning import (
    freeze_embeddings,
    set_dropout,
    unfused_attention,
)
from stylekit_plugins.systems.edit.tags import CASES, GAPS
from stylekit_plugins.systems.fine_tuning import UNSCORED

# Adam moves a weight by about the learning rate, which fine-tuning keeps low. The heads are new.
HEAD_GAIN = 4


class Scores(NamedTuple):
    """The logits of each part of a tag, for W words and P phrases."""

    delete: Tensor  # [B,W,2]
    phrase: Tensor  # [B,W,2,P], for a word that is kept and for one that is deleted
    case: Tensor  # [B,W,4]
    gap: Tensor  # [B,W,3]


class EditNetwork(nn.Module):
    """A pretrained encoder with a linear classifier that predicts each word's edit tag."""

    def __init__(self, base: Base, phrases: int, dropout: float) -> None:
        super().__init__()
        self.encoder = Backbone(base, "AutoModel")
        network = self.encoder.network
        set_dropout(network, dropout)
        freeze_embeddings(network)
        self.sizes = [2, 2 * phrases, len(CASES), len(GAPS)]
        self.heads = nn.Linear(network.config.hidden_size, sum(self.sizes))
        nn.init.zeros_(self.heads.weight)
        with torch.no_grad():  # it starts by keeping every word as it is
            for bias in self.heads.bias.zero_().split([2, phrases, phrases, *self.sizes[2:]]):
                bias[0] = torch.tensor(4.0 * len(bias)).log()

    def scores(self, pieces: Tensor, mask: Tensor, places: Tensor) -> Scores:
        """Score every possible tag of every word.

        Args:
            pieces: The encoder's input ids [B,S].
            mask: False on their padding [B,S].
            places: The position of each word's first piece [B,W].
        """
        network = self.encoder.network
        with unfused_attention(network):
            states = network(input_ids=pieces, attention_mask=mask).last_hidden_state
        words = states.take_along_dim(places[..., None], dim=1)
        delete, phrase, case, gap = self.heads(HEAD_GAIN * words).float().split(self.sizes, dim=2)
        return Scores(delete, phrase.unflatten(2, (2, -1)), case, gap)

    def forward(
        self, pieces: Tensor, mask: Tensor, places: Tensor, rows: Tensor, wanted: Tensor
    ) -> dict[str, Tensor]:
        """Return the mean cross-entropy of the references' tags, under the key "loss".

        Args:
            pieces: The encoder's input ids [B,S].
            mask: False on their padding [B,S].
            places: The position of each word's first piece [B,W].
            rows: The source that each of R references belongs to [R].
            wanted: The four parts of each reference's tags [R,W,4].
        """
        delete, phrase, case, gap = (logits[rows] for logits in self.scores(pieces, mask, places))
        deleted = wanted[..., 0].clamp_min(0)
        phrase = phrase.take_along_dim(deleted[..., None, None], dim=2)[:, :, 0]
        losses = [
            functional.cross_entropy(scores.flatten(0, 1), labels.flatten(), reduction="sum")
            for scores, labels in zip((delete, phrase, case, gap), wanted.unbind(2), strict=True)
        ]
        return {"loss": torch.stack(losses).sum() / (wanted[..., 0] != UNSCORED).sum()}
