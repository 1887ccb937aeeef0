"""The command `stylekit transfer`, which rewrites text with a finished run."""

import io
import logging
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

import click

from stylekit.cli import options
from stylekit.errors import StylekitError

if TYPE_CHECKING:
    from stylekit.contracts.system import Style

log = logging.getLogger(__name__)


@click.command("transfer")
@click.argument("run")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, allow_dash=True), default="-")
@click.option("--to", metavar="STYLE", help="One of the run's styles.")
@click.option("--describe", metavar="TEXT", help='Or a new style, such as "a patient teacher".')
@click.option("--like", type=options.FILE, help="Or a file with an example of one on each line.")
@click.option("--from", "source", metavar="STYLE", default="", help="The style of the input.")
@options.controls
@click.option("--beam", type=click.IntRange(1, 100), help="1 is greedy.  [default: the recipe's]")
@click.option("--batch-size", type=click.IntRange(1), help="Sentences searched at a time.")
@click.option(
    "--strength",
    type=click.FloatRange(0, 1),
    help="0 keeps the input, 0.5 is the model as trained, and 1 changes the most.",
)
@click.option("--engine", type=click.Choice(["torch", "ctranslate2"]), help="What searches.")
@click.option(
    "--precision", type=click.Choice(["fp32", "bf16", "int8"]), help="The precision of the search."
)
@click.option("--keep-failed", is_flag=True, help="Write the source where there is no rewrite.")
@click.option("--protocol", is_flag=True, help="First change each line as the training text was.")
@click.option("--encoding", default="utf-8", help="The input's encoding. The output is UTF-8.")
@options.device
@options.overrides
@options.trust_plugins
def command(
    run: str,
    file: str,
    to: str | None,
    describe: str | None,
    like: Path | None,
    source: str,
    controls: dict[str, list[str]],
    beam: int | None,
    batch_size: int | None,
    strength: float | None,
    engine: str | None,
    precision: str | None,
    keep_failed: bool,
    protocol: bool,
    encoding: str,
    device: str,
    overrides: tuple[str, ...],
    trust_plugins: bool,
) -> None:
    """Rewrite each line of FILE, or of standard input, with the system in the folder RUN.

    A line that it cannot rewrite is left empty, and the command then ends with an error.
    """
    if [to, describe, like].count(None) != 2:
        raise click.UsageError("Name the style to write with one of --to, --describe and --like.")
    from stylekit.contracts.system import EXPLAINED, NoRewrite, Style
    from stylekit.experiments.loading import LoadedRun
    from stylekit.progress import Progress

    wanted = _new_style(describe, like, encoding) if to is None else Style(to)
    loaded = LoadedRun(run, trust_plugins, device, overrides)
    style = loaded.style(replace(wanted, controls=controls, source=source), protocol)
    rewriter = loaded.rewriter(
        beam=beam, batch_size=batch_size, strength=strength, engine=engine, precision=precision
    )
    progress = Progress("Lines rewritten")
    failed = 0
    typed = file == "-" and sys.stdin.isatty()
    for sources in rewriter.groups(_arriving(file, encoding), typed):
        first = progress.done + 1
        if not protocol and first == 1:
            loaded.note_protocol(sources)
        lines = loaded.by_protocol(sources) if protocol else sources
        rewrites = rewriter.rewrite(lines, style, first, progress)
        for row, rewrite in enumerate(rewrites):
            if isinstance(rewrite, NoRewrite):
                reason = EXPLAINED.get(rewrite.reason, rewrite.reason)
                log.warning("Line %d has no rewrite: %s.", first + row, reason)
                failed += 1
                rewrites[row] = sources[row] if keep_failed else ""
        sys.stdout.buffer.write("".join(f"{line}\n" for line in rewrites).encode())
        sys.stdout.buffer.flush()
    if failed and not keep_failed:
        raise StylekitError(
            f"There is no rewrite for {failed:,} of the {progress.done:,} lines, so an empty line "
            "stands for each. --keep-failed writes its source instead."
        )


def _new_style(description: str | None, like: Path | None, encoding: str) -> "Style":
    from stylekit.contracts.system import Style
    from stylekit.data.text import read_aligned

    if like is None:
        return Style(description=(description or "").strip())
    (lines,) = read_aligned([like], encoding, "--encoding")
    if not (examples := [*filter(None, map(str.strip, lines))]):
        raise StylekitError(f"{like} has no examples. Put one on each line.")
    return Style(examples=examples)


def _arriving(file: str, encoding: str) -> Iterator[list[str]]:
    from stylekit.data.text import opened, stream_lines

    stdin = cast(io.BufferedIOBase, sys.stdin.buffer)
    with nullcontext(stdin) if file == "-" else opened(Path(file)) as stream:
        yield from stream_lines(stream, "<stdin>" if file == "-" else file, encoding)
