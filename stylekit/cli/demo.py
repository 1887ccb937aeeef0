"""The command `stylekit demo`, which serves a page on which to try runs."""

from importlib.util import find_spec
from pathlib import Path

import click

from stylekit.cli import options
from stylekit.errors import StylekitError


@click.command("demo")
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, type=options.FOLDER)
@click.option(
    "--port", type=click.IntRange(1, 65535), help="[default: the first free one from 7860]"
)
@options.device
@options.trust_plugins
def command(runs: tuple[Path, ...], port: int | None, device: str, trust_plugins: bool) -> None:
    """Serve a page, to this machine alone, that shows how each RUN rewrites what you type."""
    if not find_spec("gradio"):
        raise StylekitError(
            "The demo needs the extra [demo]. In stylekit's clone, run: pip install '.[demo]'"
        )
    from stylekit.experiments.loading import LoadedRun
    from stylekit.reporting.demo import serve

    serve({str(run): LoadedRun(run, trust_plugins, device) for run in runs}, port)
