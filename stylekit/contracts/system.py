"""A system takes text and gives text: a few rules, a trained network, or a chat model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, Self

from stylekit.data.controls import prefix
from stylekit.data.corpus import Columns, Corpus, Direction, Rewrites, Task, as_lists
from stylekit.errors import StylekitError
from stylekit.progress import Progress

if TYPE_CHECKING:
    import numpy as np

    from stylekit.contracts.training import Training


@dataclass(frozen=True)
class Style:
    """The style to write: one of the corpus's by name, or any other by description or example."""

    name: str = ""  # one of the corpus's styles
    description: str = ""  # such as "a patient teacher"
    examples: Sequence[str] = ()  # sentences that are written in it
    # How to write it, if the corpus has controls: {"strategy": ["growth", "optimism"]}.
    controls: Columns = field(default_factory=dict, hash=False)
    source: str = ""  # the name of the style that the texts are in now, where that is known

    def __post_init__(self) -> None:
        object.__setattr__(self, "controls", as_lists(self.controls))

    @property
    def prefix(self) -> str:
        """The controls as text, for a network to read before a source. With none, it is empty."""
        return prefix(self.controls)


class Candidate(NamedTuple):
    """One of several rewrites of a text, which rerankers choose among."""

    text: str
    score: float = 0.0  # a log-probability or the like, to which rerankers add


# The reasons that a network's search gives for a `NoRewrite`.
LOOP = "loop"
DEAD_END = "dead end"
EXPLAINED = {
    LOOP: "it repeated itself, as a model that has trained too little does. "
    "--set search.allow_loops=true shows it",
    DEAD_END: "the model gave no chance to any word that it may write",
}


class NoRewrite(str):
    """Stands for a rewrite that could not be made. It is an empty string, and runs count it.

    It must not pass for its source, which would earn a score, and may be the very text that the
    user wanted to be rid of.
    """

    source: str  # the text that was to be rewritten
    reason: str  # a word or two, such as "refused"

    def __new__(cls, source: str, reason: str = "failed") -> Self:
        text = super().__new__(cls, "")
        text.source = source
        text.reason = reason
        return text


@dataclass(frozen=True)
class Context:
    """What the command decides for a system, which gets it as its constructor's first argument."""

    seed: int = 1  # the run's seed
    device: str = "cpu"  # "cpu", "cuda" or "cuda:N"
    trusted: bool = False  # whether the user trusts what other run folders hold
    processes: int = 1  # how many processes train the run together, under torchrun


# (the target style's name, sources, each one's candidates) -> the best rewrite of each source
Choose = Callable[[str, Sequence[str], Sequence[Sequence[Candidate]]], list[str]]


class RewriteJob(Protocol):
    """One request to rewrite lines, as `System.rewrite_lines` is given it."""

    first_line: int  # the number of the first line in its file, for messages and for sampling
    from_corpus: bool  # whether the lines are a split's, and so worth caching anything about
    choose: Choose | None  # the recipe's rerankers, if it has any
    progress: Progress  # to be advanced by one for each line

    def in_groups(self, lines: Sequence[str], to: Style) -> list[str]:
        """Give the lines that are not blank to `rewrite` or `candidates`, a group at a time."""


@dataclass(frozen=True)
class Diagnostics:
    """What a system can say about itself, beyond its scores. The report shows each part."""

    notes: Mapping[str, str] = field(default_factory=dict)  # shown under every table, by name
    measures: Mapping[str, float] = field(default_factory=dict)  # added to `Result.training`
    # Attention maps. Each has a "direction", the tokens of a "source" and of its "output", and
    # "weights", which are [T,S] lists by name.
    attention: Sequence[Mapping[str, Any]] | None = None
    # The number of dev "sentences", and "points" with a "strength", the percentage of tokens
    # "kept" and "scores".
    strength_sweep: Mapping[str, Any] | None = None
    # A vector for each style, by its name. With three or more, the report draws a map of them.
    style_vectors: Mapping[str, Sequence[float]] = field(default_factory=dict)


class PreferencePair(NamedTuple):
    """Two rewrites of one source, of which the rewards prefer the first. Neither is blank."""

    source: str
    to: Style
    chosen: str
    rejected: str


@dataclass(frozen=True, kw_only=True)
class PreferenceSettings:
    """How to train on one round's preference pairs."""

    # "best" is cross-entropy on the chosen rewrites alone. "dpo" and "cpo" read both rewrites.
    method: Literal["best", "dpo", "cpo"]
    beta: float  # β, which multiplies the difference of log-probabilities in DPO and CPO
    epochs: float  # passes over the pairs
    batch_size: int  # pairs in a step
    learning_rate: float | None  # the peak. With None, the system takes one that suits its weights


class System(ABC):
    """A method of style transfer. Only `rewrite` must be defined.

    It is built as `System(context: Context, *, options)`. A run calls, in this order:

    1. `check_setup`, on an instance that is then thrown away;
    2. `fit`, and `provenance` as soon as `fit` reports a step or asks for its folder;
    3. `rewrite` on the test set, by way of `rewrite_lines`, and then `diagnostics`;
    4. `statistics`. `save` comes at some point after `fit`.

    Later commands call `load` in place of `fit`.
    """

    # The options that only `fit` reads, which `--set` therefore cannot change in a finished run.
    # One may be a stage's, such as "start.folder".
    fit_options: tuple[str, ...] = ()
    # The options that do not change its results, and so may differ when a run is resumed.
    free_options: tuple[str, ...] = ()
    # The options that a stranger's run folder could abuse, such as an address. A stored value is
    # used only if it is the default, or the user repeats it or trusts the folder.
    guarded_options: tuple[str, ...] = ()
    # Whether `save` writes at the top of the run folder, and not into `system/`.
    saves_at_top: bool = False
    # Whether `fit` is quick under `training.dry_run`. If not, a dry run gives it less text.
    heeds_dry_run: bool = False
    # Whether a text's rewrite is the same whichever texts come with it. If so, `transfer` rewrites
    # lines as they arrive. If not, it waits for whole groups, so that timing changes nothing.
    batch_invariant: bool = False

    @abstractmethod
    def rewrite(self, texts: Sequence[str], to: Style) -> list[str]:
        """Return one line for each text, in order. No text is blank."""

    def candidates(self, texts: Sequence[str], to: Style) -> list[list[Candidate]]:
        """Return several rewrites of each text, best first, for rerankers to choose among."""
        return [[Candidate(text)] for text in self.rewrite(texts, to)]

    def fit(self, corpus: Corpus, training: "Training") -> None:  # noqa: B027
        """Learn from a corpus, which has no test split."""

    def save(self, folder: Path) -> None:  # noqa: B027
        """Write what `fit` learnt into an existing folder, as data and never as a pickle."""

    def load(self, folder: Path) -> None:  # noqa: B027
        """Read what `save` wrote. It is called in place of `fit`."""

    def export(self, folder: Path, to: Style) -> None:
        """Write a model and a tokenizer for transformers' `generate`, into an existing folder.

        A system that cannot raises `StylekitError`, and is then exported as what `save` writes.
        """
        raise StylekitError("It is not one sequence-to-sequence network, as `generate` needs.")

    def statistics(self) -> dict[str, float]:
        """Return numbers for the run to record at its end, such as the tokens used."""
        return {}

    # The next three let the system `preference` improve this one by rewards.

    def trainable(self) -> "System":
        """Return the system that `preference` is to sample from and train.

        That is this one, if it defines `sample` and `learn_preferences`. One that only wraps
        another, as `distil` does its student, returns the other's `trainable()`. It is first called
        before `fit`, so that a `StylekitError` with the reason comes before any long work.
        """
        if type(self).learn_preferences is System.learn_preferences:
            raise StylekitError("It has no weights that rewards can train.")
        return self

    def sample(
        self, texts: Sequence[str], to: Style, count: int, temperature: float
    ) -> list[list[str]]:
        """Return `count` random rewrites of each text, drawing from torch's global generator.

        The draws are independent, so a rewrite may come twice. One that failed is a `NoRewrite`.
        """
        raise StylekitError("It cannot sample rewrites.")

    def learn_preferences(
        self, pairs: Sequence[PreferencePair], settings: PreferenceSettings, training: "Training"
    ) -> None:
        """Train the fitted or loaded system further, in place, to prefer each chosen rewrite.

        DPO's reference model is the system as it is when this is called.

        Args:
            pairs: One round's pairs. There is at least one.
            settings: The method, and how long and how fast to train.
            training: The round's own. Report steps and losses to it, keep any checkpoint in its
                folder, and take one step if it is a dry run. The caller scores dev and saves.
        """
        raise NotImplementedError

    # The rest are hooks that few systems need. They are called on the recipe's own system, so
    # one that has stages passes on those that it wants. Only `check_setup` reaches every stage.

    def check_setup(self) -> None:  # noqa: B027
        """Raise `StylekitError` if the options cannot work. No data has been read yet."""

    def check_candidates(self) -> None:
        """Raise `StylekitError`, with the reason, if `candidates` gives only one rewrite."""
        if type(self).candidates is System.candidates:
            raise StylekitError("It offers one rewrite.")

    def check_examples(self) -> None:
        """Raise `StylekitError`, with the reason, if it cannot write a style from its examples."""
        raise StylekitError("It writes only the styles that it is trained on.")

    def rewrite_lines(self, lines: Sequence[str], to: Style, job: RewriteJob) -> list[str]:
        """Rewrite a file's lines, blank ones too. Define it to batch or rerank in another way."""
        return job.in_groups(lines, to)

    def decoding_settings(self) -> Mapping[str, Any]:
        """Return the settings that `transfer` may change, such as `beam`, with their values."""
        return {}

    def with_decoding(self, **changes: Any) -> "System":
        """Return a copy that shares the weights, with some of `decoding_settings` changed."""
        return self

    def for_dev_scoring(self) -> "System":
        """Return the system as it is scored during training, which may be with a cheaper search."""
        return self

    def provenance(self) -> dict[str, Any]:
        """Return what else decides its results, as JSON, such as the version of a word list.

        It goes in the manifest, and runs that differ in it are not pooled as seeds of one system.
        Under "pretrained", give the revision of each pretrained model by its name or its folder.
        """
        return {}

    def diagnostics(
        self,
        rewrites: Rewrites,
        dev: Sequence[Task],
        score: Callable[[Rewrites], dict[str, float]],
    ) -> Diagnostics:
        """Examine the system for the report, once the test set is rewritten.

        Args:
            rewrites: The test set of each direction, with the system's outputs.
            dev: Dev sentences to experiment on. There may be none.
            score: Gives the run's metrics for any rewrites of those.
        """
        return Diagnostics()

    def encode_splits(
        self, corpus: Corpus, directions: Sequence[Direction]
    ) -> "tuple[dict[tuple[str, str], list[np.ndarray]], int] | None":
        """Return each split's token ids by style, and the vocabulary's size, for `prepare`."""
        return None

    def assist_training(self, corpus: Corpus, training: "Training") -> None:
        """Take part in `fit` as one of torchrun's further processes, which write nothing."""
        raise NotImplementedError
