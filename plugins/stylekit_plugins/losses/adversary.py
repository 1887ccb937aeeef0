"""The adversary of Fu et al. (2018), which strips style from the content vector."""

import math

from pydantic import PositiveInt
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional

import stylekit
from stylekit.layers import masked_mean


class Adversary(stylekit.Loss):
    """A classifier learns the style from the mean content state; the encoder makes it unsure.

    The value is the classifier's cross-entropy, which trains only the classifier, plus how far its
    entropy falls short of a blind guess's, which trains only the encoder.

    Paper: Fu et al. (2018), https://arxiv.org/abs/1711.06861

    Options:
        hidden: The width of the classifier's hidden layer.
    """

    needs = frozenset({stylekit.Ability.CONTENT_STATES})

    def __init__(self, counts: stylekit.Counts, *, hidden: PositiveInt = 128) -> None:
        super().__init__()
        self.hidden, self.styles = hidden, counts.styles

    def prepare(self, data: stylekit.TrainingData, model: stylekit.Model) -> None:
        width = model.encode(data.texts.sentences(data.pairs[:1, 0])).content.size(2)
        self.classifier = nn.Sequential(
            nn.Linear(width, self.hidden), nn.ReLU(), nn.Linear(self.hidden, self.styles)
        )

    def forward(self, step: stylekit.Step) -> Tensor:
        content = masked_mean(step.encoded.content, step.encoded.mask)
        guessed = self.classifier(content.detach()).float()
        frozen = {name: each.detach() for name, each in self.classifier.named_parameters()}
        log_probs = functional_call(self.classifier, frozen, content).float().log_softmax(1)
        entropy = -(log_probs.exp() * log_probs).sum(1).mean()
        learning = functional.cross_entropy(guessed, step.batch.source_style)
        return learning + math.log(self.styles) - entropy
