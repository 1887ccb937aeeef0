"""The command `stylekit check`, which checks a recipe before it is run."""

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

    from stylekit.experiments.checks import (
        check_baselines,
        check_config,
        note_config,
        note_shadowing,
    )
    from stylekit.experiments.continuing import resolve_with_stored
    from stylekit.experiments.dry_run import check_directions, dry_run
    from stylekit.recipe.recipe import read_recipe
    from stylekit.reporting.console import printable
    from stylekit.reporting.progress import numbers
    from stylekit.testing.kit import check_plugins
    from stylekit.tuning.objective import Tuning

    read, config = resolve_with_stored(read_recipe(recipe, overrides))
    table = config.to_table()
    if config.is_data_alone:
        config.build_dataset()
        given = {key: table[key] for key in table if read.mentions(key)}
        click.echo(tomli_w.dumps(given), nl=False)
        click.echo("The recipe is valid. It has no model, so extend it to train.", err=True)
        return

    trials = Tuning(read, config).space.corner_configs() if config.tune else []
    note_config(config)
    own = [part.label for _, part in config.parts()]
    note_shadowing(part for trial in trials for _, part in trial.parts() if part.label not in own)
    if not no_kit:
        check_plugins([config, *trials], built_ins)
    for checked in (config, *trials):
        check_config(checked)
    check_baselines(read, config)
    if no_step:
        check_directions(config)
    else:
        losses, source, rewrite = dry_run(config)
        if losses:  # one step's rewrite would say nothing
            click.echo(printable(f"One training step: {numbers(losses)}"), err=True)
        else:
            click.echo(printable(f"After a dry run: {source} → {rewrite}"), err=True)
    click.echo(tomli_w.dumps(table), nl=False)
    click.echo("The recipe is valid.", err=True)
