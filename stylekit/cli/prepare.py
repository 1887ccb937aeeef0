import click

from stylekit.cli import options


@click.command("prepare")
@click.argument("recipe")
@options.overrides
def command(recipe: str, overrides: tuple[str, ...]) -> None:
    """Read, tokenize and tag a recipe's data, fill the cache, and describe the data."""
    from stylekit.recipe.recipe import read_recipe
    from stylekit.reporting.data_summary import show_data
    from stylekit.training.checks import check_recipe
    from stylekit.training.preparation import prepare_splits

    checked = read_recipe(recipe, overrides)
    if not checked.is_data_alone:
        check_recipe(checked)
    show_data(*prepare_splits(checked))
