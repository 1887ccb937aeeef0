"""Our own search as an engine: at a chosen precision, and drafting where that pays."""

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
from stylekit.packed import PackedLayers, can_pack
from stylekit.recipe.settings import SearchSettings


class TorchEngine:
    """It holds what it makes of the model's weights, so those must not change while it is kept."""

    def __init__(self, model: Model, precision: str, device: torch.device) -> None:
        check_precision(precision, device)
        in_bf16 = has_bf16_weights(model)
        if in_bf16 and precision == "int8":
            message = "This model's weights are in bf16, and our own search cannot lower them."
            raise BadKey("search.precision", message)
        # With fewer bits, one pass and many steps round differently enough to change words.
        self.drafts = model.drafts and precision == "fp32" and not in_bf16
        self.device, self.packed, self.drafter = device, PackedLayers(model, precision), Drafter()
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
        """`model` is the engine's own, perhaps with the dial around it."""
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
    if precision == "bf16" and not has_native_bf16(device):
        message = f"This {device.type} has no native bf16. Use 'fp32' or 'int8'."
        raise BadKey("search.precision", message)
    if precision == "int8" and not (device.type == "cpu" and can_pack()):
        own = "Our own search, which sampling, the dial and ensembles always use,"
        raise BadKey("search.precision", f"{own} has int8 only on an x86 CPU. Use 'fp32'.")
