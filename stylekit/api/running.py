"""Training a recipe, and rewriting with the run."""

from collections.abc import Iterable
from pathlib import Path

from stylekit.api.recipes import Data, RecipeLike, recipe_of
from stylekit.api.results import Result
from stylekit.contracts.system import Style
from stylekit.errors import StylekitError
from stylekit.experiments.loading import LoadedRun
from stylekit.experiments.run import run_experiment
from stylekit.experiments.testing import warn_of_failures
from stylekit.experiments.tracking import OnLog
from stylekit.recipe.layers import Overrides
from stylekit.recipe.recipe import Recipe
from stylekit.reporting.console import messages_shown
from stylekit.reporting.page import write_report
from stylekit.reporting.progress import progress_monitor
from stylekit.runs.result import StoredResult
from stylekit.team import Team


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
        engine: str | None = None,
        precision: str | None = None,
    ) -> list[str]:
        """Rewrites each line in the style `to`. The search is the recipe's, unless given.

        `strength` runs from 0, which keeps the input, through 0.5, as trained, to 1. With
        `protocol`, each line is first changed as the training text was: lower-cased, for example.
        """
        if isinstance(lines, str):
            raise StylekitError("transfer takes a list of sentences. Put the one in [brackets].")
        style = self._run.style(to)
        rewriter = self._run.rewriter(beam, batch_size, strength, engine, precision)
        rewrites = rewriter.rewrite(self._run.by_protocol(lines) if protocol else [*lines], style)
        warn_of_failures(rewrites)
        return rewrites


def run(
    recipe: RecipeLike,
    out: str | Path | None = None,
    *,
    overrides: Overrides = (),
    resume: bool = False,
    data: Data | None = None,
    on_log: OnLog | None = None,
) -> Result:
    """Trains a recipe, and rewrites and scores its test set, into `out` (`runs/NAME` by default).

    `overrides` maps dotted keys to values, as `--set` does: `{"train.max_steps": 100}`.
    `data` has a list of sentences for each style, matching line by line, in place of the recipe's.
    `on_log(step, values)` is given the training log, as a tracker is.
    """
    checked = recipe_of(recipe, overrides, data)
    folder = Path("runs", checked.name) if out is None else Path(out)
    return Result(run_recipe(checked, folder, resume, on_log).folder)


def run_recipe(
    recipe: Recipe,
    folder: Path,
    resume: bool,
    on_log: OnLog | None = None,
    team: Team | None = None,
) -> StoredResult:
    with messages_shown():
        result = run_experiment(recipe, folder, resume, progress_monitor(), on_log, team)
        if not result.files.report.exists():
            write_report(result)
    return result


def load(
    run: str | Path | Result,
    *,
    trust_plugins: bool = False,
    device: str = "auto",
    overrides: Overrides = (),
) -> TrainedModel:
    """Loads a run folder's system. Unless `trust_plugins` is set, no code in the folder is run,
    and nothing is sent to an address in it."""
    folder = run.folder if isinstance(run, Result) else run
    return TrainedModel(folder, trust_plugins=trust_plugins, device=device, overrides=overrides)
