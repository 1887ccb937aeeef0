"""Our own search as an engine: at a chosen precision, and drafting where that pays."""

import torch

from stylekit.contracts.model import Model
from stylekit.data.sentences import Sentences
from stylekit.errors import BadKey
from stylekit.hardware import full_precision, has_native_bf16, keep_recurrent_in_fp32
from stylekit.neural.decoding.drafting import Drafter
from stylekit.neural.decoding.search import Hypothesis, search
from stylekit.packed import PackedLayers, can_pack
from stylekit.recipe.settings import SearchSettings


class TorchEngine:
    """It holds what it makes of the model's weights, so those must not change while it is kept."""

    def __init__(self, model: Model, precision: str, device: torch.device) -> None:
        check_precision(precision, device)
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
            if settings.draft and model.drafts and settings.beam == 1 and not settings.sample:
                return self.drafter.search(model, source, styles, settings)
            return search(model, source, styles, settings, seeds, count)


def check_precision(precision: str, device: torch.device) -> None:
    if precision == "bf16" and not has_native_bf16(device):
        message = f"This {device.type} has no native bf16. Use 'fp32' or 'int8'."
        raise BadKey("search.precision", message)
    if precision == "int8" and not (device.type == "cpu" and can_pack()):
        message = (
            "Our own search has int8 only on an x86 CPU. The engine 'ctranslate2' has it here."
        )
        raise BadKey("search.precision", message)
