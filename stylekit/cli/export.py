"""The command `stylekit export`, which writes a run's model for transformers."""

import logging
import tempfile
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
    from stylekit.data.files import write_whole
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
    with tempfile.TemporaryDirectory(dir=_nearest_folder(out), prefix=".export") as partial:
        rewrites = export_model(loaded, style, Path(partial))
        differing = [pair for pair in rewrites if pair[0] != pair[1]]
        same, checked = len(rewrites) - len(differing), len(rewrites)
        write_whole(Path(partial, "README.md"), model_card(StoredResult(run), style, same, checked))
        out.mkdir(parents=True, exist_ok=True)
        for file in Path(partial).iterdir():
            file.rename(out / file.name)
    log.info(
        "Its `generate` gives the run's greedy output for %d of %d test sentences.", same, checked
    )
    if differing:
        log.warning(
            "Plain transformers does not cut long lines, put unknown characters back, or end a "
            "rewrite by its source's length. For example:\n  stylekit: %.300s\n  generate: %.300s",
            *differing[0],
        )
    log.info("Saved in %s, with a model card.", out)


def _nearest_folder(path: Path) -> Path:
    """One on the same disk, from which files can be moved."""
    return next(folder for folder in (path, *path.resolve().parents) if folder.is_dir())
