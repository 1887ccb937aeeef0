from pathlib import Path

import click

from stylekit.cli import options


@click.command("run")
@click.argument("recipe")
@options.overrides
@click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), help="[default: runs/NAME]"
)
@click.option("--resume", is_flag=True, help="Start, continue or skip the run, as it needs.")
def command(recipe: str, overrides: tuple[str, ...], out: Path | None, resume: bool) -> None:
    """Train a recipe, then rewrite and score its test set.

    RECIPE is a TOML file, or the name of a shipped recipe such as bible_kjv_asv.
    """
    from stylekit.api import run
    from stylekit.reporting.terminal import show_result

    show_result(run(recipe, out, overrides=overrides, resume=resume))
