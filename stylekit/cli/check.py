import click

from stylekit.cli import options


@click.command("check")
@click.argument("recipe")
@options.overrides
@click.option("--no-step", is_flag=True, help="Skip the training step, which prepares the data.")
@click.option("--no-kit", is_flag=True, help="Skip the contract kit.")
@click.option("--built-ins", is_flag=True, help="Run the kit on the built-in plugins too.")
def command(
    recipe: str, overrides: tuple[str, ...], no_step: bool, no_kit: bool, built_ins: bool
) -> None:
    """Check a recipe's keys and its own plugins, take one step, and print it filled in."""
    import tomli_w

    from stylekit.experiments.checks import check_directions, check_recipe, continued, note_recipe
    from stylekit.experiments.dry_run import dry_run
    from stylekit.neural.training.inheriting import parent_run
    from stylekit.recipe.layers import under
    from stylekit.recipe.origins import note_rivals
    from stylekit.recipe.recipe import read_recipe
    from stylekit.reporting.console import printable
    from stylekit.reporting.progress import numbers
    from stylekit.testing.kit import check_plugins
    from stylekit.tuning.settings import Tuning

    checked = read_recipe(recipe, overrides)
    if checked.is_data_alone:
        checked.dataset()
        given = [section for section in checked.sections if under(checked.layers, section)]
        click.echo(tomli_w.dumps(checked.to_table(*given)), nl=False)
        click.echo("The recipe is valid. It has no model, so extend it to train.", err=True)
        return
    checked = continued(checked, None)
    table, recipes = checked.to_table(), [checked]
    if under(checked.layers, "tune"):
        tuning = Tuning(checked)
        table["tune"] = tuning.to_table()
        recipes += map(tuning.space.recipe, tuning.space.corners())
    note_recipe(checked)
    own = [part.label for part in checked.parts()]
    note_rivals(part for each in recipes for part in each.parts() if part.label not in own)
    if not no_kit:
        check_plugins(recipes, built_ins)
    for each in recipes:
        check_recipe(each)
    if not checked.has_system:
        with checked.blamed():
            parent_run(
                checked.train.init_from, {"tokenizer": checked.tokenizer, "tagger": checked.tagger}
            )
    if no_step:
        check_directions(checked)
    else:
        losses, rewrites = dry_run(checked)
        if losses:
            click.echo(printable(f"One training step: {numbers(losses)}"), err=True)
        for source, rewrite in rewrites:
            click.echo(printable(f"After a dry run: {source} → {rewrite}"), err=True)
    click.echo(tomli_w.dumps(table), nl=False)
    click.echo("The recipe is valid.", err=True)
