"""The functions that a Python program calls."""

from pathlib import Path

from stylekit.recipe.layers import Overrides
from stylekit.recipe.recipe import Recipe, read_recipe
from stylekit.reporting.console import messages_shown
from stylekit.reporting.page import write_report
from stylekit.reporting.progress import progress_monitor
from stylekit.runs.result import Result
from stylekit.runs.trained import TrainedModel
from stylekit.training.experiment import run_experiment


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
    return run_recipe(checked, folder, resume)


def run_recipe(recipe: Recipe, folder: Path, resume: bool) -> Result:
    with messages_shown():
        result = run_experiment(recipe, folder, resume, progress_monitor())
        if not result._files.report.exists():
            write_report(result)
    return result


def load(
    run: str | Path, *, trust_plugins: bool = False, device: str = "auto", overrides: Overrides = ()
) -> TrainedModel:
    """Loads a run folder's model. No code in the folder is run, unless `trust_plugins` is set."""
    return TrainedModel(run, trust_plugins=trust_plugins, device=device, overrides=overrides)
