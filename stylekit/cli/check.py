import click

from stylekit.cli import options


@click.command("check")
@click.argument("recipe")
@options.overrides
def command(recipe: str, overrides: tuple[str, ...]) -> None:
    """Check a recipe and try its plugins, and print it with every default filled in."""
    import tomli_w

    from stylekit.recipe.recipe import read_recipe
    from stylekit.training.checks import check_recipe, chosen_directions, parent_run

    checked = read_recipe(recipe, overrides)
    if checked.is_data_alone:
        checked.dataset()
        click.echo(tomli_w.dumps(checked.to_table(*checked.sections)), nl=False)
        click.echo("The recipe is valid. It has no model, so extend it to train.", err=True)
        return
    check_recipe(checked)
    parent_run(checked)
    if checked.train.directions:  # only the data knows its styles
        chosen_directions(checked, checked.load_corpus())
    click.echo(tomli_w.dumps(checked.to_table()), nl=False)
    click.echo("The recipe is valid.", err=True)
