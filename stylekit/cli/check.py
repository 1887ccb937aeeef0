import click

from stylekit.cli import options


@click.command("check")
@click.argument("recipe")
@options.overrides
@click.option("--no-step", is_flag=True, help="Skip the training step, which prepares the data.")
def command(recipe: str, overrides: tuple[str, ...], no_step: bool) -> None:
    """Check a recipe's keys and its own plugins, take one step, and print it filled in."""
    import tomli_w

    from stylekit.evaluation.scoring import Scorer
    from stylekit.recipe.layers import under
    from stylekit.recipe.recipe import read_recipe
    from stylekit.reporting.console import printable
    from stylekit.reporting.progress import numbers
    from stylekit.testing.kit import check_own_plugins
    from stylekit.training.checks import check_recipe, dev_metric, parent_run
    from stylekit.training.experiment import first_step
    from stylekit.tuning.settings import Tuning

    checked = read_recipe(recipe, overrides)
    if checked.is_data_alone:
        checked.dataset()
        click.echo(tomli_w.dumps(checked.to_table(*checked.sections)), nl=False)
        click.echo("The recipe is valid. It has no model, so extend it to train.", err=True)
        return
    table = checked.to_table()
    for label in check_own_plugins(checked):
        click.echo(printable(f"{label} keeps its contract."), err=True)
    check_recipe(checked)
    parent_run(checked)
    if under(checked.layers, "tune"):
        table["tune"] = Tuning(checked, dev_metric(checked, Scorer(checked.metrics))).to_table()
    if not no_step:
        click.echo(printable(f"One training step: {numbers(first_step(checked))}"), err=True)
    click.echo(tomli_w.dumps(table), nl=False)
    click.echo("The recipe is valid.", err=True)
