"""The command `stylekit rate`, which writes sheets for human raters and reads them back."""

import re
from pathlib import Path

import click

from stylekit.cli import options


@click.command("rate")
@click.argument("results", metavar="RESULT...", nargs=-1, type=click.Path(path_type=Path))
@click.option("--out", type=options.FOLDER, help="A new folder, for the sheets and their key.")
@click.option("--read", type=options.FOLDER, help="Such a folder, once its sheets are filled in.")
@click.option("--raters", type=click.IntRange(1, 100), default=3, show_default=True)
@click.option("--sentences", type=click.IntRange(1), default=50, show_default=True)
@click.option(
    "--aspect",
    "aspects",
    multiple=True,
    metavar="NAME[=QUESTION]",
    help="What to rate. May be repeated.  [default: meaning, style and grammar]",
)
@click.option("--to", metavar="STYLE", help="What the sheets call the target style.")
@click.option("--seed", type=int, default=1, help="The seed of the sample and of the rows' order.")
def command(
    results: tuple[Path, ...],
    out: Path | None,
    read: Path | None,
    raters: int,
    sentences: int,
    aspects: tuple[str, ...],
    to: str | None,
    seed: int,
) -> None:
    """Write blinded sheets on which people rate each RESULT's outputs, or read them back."""
    from stylekit.evaluation.comparison import compare
    from stylekit.experiments.grouping import read_systems
    from stylekit.human_evaluation.columns import can_be_rated
    from stylekit.human_evaluation.sheets import KEY, QUESTIONS, SHEETS, write_sheets
    from stylekit.reporting.console import printable
    from stylekit.runs.folder import RunFolder

    if read and not (results or out):
        _read(read)
        return
    if read or not (results and out):
        raise click.UsageError("Give results and --out to write sheets, or --read alone.")
    parsed = [aspect.partition("=") for aspect in aspects or QUESTIONS]
    questions = {name.lower(): question or QUESTIONS.get(name, "") for name, _, question in parsed}
    for name in questions:
        if not (re.fullmatch("[a-z][a-z0-9_ ]*", name) and can_be_rated(name)):
            raise click.UsageError(
                f"--aspect {name}: Name it in ASCII letters, as no other column is."
            )
    systems, _ = read_systems(results, None)
    tables = compare(systems)
    manifests = [RunFolder(system.folders[0]).read_manifest() for system in systems]
    controls = {name for manifest in manifests for name in manifest["controls"]}
    if "style" in questions and not to and any(t.task.direction.target == "output" for t in tables):
        raise click.UsageError(
            "These results do not name their style. Name it with --to, for the raters."
        )
    count = write_sheets(tables, out, raters, sentences, questions, seed, to, controls)
    click.echo(
        printable(
            f"Each sheet in {out / SHEETS} has {count:,} items. Send one to each rater, with the "
            f"instructions, and keep {out / KEY} from them.\n"
            f"Put the filled sheets back there. Then: stylekit rate --read {out}"
        )
    )


def _read(folder: Path) -> None:
    """Print the ratings in a folder of filled sheets, and write them as ratings.csv."""
    from stylekit.data.files import write_whole
    from stylekit.human_evaluation.agreement import krippendorff_alpha
    from stylekit.human_evaluation.returns import Returns
    from stylekit.human_evaluation.summary import means_of
    from stylekit.human_evaluation.terminal import show_means
    from stylekit.reporting.console import printable

    returns = Returns(folder)
    alphas = {
        aspect: krippendorff_alpha(list(returns.units(aspect).values()))
        for aspect in returns.aspects
    }
    show_means({aspect: means_of(returns.by_system(aspect)) for aspect in returns.aspects}, alphas)
    table = folder / "ratings.csv"
    write_whole(table, returns.as_csv())
    click.echo(printable(f"To set metrics against these ratings: stylekit correlate {table}"))
