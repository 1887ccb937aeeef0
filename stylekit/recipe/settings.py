"""The engine's own options. docs/recipes.md explains each one."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)


def _device(name: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise ValueError("The value should be auto, cpu, cuda or cuda:N")
    return name


@dataclass(frozen=True, kw_only=True)
class TrainSettings:
    max_steps: NonNegativeInt | None = None
    epochs: PositiveFloat | None = None
    max_epochs: PositiveFloat = 6.0
    max_minutes: PositiveFloat | None = None
    patience: PositiveInt | None = None
    directions: Annotated[list[str], Field(min_length=1)] | None = None
    batch_tokens: PositiveInt = 1000
    batch_size: PositiveInt | None = None
    accumulate: PositiveInt = 1
    max_length: PositiveInt = 256
    further_references: bool = True
    unpaired: bool = True
    unknown_rate: Annotated[float, Field(ge=0, lt=1)] = 0.0
    unknown_count: NonNegativeFloat = 0.0
    learning_rate: PositiveFloat = 1e-3
    betas: tuple[Annotated[float, Field(ge=0, lt=1)], Annotated[float, Field(ge=0, lt=1)]] = (
        0.9,
        0.999,
    )
    weight_decay: NonNegativeFloat = 0.0
    warmup_steps: NonNegativeInt = 0
    schedule: Literal["constant", "linear"] = "constant"
    clip_norm: PositiveFloat | None = None
    keep: Literal["best", "last"] = "best"
    keep_best: str | None = None
    average: PositiveInt = 1
    dev_steps: PositiveInt | None = None
    dev_size: PositiveInt = 300
    log_steps: PositiveInt = 50
    checkpoint_steps: PositiveInt = 250
    device: Annotated[str, AfterValidator(_device)] = "auto"
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    threads: PositiveInt | None = None
    init_from: Path | None = None


# The other keys are for the system that a [model] table builds.
ANY_SYSTEMS_TRAIN_KEYS = ("directions", "keep_best", "dev_size", "device", "threads")
# What the first release did, before these were keys. A run that it began goes on in that way.
FIRST_TRAIN_SETTINGS = {"further_references": False, "unpaired": False}


@dataclass(frozen=True, kw_only=True)
class SearchSettings:
    beam: Annotated[int, Field(ge=1, le=100)] = 1
    length_penalty: NonNegativeFloat = 1.0
    prune: PositiveFloat | None = None
    sample: bool = False
    temperature: PositiveFloat = 1.0
    top_k: PositiveInt | None = None
    max_length_ratio: Annotated[float, Field(gt=0, le=100)] = 3.0
    keep_unknown: bool = True
    replace_capitalised: bool = False
    cut_lines: bool = True
    batch_size: PositiveInt = 128
    strength: Annotated[float, Field(ge=0, le=1)] = 0.5
    dial_size: PositiveInt | None = 100
    ensemble: list[Path] | None = None
    engine: Literal["torch", "ctranslate2"] = "torch"
    precision: Literal["fp32", "bf16", "int8"] = "fp32"
    draft: bool = True
    shortlist: bool = True

    @property
    def greedy(self) -> "SearchSettings":
        """How a model is judged while it trains: by our own search, at full precision."""
        return replace(self, beam=1, sample=False, engine="torch", precision="fp32")


@dataclass(frozen=True, kw_only=True)
class RerankSettings:
    """The key that every reranker's table takes, beside the metric's own."""

    weight: float = 1.0


@dataclass(frozen=True, kw_only=True)
class LossSettings:
    """The keys that every loss's table takes, beside the loss's own."""

    weight: NonNegativeFloat = 1.0
    share: Annotated[float, Field(gt=0, le=1)] = 1.0

    def applies_at(self, step: int) -> bool:
        """Spreads the share evenly from step 1. The steps of 1/8 are among those of 1/4."""
        return (step - 1) * self.share // 1 != (step - 2) * self.share // 1
