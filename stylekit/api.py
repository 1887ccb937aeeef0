"""The functions and classes that a Python program uses."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from stylekit.contracts.system import Style
from stylekit.errors import StylekitError, choices
from stylekit.experiments.loading import LoadedRun
from stylekit.experiments.run import run_experiment
from stylekit.experiments.testing import warn_of_failures
from stylekit.recipe.layers import Overrides
from stylekit.recipe.recipe import Recipe, read_recipe
from stylekit.reporting.console import messages_shown
from stylekit.reporting.page import write_report
from stylekit.reporting.progress import progress_monitor
from stylekit.runs.result import StoredResult


class Result:
    """A folder written by `run`, `evaluate` or `score`.

    Directions are named as in "kjv-asv", with the headline one first. Where there are several,
    "all" scores their sentences as one set.
    """

    def __init__(self, folder: str | Path) -> None:
        self._stored = StoredResult(folder)
        self.folder = self._stored.folder

    @property
    def name(self) -> str:
        return self._stored.name

    @property
    def scores(self) -> dict[str, dict[str, float]]:
        """`scores["kjv-asv"]["bleu"]`"""
        return self._stored.totals("test")

    @property
    def copy_scores(self) -> dict[str, dict[str, float]]:
        """The same, for a system that copies its input."""
        return self._stored.totals("copy")

    @property
    def signatures(self) -> dict[str, dict[str, str]]:
        return self._stored.totals("test", "signature")

    @property
    def training(self) -> dict[str, Any]:
        """The steps taken and the system's statistics, and a model's kept step and its dev score.

        If a model writes several styles, "heeds_style" is the percentage of dev sentences whose
        rewrite depends on which is asked for.
        """
        return self._stored.training

    def outputs(self, direction: str) -> list[str]:
        if direction not in (scored := self._stored.evaluation.directions):
            raise StylekitError(
                f"There is no direction {direction!r}. {choices(direction, scored)}"
            )
        return list(scored[direction].outputs)


class TrainedModel:
    """What `stylekit.load` returns: a finished run's system, of any kind."""

    def __init__(
        self,
        folder: str | Path,
        *,
        trust_plugins: bool = False,
        device: str = "auto",
        overrides: Overrides = (),
    ) -> None:
        self._run = LoadedRun(folder, trust_plugins, device, overrides)
        self.styles: list[str] = self._run.styles

    def transfer(
        self,
        lines: Iterable[str],
        to: str | Style,
        *,
        beam: int | None = None,
        batch_size: int | None = None,
        strength: float | None = None,
        protocol: bool = False,
    ) -> list[str]:
        """Rewrites each line in the style `to`. The search is the recipe's, unless given.

        `strength` runs from 0, which keeps the input, through 0.5, as trained, to 1. With
        `protocol`, each line is first changed as the training text was: lower-cased, for example.
        """
        if isinstance(lines, str):
            raise StylekitError("transfer takes a list of sentences. Put the one in [brackets].")
        style, rewriter = self._run.style(to), self._run.rewriter(beam, batch_size, strength)
        rewrites = rewriter.rewrite(self._run.by_protocol(lines) if protocol else [*lines], style)
        warn_of_failures(rewrites)
        return rewrites


def run(
    recipe: str | Path,
    out: str | Path | None = None,
    *,
    overrides: Overrides = (),
    resume: bool = False,
) -> Result:
    """Trains a recipe, and rewrites and scores its test set, into `out` (`runs/NAME` by default).

    `overrides` maps dotted keys to values, as `--set` does: `{"train.max_steps": 100}`.
    """
    checked = read_recipe(recipe, overrides)
    folder = Path("runs", checked.name) if out is None else Path(out)
    return Result(run_recipe(checked, folder, resume).folder)


def run_recipe(recipe: Recipe, folder: Path, resume: bool) -> StoredResult:
    with messages_shown():
        result = run_experiment(recipe, folder, resume, progress_monitor())
        if not result.files.report.exists():
            write_report(result)
    return result


def load(
    run: str | Path, *, trust_plugins: bool = False, device: str = "auto", overrides: Overrides = ()
) -> TrainedModel:
    """Loads a run folder's system. Unless `trust_plugins` is set, no code in the folder is run,
    and nothing is sent to an address in it."""
    return TrainedModel(run, trust_plugins=trust_plugins, device=device, overrides=overrides)
