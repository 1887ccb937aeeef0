"""The command `stylekit tune`, which searches a recipe's hyperparameters."""

from pathlib import Path

import click

from stylekit.cli import options


@click.command("tune")
@click.argument("recipe")
@options.overrides
@click.option("--out", type=options.FOLDER, help="The search's folder; searches/NAME by default.")
@click.option("--address", help="A Ray cluster's HOST:PORT, or auto. By default, a private Ray.")
@click.option("--resume", is_flag=True, help="Start, continue or skip the search, as it needs.")
@click.option("--in-process", is_flag=True, help="No Ray and no pruning: one trial after another.")
def command(
    recipe: str,
    overrides: tuple[str, ...],
    out: Path | None,
    address: str | None,
    resume: bool,
    in_process: bool,
) -> None:
    """Search the recipe's [tune.space] on dev, and score the winner on the test set."""
    from stylekit.recipe.recipe import read_recipe
    from stylekit.reporting.terminal import show_result
    from stylekit.tuning.study import run_study

    if address and in_process:
        raise click.UsageError("--in-process uses no cluster, so it takes no --address.")
    checked = read_recipe(recipe, overrides)
    show_result(
        run_study(checked, out or Path("searches", checked.name), address, resume, in_process)
    )
