"""The command `stylekit init`, which writes a first recipe for a user's own data."""

import shlex
from pathlib import Path

import click

from stylekit.cli import options
from stylekit.data import errors
from stylekit.errors import StylekitError

# A reader's own advice names a recipe's keys. There is no recipe yet, so this advice names flags.
ADVICE: dict[type[errors.DataError], str] = {
    errors.WrongEncoding: "Name the right encoding with --encoding.",
    errors.MissingHeader: "For a file with no header, add --no-header.",
    errors.UnequalLengths: "If they are not pairs, add --no-pairs.",
    errors.TooFewExamples: "Add more.",
}


@click.command("init")
@click.argument(
    "file", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@click.option("--from", "source", required=True, metavar="COLUMN", help="The text to rewrite.")
@click.option(
    "--to",
    "targets",
    required=True,
    multiple=True,
    metavar="COLUMN",
    help="Repeat it for further references.",
)
@click.option(
    "--control", "controls", multiple=True, metavar="COLUMN", help="Says how to rewrite each row."
)
@click.option("--both-ways", is_flag=True, help="Learn the reverse direction too.")
@click.option("--text", metavar="COLUMN", help="With --style, for a table with no pairs.")
@click.option("--style", metavar="COLUMN", help="Its labels, of which --from and --to name two.")
@click.option(
    "--pairs/--no-pairs",
    default=None,
    help="Whether text files match line by line.  [default: by their words]",
)
@click.option("--no-header", is_flag=True, help="Columns go by number, from 1.")
@click.option("--language", metavar="CODE", help="Such as en or zh.  [default: by the text]")
@click.option("--sheet", help="The sheet to read, in a workbook.")
@click.option("--encoding", default="utf-8", help="The files' text encoding.")
@click.option(
    "--out", type=options.FILE, help="The recipe to write.  [default: FILE's name, as .toml]"
)
def command(
    file: Path | None,
    source: str,
    targets: tuple[str, ...],
    controls: tuple[str, ...],
    both_ways: bool,
    text: str | None,
    style: str | None,
    pairs: bool | None,
    no_header: bool,
    language: str | None,
    sheet: str | None,
    encoding: str,
    out: Path | None,
) -> None:
    """Write a recipe for your own data, with a model and metrics that suit it.

    FILE is a table. Without it, --from and --to name text files, with a sentence on each line.
    """
    labelled = (text, style) if text and style else None
    if (text or style) and (not labelled or targets[1:]):
        raise click.UsageError("--text and --style go together, and with one --to.")
    if not file and (controls or labelled or sheet or no_header):
        raise click.UsageError(
            "--control, --text, --sheet and --no-header are for a table: give FILE."
        )
    if file and pairs is not None:
        raise click.UsageError(
            "A table's columns are pairs. For one with none, give --text and --style."
        )
    named = [name.strip().casefold() for name in (source, *targets)]
    if len(set(named)) < len(named):
        raise click.UsageError("--from and each --to must all be different.")
    columns = [*(labelled or (source, *targets)), *controls]
    if no_header and not all(name.isdecimal() and int(name) for name in columns):
        raise click.UsageError("With --no-header, columns go by number, from 1.")
    out = out or Path(f"{(file or Path(targets[0])).name.lstrip('.').partition('.')[0]}.toml")
    if out.exists():
        raise StylekitError(f"{out} exists already. Choose another name with --out.")
    from stylekit.data.files import write_whole
    from stylekit.init.dataset import Given
    from stylekit.init.draft import draft
    from stylekit.reporting.console import printable

    given = Given(file, source, targets, controls, labelled, not no_header, pairs, sheet, encoding)
    try:
        written = draft(given, both_ways, language and language.lower(), out)
    except tuple(ADVICE) as error:
        raise StylekitError(error.with_advice(ADVICE[type(error)])) from error
    write_whole(out, written.text)
    next_step = f"Wrote {out}. Next: stylekit run {shlex.quote(out.as_posix())}"
    for line in (*written.report, next_step):
        click.echo(printable(line))
