import click

from stylekit.cli import options


@click.command("check")
@click.argument("recipe")
@options.overrides
def command(recipe: str, overrides: tuple[str, ...]) -> None:
    """Check a recipe and build its plugins, and print it with every default filled in."""
    import tomli_w

    from stylekit.recipe.recipe import read_recipe
    from stylekit.training.checks import check_recipe, chosen_directions

    checked = read_recipe(recipe, overrides)
    check_recipe(checked)
    if checked.train.directions:  # only the data knows its styles
        chosen_directions(checked, checked.dataset().load())
    click.echo(tomli_w.dumps(checked.to_table()), nl=False)
    click.echo("The recipe is valid.", err=True)
