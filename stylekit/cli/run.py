"""The command `stylekit run`, which trains recipes and scores them."""

from pathlib import Path
from typing import Any

import click

from stylekit.cli import options
from stylekit.errors import StylekitError
from stylekit.recipe.keys import parse_value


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
    from stylekit.api.sweeping import run_sweep, sweep_error
    from stylekit.distributed import launched_processes
    from stylekit.experiments.sweep import plan_runs, read_recipes
    from stylekit.experiments.torchrun import run_distributed
    from stylekit.recipe.recipe import Recipe
    from stylekit.reporting.terminal import show_result, show_tables

    seed_list = None if seeds is None else _values(seeds)
    runs = plan_runs(
        read_recipes(recipes), overrides, seed_list, _varied(vary), out or Path("runs")
    )
    processes = launched_processes()
    if len(runs) > 1 or baseline:
        if processes > 1:
            raise StylekitError(f"torchrun trains one run at a time, and this is {len(runs)}.")
        sweep = run_sweep(runs, baseline, resume)
        show_tables(sweep.comparison._tables)
        if sweep.failures:
            raise sweep_error(sweep.failures, len(runs))
        return

    # One run is planned as a sweep of one, but needs no seed-N folder.
    folder = out or runs[0].folder.parent

    def run(recipe: Recipe) -> None:
        show_result(run_recipe(recipe, folder, resume, processes=processes))

    if processes > 1:
        run_distributed(runs[0].recipe, folder, resume, processes, run)
    else:
        run(runs[0].recipe)


def _varied(flags: tuple[str, ...]) -> dict[str, list[Any]]:
    varied = {}
    for text in flags:
        key, equals, values = text.partition("=")
        if not equals:
            raise StylekitError(f"--vary {text}: Expected KEY=A,B, as in model.copy=true,false.")
        if key.strip() in varied:
            raise StylekitError("--vary names a key twice. List all its values at once: KEY=A,B,C.")
        varied[key.strip()] = _values(values)
    return varied


def _values(text: str) -> list[Any]:
    """A TOML list without its brackets, or else values between commas."""
    values = parse_value(f"[{text}]")
    if not (values and isinstance(values, list)):
        values = [parse_value(part.strip()) for part in text.split(",")]
    return values
