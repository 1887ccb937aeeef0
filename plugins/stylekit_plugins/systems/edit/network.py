"""A pretrained encoder that tags words, and whose masked-word head fills the gaps.

Shapes: B sentences, S pieces, W words, R references, G gaps, H hidden, P phrases. The first phrase
is the empty one.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from stylekit.hub import Backbone, Base, load_tokenizer
from stylekit_plugins.models.pretrained.tuning import (
    freeze_embeddings,
    set_dropout,
    unfused_attention,
)
from stylekit_plugins.systems.edit.tags import CASES, SPACES
from stylekit_plugins.systems.fine_tuning import UNSCORED

# Adam moves a weight by about the learning rate, which fine-tuning keeps low. The heads are new.
HEAD_GAIN = 4
Inputs = Mapping[str, Tensor]  # `pieces` [B,S], their `mask` [B,S], and the `places` to read [B,W]


class Scores(NamedTuple):
    """The logits of each part of a tag."""

    delete: Tensor  # [B,W,2]
    phrase: Tensor  # [B,W,2,P], for a word that is kept and for one that is deleted
    case: Tensor  # [B,W,4]
    space: Tensor  # [B,W,3]


class EditNetwork(nn.Module):
    """One encoder reads the source to tag its words and, if it `fills`, the draft to fill gaps."""

    def __init__(self, base: Base, phrases: int, dropout: float, fills: bool) -> None:
        super().__init__()
        self.encoder = Backbone(base, "AutoModelForMaskedLM" if fills else "AutoModel")
        network = self.encoder.network
        set_dropout(network, dropout)
        freeze_embeddings(network)
        hidden = network.config.hidden_size
        self.sizes = [2, 2 * phrases, len(CASES), len(SPACES)]
        self.heads = _zeros(hidden, sum(self.sizes))
        with torch.no_grad():  # it starts by keeping every word as it is
            for bias in self.heads.bias.split([2, phrases, phrases, *self.sizes[2:]]):
                bias[0] = torch.tensor(4.0 * len(bias)).log()
        if fills:
            _replace_vocabulary(network, phrases)
            self.replacements = _zeros(hidden, phrases)

    @torch.no_grad()
    def prepare_filler(self, counts: Mapping[str, int]) -> None:
        """Start each phrase at its frequency, and at the mean pretrained vector of its pieces."""
        tokenizer = load_tokenizer(self.encoder.base)
        network = self.encoder.network
        vectors = network.get_input_embeddings().weight
        for row, (phrase, count) in enumerate(counts.items(), start=1):
            if pieces := tokenizer(phrase, add_special_tokens=False)["input_ids"]:
                network.get_output_embeddings().weight[row] = vectors[pieces].mean(0)
            self.replacements.bias[row] = torch.tensor(count).log()

    def word_states(self, sources: Inputs) -> Tensor:
        """Return the encoder's state at each word's first piece [B,W,H]."""
        states = _read(self.encoder.network.base_model, sources).last_hidden_state
        return HEAD_GAIN * states.take_along_dim(sources["places"][..., None], dim=1)

    def tag_scores(self, words: Tensor) -> Scores:
        """Score every possible tag of every word, from their states [B,W,H]."""
        delete, phrase, case, space = self.heads(words).float().split(self.sizes, dim=2)
        return Scores(delete, phrase.unflatten(2, (2, -1)), case, space)

    def fill_scores(self, words: Tensor, drafts: Inputs, gaps: Tensor) -> tuple[Tensor, Tensor]:
        """Score what to write in each gap, by what fits there and by the word that was deleted.

        Args:
            words: The states of the sources' words [B,W,H].
            drafts: The drafts, whose `places` are their masks'.
            gaps: The four numbers of each `Gap` [G,4].

        Returns:
            The log-odds that a gap needs a phrase [G], and the logits of which one [G,P-1].
        """
        source, word, draft, order = gaps.unbind(1)
        fit = _read(self.encoder.network, drafts).logits[draft, drafts["places"][draft, order]]
        scores = (fit + self.replacements(words[source, word])).float()
        return scores[:, 0], scores[:, 1:]  # the empty phrase's column says whether to write any

    def forward(
        self,
        sources: Inputs,
        rows: Tensor,
        wanted: Tensor,
        drafts: Inputs | None = None,
        gaps: Tensor | None = None,
        fillings: Tensor | None = None,
    ) -> dict[str, Tensor]:
        """Return the cross-entropy of tags and fillings for each word, under the key "loss".

        Args:
            sources: The sentences to tag.
            rows: The source that each reference belongs to [R].
            wanted: The four parts of each reference's tags [R,W,4].
            drafts: As in `fill_scores`, if there is any gap.
            gaps: As in `fill_scores`.
            fillings: Whether each gap has a phrase, and which of the P-1 it is [G,2].
        """
        words = self.word_states(sources)
        delete, phrase, case, space = (logits[rows] for logits in self.tag_scores(words))
        deleted = wanted[..., 0].clamp_min(0)
        phrase = phrase.take_along_dim(deleted[..., None, None], dim=2)[:, :, 0]
        scored = list(zip((delete, phrase, case, space), wanted.unbind(2), strict=True))
        if drafts is not None and gaps is not None and fillings is not None:
            needed, which = self.fill_scores(words, drafts, gaps)
            no_or_yes = functional.pad(needed[:, None], (1, 0))
            scored += zip((no_or_yes, which), fillings.unbind(1), strict=True)
        losses = [
            functional.cross_entropy(scores.flatten(0, -2), labels.flatten(), reduction="sum")
            for scores, labels in scored
        ]
        return {"loss": torch.stack(losses).sum() / (wanted[..., 0] != UNSCORED).sum()}


def _read(network: Any, inputs: Inputs) -> Any:
    with unfused_attention(network):
        return network(input_ids=inputs["pieces"], attention_mask=inputs["mask"])


def _replace_vocabulary(network: Any, phrases: int) -> None:
    """Make the masked-word head score the phrases, and not the vocabulary."""
    layer = _zeros(network.get_output_embeddings().in_features, phrases)
    network.set_output_embeddings(layer)
    for module in network.modules():  # BERT keeps the bias twice, which safetensors would refuse
        if module is not layer and getattr(module, "bias", None) is layer.bias:
            module.bias = None


def _zeros(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
