"""One whole run: check the recipe, fit its system, rewrite the test set and score it."""

import logging
import math
import shutil
from pathlib import Path

from stylekit.errors import StylekitError
from stylekit.experiments.baselines import baseline_recipes
from stylekit.experiments.checks import check_recipe, continued, note_recipe
from stylekit.experiments.experiment import experiment_for
from stylekit.experiments.tracking import OnLog, tracked
from stylekit.fitting import Monitor
from stylekit.hardware import repeatable, seed_everything
from stylekit.recipe.recipe import Recipe
from stylekit.runs.folder import RunFolder
from stylekit.runs.result import StoredResult
from stylekit.runs.resuming import check_same_run, note_edition
from stylekit.team import Team

log = logging.getLogger(__name__)


def run_experiment(
    recipe: Recipe,
    out: Path,
    resume: bool,
    monitor: Monitor,
    on_log: OnLog | None = None,
    team: Team | None = None,
) -> StoredResult:
    folder = RunFolder(out)
    recipe = continued(recipe, folder if resume else None)
    check_recipe(recipe)
    note_edition(recipe)
    note_recipe(recipe)
    with folder.locked(), repeatable(recipe.train.threads), recipe.blamed():
        check_free(folder, resume, recipe.has_system)
        seed_everything(recipe.seed)
        corpus = recipe.load_corpus()
        if folder.manifest.exists():
            check_same_run(folder, recipe, corpus)
        if _finished(folder, recipe):
            log.info("The run in %s is finished already.", folder.path)
            if not (kept := folder.fitted if recipe.has_system else folder.weights).exists():
                log.warning("It has lost its %s. To train again, use a new --out.", kept.name)
        else:
            with tracked(recipe, folder.path, monitor, on_log) as told:
                experiment = experiment_for(recipe)(recipe, corpus, folder, told)
                experiment.fitting.team = team or Team()
                experiment.fit()
                experiment.test()
                told.tell(experiment.training["steps"], {"test": StoredResult(out).totals("test")})
        result = StoredResult(folder.path)
        if not result.stopped_early:
            folder.checkpoint.unlink(missing_ok=True)
        if recipe.has_system:
            shutil.rmtree(folder.work, ignore_errors=True)
    for baseline in baseline_recipes(recipe):
        if not (place := RunFolder(folder.baselines / baseline.name)).metrics.exists():
            log.info("Baseline: %s.", baseline.name)
            folder.report.unlink(missing_ok=True)  # it is to have another row
            run_experiment(baseline, place.path, True, monitor)
    return result


def check_free(folder: RunFolder, resume: bool, has_system: bool) -> None:
    if not folder.manifest.exists() or folder.read_manifest()["kind"] != "run":
        folder.check_empty(has_system)
    elif not resume:
        raise StylekitError(
            f"{folder.path} already holds a run. Continue it with --resume, "
            "or choose another folder with --out."
        )


def _finished(folder: RunFolder, recipe: Recipe) -> bool:
    """A run that `max_minutes` stopped is finished until it is given more."""
    if not folder.metrics.exists() or (folder.checkpoint.exists() and not folder.weights.exists()):
        return False
    result = StoredResult(folder.path)
    out_of_time = result.training["seconds"] >= 60 * (recipe.train.max_minutes or math.inf)
    return out_of_time or not result.stopped_early
