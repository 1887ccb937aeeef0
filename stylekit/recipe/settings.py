"""The engine's own recipe keys. Each field is a key, with its type and its default.

To add a key, add a field with a comment here, and read it where it is needed. The manual, `--set`,
`stylekit tune`, `stylekit check` and the stored recipe then all know it. A new table's
dataclass belongs in this file too, which is how flatten.py recognises it.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from stylekit.recipe.keys import NETWORK
from stylekit.recipe.schema import Mark

FREE = Mark.FREE
Fraction = Annotated[float, Field(ge=0, lt=1)]


def _device(name: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise ValueError("The value should be auto, cpu, cuda or cuda:N")
    return name


@dataclass(frozen=True, kw_only=True)
class TopSettings:
    """The keys at the top of a recipe, outside any table."""

    # The seed of the weights, the batches, dropout and sampling.
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 1
    # How many test sentences are scored in each direction. None is all of them.
    test_sample: PositiveInt | None = None
    # How many test sentences the model-based metrics score. None is all of them. Under 20, a
    # resampled set might hold none.
    judge_sample: Annotated[int, Field(ge=20)] | None = None
    # Other systems or recipes, which the run also trains and shows beside the copy row. One that
    # refuses the data is left out, with a warning.
    baselines: Annotated[list[str] | None, FREE] = None


# Every key and table that the top of a recipe may have.
TOP_LEVEL = (
    *(key.name for key in fields(TopSettings)),
    *("plugins", "dataset", "system", *NETWORK, "metrics", "rerank", "trackers", "tune"),
)


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    """The keys of [train] that apply to every system."""

    # The directions to train and test, such as "kjv-asv", headline first. None is all of them.
    directions: Annotated[list[str], Field(min_length=1)] | None = None
    # Styles that are tested and never trained on. The system is then given a few examples of each.
    held_out: Annotated[list[str], Field(min_length=1)] | None = None
    # The metric whose dev score chooses the weights. None is the first one that can score dev.
    # A model's dev score is by greedy search, and is the mean over the directions.
    keep_best: str | None = None
    # How many dev sentences are scored in each direction.
    dev_size: PositiveInt = 300
    # Where to compute: "cpu", "cuda" or "cuda:N". "auto" takes CUDA if there is one.
    device: Annotated[str, AfterValidator(_device), FREE] = "auto"
    # The number of CPU threads. None leaves it to torch.
    threads: Annotated[PositiveInt | None, FREE] = None


@dataclass(frozen=True, kw_only=True)
class TrainSettings(RunSettings):
    """All the keys of [train], as the system `neural` reads them."""

    # The number of training steps. With neither this nor `epochs`, it follows from the data.
    # With 0, the weights are those of `init_from`.
    max_steps: NonNegativeInt | None = None
    # The number of passes over the data, in place of `max_steps`.
    epochs: PositiveFloat | None = None
    # Multiplies the number of steps, if it follows from the data.
    steps_factor: PositiveFloat = 1.0
    # The most passes over the data, if the number of steps follows from the data.
    max_epochs: PositiveFloat = 6.0
    # Training pauses after this many minutes in all. It goes on if it is resumed with more.
    max_minutes: Annotated[PositiveFloat | None, FREE] = None
    # Training ends after this many dev scores in a row with no new best. Set `dev_steps` too,
    # since by default a run has only four.
    patience: PositiveInt | None = None

    # The tokens on the longer side of a batch, with padding.
    batch_tokens: PositiveInt = 1000
    # The pairs in a batch, in place of `batch_tokens`.
    batch_size: PositiveInt | None = None
    # The batches whose gradients are averaged in one step, over all processes.
    accumulate: PositiveInt = 1
    # Training pairs with more tokens than this are left out.
    max_length: PositiveInt = 256
    # Whether pairs that unpaired sentences outnumber come up to 10 times in an epoch, so that they
    # get about half of the steps.
    repeat_pairs: bool = True
    # Word dropout: the share of source words that are read as unknown. It teaches a model to carry
    # names over.
    unknown_rate: Fraction = 0.0
    # Word dropout for rare words: a word seen n times is unknown with the chance c / (c + n).
    # That stops a model from learning a small corpus by heart.
    unknown_count: NonNegativeFloat = 0.0

    # AdamW's peak learning rate.
    learning_rate: PositiveFloat = 1e-3
    # AdamW's decay rates for its two moments.
    betas: tuple[Fraction, Fraction] = (0.9, 0.999)
    # AdamW's weight decay. Biases and gains do not decay.
    weight_decay: NonNegativeFloat = 0.0
    # The steps over which the learning rate rises from 0, up to half of the run.
    warmup_steps: NonNegativeInt = 0
    # What the learning rate does after that: it stays "constant", or "linear" falls to 0.
    schedule: Literal["constant", "linear"] = "constant"
    # The greatest norm of the gradient.
    clip_norm: PositiveFloat | None = None

    # Which weights the run keeps: the "best" on dev, or the "last".
    keep: Literal["best", "last"] = "best"
    # Checkpoint averaging: the weights of the last N dev evaluations are averaged.
    average: PositiveInt = 1
    # The steps between dev scores. None is a quarter of the run, and at least 50.
    dev_steps: PositiveInt | None = None
    # The steps between lines of the log.
    log_steps: PositiveInt = 50
    # The steps between checkpoints.
    checkpoint_steps: Annotated[PositiveInt, FREE] = 250
    # The precision of training: "fp32" or "bf16". "auto" takes bf16 only where the hardware has it.
    precision: Annotated[Literal["auto", "fp32", "bf16"], FREE] = "auto"
    # A finished run whose vocabularies and weights start this one. It must have the same styles,
    # tokenizer and tagger. What a model counts in its corpus is counted anew in a new one.
    init_from: Annotated[Path | None, Mark.WEIGHTS] = None

    # The next two are not for recipes. They are false only in runs of the first release.
    # Whether every reference of a source is trained on, and not only its first.
    further_references: Annotated[bool, Mark.STORED_ONLY] = True
    # Whether sentences with no partner are trained on beside the pairs.
    unpaired: Annotated[bool, Mark.STORED_ONLY] = True


@dataclass(frozen=True, kw_only=True)
class SearchSettings:
    """The keys of [search], which say how the system `neural` decodes."""

    # The width of the beam. 1 is greedy search.
    beam: Annotated[int, Field(ge=1, le=100)] = 1
    # Hypotheses rank by their log-probability, divided by their length to this power, which is at
    # most 20. Above 1, search goes on until a whole beam of finished ones leads, which is slower.
    length_penalty: NonNegativeFloat = 1.0
    # Hypotheses this far below the best one's log-probability are dropped.
    prune: PositiveFloat | None = None
    # Whether each word is drawn from the seed and the line's number, in place of a search.
    sample: bool = False
    # The temperature of that sampling.
    temperature: PositiveFloat = 1.0
    # Sampling draws only from this many of the likeliest words.
    top_k: PositiveInt | None = None
    # A rewrite ends at this many times its source's tokens, plus 10.
    max_length_ratio: Annotated[float, Field(gt=0, le=100)] = 3.0
    # Whether to undo an edit that loses a name, a number or markup that the model does not know.
    keep_unknown: bool = True
    # Whether an unknown capitalised word may be replaced, even if the training pairs keep those.
    replace_capitalised: bool = False
    # Whether a rewrite may repeat itself. If not, it is searched for again, and is then a failure.
    allow_loops: bool = False
    # Whether a line far longer than the training sentences is rewritten in parts.
    cut_lines: bool = True
    # The sentences that are searched at a time.
    batch_size: Annotated[PositiveInt, FREE] = 128
    # How much to change: 0 keeps the input, 0.5 is the model as trained, and 1 changes the most.
    strength: Annotated[float, Field(ge=0, le=1)] = 0.5
    # The dev sentences on which the report's strength sweep is measured. None skips it.
    dial_size: PositiveInt | None = 100
    # Other runs, whose models are searched together with this one.
    ensemble: Annotated[list[Path] | None, Mark.WEIGHTS] = None
    # What decodes: "torch", which is our own code, or "ctranslate2".
    engine: Literal["torch", "ctranslate2"] = "torch"
    # The precision of the search. "bf16" and "int8" are faster, and change some outputs.
    precision: Literal["fp32", "bf16", "int8"] = "fp32"
    # Speculative decoding for greedy search, with the source as the draft. Outputs are the same.
    draft: Annotated[bool, FREE] = True
    # Whether CTranslate2's greedy search in int8, on a CPU, writes only the source's pieces and the
    # commonest quarter of the vocabulary. That is faster.
    shortlist: bool = True

    @property
    def greedy(self) -> "SearchSettings":
        """The settings for scoring a model while it trains: one plain greedy search, in fp32."""
        return replace(
            self, beam=1, sample=False, allow_loops=True, engine="torch", precision="fp32"
        )


@dataclass(frozen=True, kw_only=True)
class RerankSettings:
    """The key that every reranker's table takes, beside the metric's own."""

    # What 100 points of the metric are worth, in log-probability. With 0 it is not built.
    weight: float = 1.0


@dataclass(frozen=True, kw_only=True)
class LossSettings:
    """The keys that every loss's table takes, beside the loss's own."""

    # What the loss is multiplied by. With 0 it is not built.
    weight: NonNegativeFloat = 1.0
    # The share of the training steps that it runs on, evenly spread. Its weight is not raised to
    # make up for the others.
    share: Annotated[float, Field(gt=0, le=1)] = 1.0

    def applies_at(self, step: int) -> bool:
        """Say whether the loss runs at a step. The steps of a share of 1/8 are among 1/4's."""
        return (step - 1) * self.share // 1 != (step - 2) * self.share // 1


@dataclass(frozen=True, kw_only=True)
class Resources:
    """The keys of [tune.resources]: what each trial is given."""

    # The CPUs, which set the trial's threads.
    cpu: PositiveFloat = 1.0
    # The share of one GPU. None is a whole one, if the cluster has any. A fraction does not limit
    # the memory that a trial takes.
    gpu: Annotated[float, Field(ge=0, le=1)] | None = None


@dataclass(frozen=True, kw_only=True)
class Bounds:
    """One entry of [tune.constraints]: the range that a trial's dev score must be in."""

    min: float | None = None  # the least score allowed
    max: float | None = None  # the greatest score allowed

    def shortfall(self, score: float) -> float:
        """Return how far a score is outside the bounds, or 0 if it is within them."""
        below = 0.0 if self.min is None else self.min - score
        above = 0.0 if self.max is None else score - self.max
        return max(0.0, below, above)


@dataclass(frozen=True, kw_only=True)
class TuneSettings:
    """The keys of [tune], which only `stylekit tune` reads."""

    # The number of trials. None is 16, or a whole grid. No point is tried twice.
    trials: Annotated[PositiveInt | None, FREE] = None
    # How each trial's values are chosen: "optuna", which is TPE after six random trials, "random",
    # or "grid", which takes only `choice` and `int`.
    algorithm: Literal["optuna", "random", "grid"] = "optuna"
    # The metric that ranks the trials. None is that of `train.keep_best`. One that does not rank,
    # such as `source_bleu`, is maximised, and needs a constraint on another metric.
    objective: str | None = None
    # Whether weak trials are stopped early, by asynchronous successive halving (ASHA).
    asha: bool = True
    # The share of its steps that a trial takes before ASHA first judges it.
    grace: Annotated[float, Field(gt=0, lt=1)] = 0.5
    # ASHA keeps one trial in this many at each judgement. With a `grace` of 0.25, 2 keeps the
    # better half at 25% of the steps, and again at 50%.
    reduction: Annotated[float, Field(gt=1)] = 2.0
    # The most trials at a time. None is all that fit.
    concurrent: Annotated[PositiveInt | None, FREE] = None
    # A folder that every node of a cluster has, for the trials. None is `trials` in the output.
    storage: Annotated[Path | None, FREE] = None
    # What each trial is given.
    resources: Annotated[Resources, FREE] = Resources()
    # The bounds that a winner's dev scores must meet, by metric. A trial that breaks them ranks by
    # how far it is from them, and cannot win.
    constraints: Mapping[str, Bounds] = field(default_factory=dict)
    # The range of each searched key, as in {"seed": {"int": [1, 5]}}.
    space: Mapping[str, Mapping[str, Sequence[Any]]] = field(default_factory=dict)
