"""The command `stylekit evaluate`, which scores a finished run again."""

from pathlib import Path

import click

from stylekit.cli import options


@click.command("evaluate")
@click.argument("run", type=options.FOLDER)
@click.option("--dataset", metavar="RECIPE", help="Use this recipe's data, and its metrics if any.")
@click.option("--split", type=click.Choice(["test", "dev"]), default="test", help="Choose on dev.")
@options.overrides
@click.option("--out", type=options.FOLDER, required=True, help="A folder for the result.")
@options.device
@options.trust_plugins
def command(
    run: Path,
    dataset: str | None,
    split: str,
    overrides: tuple[str, ...],
    out: Path,
    device: str,
    trust_plugins: bool,
) -> None:
    """Score the model in RUN on other data, or with another search or other metrics."""
    from stylekit.experiments.evaluate import evaluate_run
    from stylekit.recipe.recipe import read_recipe
    from stylekit.reporting.page import write_report
    from stylekit.reporting.terminal import show_result

    data = read_recipe(dataset) if dataset else None
    result = evaluate_run(run, out, data, overrides, split, device, trust_plugins)
    write_report(result)
    show_result(result)
