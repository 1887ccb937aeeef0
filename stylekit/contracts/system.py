"""A system takes text and gives text: a few rules, a trained network, or a chat model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol, Self

from stylekit.contracts.metric import Metric
from stylekit.data.controls import prefix
from stylekit.data.corpus import Columns, Corpus, Direction, as_lists
from stylekit.errors import StylekitError


@dataclass(frozen=True)
class Style:
    """A style of the corpus has a name. Any other has none, and a description or examples."""

    name: str = ""
    description: str = ""
    examples: Sequence[str] = ()
    # How to write it, if the corpus has controls: {"strategy": ["growth", "optimism"]}.
    controls: Columns = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "controls", as_lists(self.controls))

    @property
    def prefix(self) -> str:
        """The controls as text, for a network to read before a source. With none, it is empty."""
        return prefix(self.controls)


class Candidate(NamedTuple):
    text: str
    score: float = 0.0  # a log-probability or the like, to which rerankers add


class NoRewrite(str):
    """Stands for a rewrite that could not be made. It is the source, and the run counts it."""

    reason: str  # a word or two, such as "refused"

    def __new__(cls, source: str, reason: str = "failed") -> Self:
        text = super().__new__(cls, source)
        text.reason = reason
        return text


@dataclass(frozen=True)
class Context:
    """What the command decides."""

    seed: int = 1
    device: str = "cpu"  # "cpu", "cuda" or "cuda:N"
    trusted: bool = False  # whether the user trusts what other run folders hold


class Training(Protocol):
    """What `fit` is given beside its corpus."""

    directions: Sequence[Direction]  # those to learn, the headline first
    dry_run: bool  # true under `stylekit check`, which wants only a step or a few sentences

    @property
    def folder(self) -> Path:
        """For checkpoints. A resumed run finds it as it was left, and a finished one removes it."""

    def report(self, step: int, total: int, losses: Mapping[str, float] | None = None) -> None:
        """Shows progress, and logs any losses."""

    def score(self, step: int, total: int) -> float:
        """Logs and returns the dev score of the system as it now stands. A search prunes by it."""

    def stage(self, name: str, system: "System", corpus: Corpus) -> None:
        """Fits an inner system, or loads it if a run that was cut off had finished with it."""

    def prepare_guide(self, metric: Metric) -> None:
        """Prepares a metric that will guide training. One that judges the result is refused."""


class System(ABC):
    """Built as `System(context: Context, *, options)`. Only `rewrite` must be defined."""

    # The options that only `fit` reads, which `--set` therefore cannot change in a finished run.
    fit_options: tuple[str, ...] = ()
    # Those that do not change its results, and so may differ when a run is resumed.
    free_options: tuple[str, ...] = ()
    # Those that a stranger's run folder could abuse, such as an address. A stored value is used
    # only if it is the default, or the user repeats it or trusts the folder.
    guarded_options: tuple[str, ...] = ()

    @abstractmethod
    def rewrite(self, texts: Sequence[str], to: Style) -> list[str]:
        """One line for each text, in order. No text is blank."""

    def candidates(self, texts: Sequence[str], to: Style) -> list[list[Candidate]]:
        """Several rewrites of each text, best first, for rerankers to choose among."""
        return [[Candidate(text)] for text in self.rewrite(texts, to)]

    def fit(self, corpus: Corpus, training: Training) -> None:  # noqa: B027
        """Learns from a corpus that has no test split."""

    def save(self, folder: Path) -> None:  # noqa: B027
        """Writes what `fit` learnt into an existing folder, as data and never as a pickle."""

    def load(self, folder: Path) -> None:  # noqa: B027
        """Called in place of `fit`, on what `save` wrote."""

    def export(self, folder: Path, to: Style) -> None:
        """Writes a model and a tokenizer for transformers' `generate`, into an existing folder."""
        raise StylekitError("It is not one sequence-to-sequence network, as `generate` needs.")

    def statistics(self) -> dict[str, float]:
        """Numbers for the run to record at its end, such as the tokens used."""
        return {}
