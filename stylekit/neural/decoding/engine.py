"""The default decoding engine, which runs stylekit's own search at a chosen precision."""

import torch

from stylekit.contracts.model import Model
from stylekit.data.sentences import Sentences
from stylekit.errors import BadKey
from stylekit.hardware import (
    full_precision,
    has_bf16_weights,
    has_native_bf16,
    keep_recurrent_in_fp32,
)
from stylekit.neural.decoding.drafting import Drafter
from stylekit.neural.decoding.search import Hypothesis, search
from stylekit.onednn import PackedLayers, can_pack
from stylekit.recipe.settings import SearchSettings


class TorchEngine:
    """Decodes with torch, using packed layers and drafting where they are faster.

    It keeps packed copies of the model's weights, which must not change while it is in use.
    """

    def __init__(self, model: Model, precision: str, device: torch.device) -> None:
        check_precision(precision, device)
        in_bf16 = has_bf16_weights(model)
        if in_bf16 and precision == "int8":
            message = (
                "This model's weights are in bf16, which stylekit's search cannot run in int8."
            )
            raise BadKey("search.precision", message)
        # With fewer bits, one pass and many steps round differently enough to change words.
        self.drafts = model.drafts and precision == "fp32" and not in_bf16
        self.device = device
        self.packed = PackedLayers(model, precision)
        self.drafter = Drafter()
        self.autocast = precision == "bf16" and device.type == "cuda"
        if self.autocast:
            keep_recurrent_in_fp32(model)

    def search(
        self,
        model: Model,
        source: Sentences,
        style: int,
        settings: SearchSettings,
        seeds: list[tuple[int, ...]],
        count: int,
    ) -> list[list[Hypothesis]]:
        """Rewrite a batch into one style, and return each sentence's hypotheses, best first.

        `model` must be the one that the engine was built with, or a wrapper of it such as
        `CopyBias`. The other arguments are as for the function `search`.
        """
        source = source.to(self.device)
        styles = torch.full((len(seeds),), style, device=self.device)
        with (
            full_precision(self.device),
            torch.autocast(self.device.type, torch.bfloat16, enabled=self.autocast),
            self.packed.in_use(),
        ):
            if settings.draft and self.drafts and settings.beam == 1 and not settings.sample:
                return self.drafter.search(model, source, styles, settings)
            return search(model, source, styles, settings, seeds, count)


def check_precision(precision: str, device: torch.device) -> None:
    """Raise `BadKey` unless stylekit's own search can run at this precision on this device."""
    if precision == "bf16" and not has_native_bf16(device):
        message = f"This {device.type} has no native bf16. Use 'fp32' or 'int8'."
        raise BadKey("search.precision", message)
    if precision == "int8" and not (device.type == "cpu" and can_pack()):
        message = (
            "stylekit's own search has int8 only on an x86 CPU, with torch's oneDNN operators. "
            "Sampling, the strength setting and ensembles always use that search. Use 'fp32'."
        )
        raise BadKey("search.precision", message)
