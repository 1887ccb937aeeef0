import click

from stylekit.cli import options


@click.command("check")
@click.argument("recipe")
@options.overrides
@click.option("--no-step", is_flag=True, help="Skip the training step, which prepares the data.")
@click.option("--no-kit", is_flag=True, help="Skip the contract kit.")
def command(recipe: str, overrides: tuple[str, ...], no_step: bool, no_kit: bool) -> None:
    """Check a recipe's keys and its own plugins, take one step, and print it filled in."""
    import tomli_w

    from stylekit.recipe.layers import under
    from stylekit.recipe.origins import note_rivals
    from stylekit.recipe.recipe import read_recipe
    from stylekit.reporting.console import printable
    from stylekit.reporting.progress import numbers
    from stylekit.testing.kit import check_own_plugins
    from stylekit.training.checks import (
        check_directions,
        check_recipe,
        continued,
        warn_of_idle_adjusters,
    )
    from stylekit.training.experiment import first_step
    from stylekit.training.inheriting import parent_run
    from stylekit.tuning.settings import Tuning

    checked = read_recipe(recipe, overrides)
    if checked.is_data_alone:
        checked.dataset()
        click.echo(tomli_w.dumps(checked.to_table(*checked.sections)), nl=False)
        click.echo("The recipe is valid. It has no model, so extend it to train.", err=True)
        return
    checked = continued(checked, None)
    table, recipes = checked.to_table(), [checked]
    if under(checked.layers, "tune"):
        tuning = Tuning(checked)
        table["tune"] = tuning.to_table()
        recipes += map(tuning.space.recipe, tuning.space.corners())
    note_rivals(part for each in recipes for part in each.parts())
    warn_of_idle_adjusters(checked)
    if not no_kit:
        check_own_plugins(recipes)
    for each in recipes:
        check_recipe(each)
    parent_run(checked)
    if no_step:
        check_directions(checked)
    if not no_step and (losses := first_step(checked)):
        click.echo(printable(f"One training step: {numbers(losses)}"), err=True)
    click.echo(tomli_w.dumps(table), nl=False)
    click.echo("The recipe is valid.", err=True)
