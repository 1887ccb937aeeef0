import logging
import shutil
from pathlib import Path

import click

from stylekit.cli import options
from stylekit.errors import StylekitError

log = logging.getLogger(__name__)


@click.command("export")
@click.argument("run", type=options.FOLDER)
@click.option("--to", metavar="STYLE", help="The style to write, if the run has several.")
@options.controls
@click.option("--out", type=options.FOLDER, required=True, help="A new folder for the model.")
@options.overrides
@options.trust_plugins
def command(
    run: Path,
    to: str | None,
    controls: dict[str, list[str]],
    out: Path,
    overrides: tuple[str, ...],
    trust_plugins: bool,
) -> None:
    """Write the model in RUN as a folder that plain transformers loads, with a model card."""
    from stylekit.contracts.system import Style
    from stylekit.data.files import whole_folder, write_whole
    from stylekit.experiments.export import export_model
    from stylekit.experiments.loading import LoadedRun
    from stylekit.reporting.card import model_card
    from stylekit.runs.result import StoredResult

    if out.exists() and any(out.iterdir()):
        raise StylekitError(f"{out} is not empty. Choose another folder with --out.")
    loaded = LoadedRun(run, trust_plugins, "cpu", overrides)
    if to is None and loaded.styles[1:]:
        raise StylekitError(f"Name the style to write with --to: {', '.join(loaded.styles)}.")
    style = loaded.style(Style(to or loaded.styles[0], controls=controls))
    with whole_folder(out.resolve()) as partial:
        try:
            same, checked = export_model(loaded, style, partial)
        except StylekitError:
            shutil.rmtree(partial)
            raise
        write_whole(partial / "README.md", model_card(StoredResult(run), style, same, checked))
    log.info(
        "Wrote %s. Its `generate` gives the run's greedy output for %d of %d test sentences.",
        out,
        same,
        checked,
    )
    if same < checked:
        log.warning(
            "Plain transformers does not cut long lines, put unknown words back, or end a rewrite "
            "by its source's length, as stylekit does."
        )
