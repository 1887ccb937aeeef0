from pathlib import Path

import click

from stylekit.cli import options
from stylekit.cli.failures import explain
from stylekit.errors import StylekitError


@click.command("run")
@click.argument("recipes", metavar="RECIPE...", nargs=-1, required=True)
@options.overrides
@click.option("--out", type=options.FOLDER, help="The run's folder, or the parent of several runs.")
@click.option("--seeds", metavar="1,2,3", help="A run for each seed.")
@click.option("--vary", multiple=True, metavar="KEY=A,B", help="A run for each value.")
@click.option("--baseline", metavar="NAME", help="The recipe or varied value to test against.")
@click.option("--resume", is_flag=True, help="Start, continue or skip each run, as it needs.")
def command(
    recipes: tuple[str, ...],
    overrides: tuple[str, ...],
    out: Path | None,
    seeds: str | None,
    vary: tuple[str, ...],
    baseline: str | None,
    resume: bool,
) -> None:
    """Train recipes, then rewrite and score their test sets.

    RECIPE is a TOML file, or the name of a shipped recipe such as bible_kjv_asv. One run goes in
    runs/NAME by default, and several in runs/NAME/seed-N. Under torchrun, its processes train
    one run together.
    """
    from stylekit.api.running import run_recipe
    from stylekit.evaluation.comparison import compare
    from stylekit.experiments.checks import check_recipe, continued
    from stylekit.experiments.grouping import read_systems
    from stylekit.experiments.plan import baseline_folder, in_one_edition, plan_runs
    from stylekit.experiments.run import check_free
    from stylekit.experiments.together import run_together
    from stylekit.reporting.console import printable
    from stylekit.reporting.terminal import show_result, show_tables
    from stylekit.runs.folder import RunFolder
    from stylekit.team import launched_together

    runs = plan_runs(recipes, overrides, seeds, vary, out)
    against = baseline_folder(runs, baseline) if baseline else None
    if launched_together():
        if len(runs) > 1:
            raise StylekitError(f"torchrun trains one run at a time, and this is {len(runs)}.")
        recipe, out = runs[0]
        run_together(
            recipe,
            out,
            resume,
            lead=lambda whole, team: show_result(run_recipe(whole, out, resume, team=team)),
        )
        return
    if len(runs) == 1:
        show_result(run_recipe(*runs[0], resume))
        return
    if resume:
        runs = in_one_edition(runs)
    for recipe, folder in runs:  # so that a mistake in the last does not wait for the first
        check_recipe(continued(recipe, RunFolder(folder) if resume else None))
        check_free(RunFolder(folder), resume, recipe.has_system)
    done, failed = [], []
    for number, (recipe, folder) in enumerate(runs, 1):
        click.echo(printable(f"Run {number} of {len(runs)}: {folder}"), err=True)
        try:
            done.append(run_recipe(recipe, folder, resume).folder)
        except Exception as error:  # one that diverges must not cost the others their night
            if (message := explain(error)) is None:
                raise
            failed.append(f"{folder}: {message}")
            click.echo(printable(f"It failed: {message}"), err=True)
    chosen = [folder for folder in done if folder.parent == against]
    if against and not chosen:
        click.echo("The baseline's runs failed, so the tests are against copying.", err=True)
    show_tables(compare(*read_systems(done, chosen[0] if chosen else None)))
    if failed:
        raise StylekitError("\n  ".join([f"{len(failed)} of {len(runs)} runs failed.", *failed]))
