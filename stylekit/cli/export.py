"""The command `stylekit export`, which writes a run's system as a folder to give to others."""

from pathlib import Path
from typing import Literal

import click

from stylekit.cli import options


@click.command("export")
@click.argument("run", type=options.FOLDER)
@click.option("--to", metavar="STYLE", help="The style to write, if the run has several.")
@options.controls
@click.option("--out", type=options.FOLDER, required=True, help="A new folder for the model.")
@click.option(
    "--format",
    type=click.Choice(["transformers", "stylekit"]),
    help="What is to load it.  [default: transformers, if it can]",
)
@click.option(
    "--with-sentences",
    is_flag=True,
    help="Include sentences of your data, if the system needs them to rewrite.",
)
@options.overrides
@options.trust_plugins
def command(
    run: Path,
    to: str | None,
    controls: dict[str, list[str]],
    out: Path,
    format: Literal["transformers", "stylekit"] | None,
    with_sentences: bool,
    overrides: tuple[str, ...],
    trust_plugins: bool,
) -> None:
    """Write the system in RUN as a folder to share, with a model card and without your data."""
    from stylekit.api.exporting import export
    from stylekit.contracts.system import Style

    export(
        run,
        out,
        Style(to or "", controls=controls),
        format=format,
        with_sentences=with_sentences,
        trust_plugins=trust_plugins,
        overrides=overrides,
    )
