"""Back-translation (Sennrich et al. 2016), done as training goes (Lample et al. 2019)."""

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor
from torch.nn import functional

import stylekit
from stylekit_plugins.losses.likelihood import cross_entropy


class BackTranslation(stylekit.Loss):
    """Cross-entropy of the source, given the model's own rewrite of it and its own style.

    No gradient passes through the rewrite. It needs a model that is trained in both directions.
    Alone it teaches copying, so add it to another loss.

    Paper: Sennrich et al. (2016), https://arxiv.org/abs/1511.06709
    Paper: Lample et al. (2019), Multiple-Attribute Text Rewriting

    Options:
        sentences: How many of each batch are rewritten.
        temperature: The temperature at which the rewrite is sampled. At 0 it is greedy.
        ramp_steps: The steps over which the loss rises from nothing, because an untrained model's
            rewrite says nothing of the source.
    """

    def __init__(
        self,
        counts: stylekit.Counts,
        *,
        sentences: PositiveInt = 64,
        temperature: NonNegativeFloat = 0.0,
        ramp_steps: PositiveInt = 500,
    ) -> None:
        super().__init__()
        self.words = counts.words
        self.sentences = sentences
        self.temperature = temperature
        self.ramp_steps = ramp_steps

    def prepare(self, data: stylekit.TrainingData, model: stylekit.Model) -> None:
        if len(set(data.target_styles.tolist())) == 1:
            raise stylekit.StylekitError(
                "losses.back_translation needs both directions. Remove train.directions."
            )

    def forward(self, step: stylekit.Step) -> Tensor:
        model = step.model
        source = (step.batch.bare or step.batch.source).ids[: self.sentences]
        ids = step.sample(self.sentences, self.temperature).target.ids
        # A rare word's id is V plus its place in the source, which must be a place here too.
        ids = functional.pad(ids, (0, max(0, source.size(1) - ids.size(1))))
        if stylekit.Ability.SOFT_INPUT in model.abilities:  # which stands in for the missing tags
            weights = torch.ones(*ids.shape, 1, device=ids.device)
            rewrite = stylekit.SoftSentences(ids[..., None], weights, ids != stylekit.PAD)
            encoded = model.encode_soft(rewrite)
        else:
            encoded = model.encode(stylekit.Sentences(ids, torch.zeros_like(ids)))
        # A rare word that the rewrite has lost cannot be copied back, so its target is UNKNOWN.
        lost = (source >= self.words) & (source[:, :, None] != ids[:, None]).all(2)
        target = source.masked_fill(lost, stylekit.UNKNOWN)
        prediction = model.score(encoded, target, step.batch.source_style[: self.sentences])
        ramp = min(1, step.number / self.ramp_steps)
        return ramp * cross_entropy(prediction, target)
