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
        self.hidden = hidden
        self.styles = counts.styles

    def prepare(self, data: stylekit.TrainingData, model: stylekit.Model) -> None:
        width = model.encode(data.texts.sentences(data.pairs[:1, 0])).content.size(2)
        self.classifier = nn.Sequential(
            nn.Linear(width, self.hidden), nn.ReLU(), nn.Linear(self.hidden, self.styles)
        )

    def forward(self, step: stylekit.Step) -> Tensor:
        content = masked_mean(step.encoded.content, step.encoded.mask)
        # The classifier's term sees detached content, so it does not train the encoder.
        logits = self.classifier(content.detach()).float()
        # The encoder's term sees detached weights, so it does not train the classifier.
        frozen = {name: weight.detach() for name, weight in self.classifier.named_parameters()}
        log_probs = functional_call(self.classifier, frozen, content).float().log_softmax(1)
        entropy = -(log_probs.exp() * log_probs).sum(1).mean()
        classifier_loss = functional.cross_entropy(logits, step.batch.source_style)
        return classifier_loss + math.log(self.styles) - entropy
