"""Cross-entropy, as a mean over the target's words."""

from torch import Tensor

import stylekit


def cross_entropy(written: stylekit.Pass) -> Tensor:
    mask = written.target.mask
    log_probs = written.prediction.log_probs(written.target.ids)
    return -log_probs.masked_fill(~mask, 0).sum() / mask.sum()


class Transfer(stylekit.Loss):
    """Cross-entropy of the target, given the source and the target's style."""

    def forward(self, step: stylekit.Step) -> Tensor:
        return cross_entropy(step.transfer)


class Reconstruction(stylekit.Loss):
    """Cross-entropy of the source, given itself and its own style."""

    def forward(self, step: stylekit.Step) -> Tensor:
        return cross_entropy(step.reconstruction)
