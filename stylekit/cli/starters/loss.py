"""A loss plugin for stylekit."""

from torch import Tensor

import stylekit


@stylekit.losses.register("starter")
class Starter(stylekit.Loss):
    """Focal loss: cross-entropy that counts most where the model is least sure."""

    # Each parameter after the * is a key of the loss's table, beside `weight` and `share`.
    def __init__(self, counts: stylekit.Counts, *, focus: float = 2.0) -> None:
        super().__init__()
        self.focus = focus

    def forward(self, step: stylekit.Step) -> Tensor:
        """Return a scalar. The step computes each pass once, for all the losses that read it."""
        target = step.transfer.target
        log_probs = step.transfer.prediction.log_probs(target.ids)  # [B,T]
        weights = (1 - log_probs.detach().exp()).clamp_min(0) ** self.focus
        return -(weights * log_probs * target.mask).sum() / target.mask.sum()
