"""The command `stylekit prepare`, which reads and describes a recipe's data."""

from pathlib import Path

import click

from stylekit.cli import options


@click.command("prepare")
@click.argument("recipe")
@options.overrides
@click.option("--out", type=options.FOLDER, help="Also write the splits here, as text files.")
def command(recipe: str, overrides: tuple[str, ...], out: Path | None) -> None:
    """Read, tokenize and tag a recipe's data, fill the cache, and describe the data."""
    from stylekit.experiments.checks import check_config
    from stylekit.experiments.splits import encode_splits, write_splits
    from stylekit.recipe.recipe import read_recipe
    from stylekit.reporting.console import printable
    from stylekit.reporting.data_summary import show_data

    config = read_recipe(recipe, overrides).without("tune").resolve()
    if not config.is_data_alone:
        check_config(config)
    corpus = config.load_corpus()
    if out:
        count = write_splits(config, corpus, out)
        click.echo(printable(f"Wrote {count} files in {out}."), err=True)
    show_data(corpus, *encode_splits(config, corpus))
