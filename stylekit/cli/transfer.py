import io
import sys
import time
from contextlib import nullcontext
from pathlib import Path
from typing import cast

import click

from stylekit.cli import options

GROUP_SECONDS = 2  # a group of lines that takes less is doubled, since larger ones batch better


@click.command("transfer")
@click.argument("run")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, allow_dash=True), default="-")
@click.option("--to", required=True, metavar="STYLE", help="The style to write.")
@click.option("--beam", type=click.IntRange(1, 100), help="1 is greedy.  [default: the recipe's]")
@click.option("--batch-size", type=click.IntRange(1), help="Sentences searched at a time.")
@click.option(
    "--strength",
    type=click.FloatRange(0, 1),
    help="0 keeps the input, 0.5 is the model as trained, and 1 changes the most.",
)
@click.option("--protocol", is_flag=True, help="First change each line as the training text was.")
@click.option("--encoding", default="utf-8", help="Of the input. The output is always UTF-8.")
@options.device
@options.overrides
@options.trust_plugins
def command(
    run: str,
    file: str,
    to: str,
    beam: int | None,
    batch_size: int | None,
    strength: float | None,
    protocol: bool,
    encoding: str,
    device: str,
    overrides: tuple[str, ...],
    trust_plugins: bool,
) -> None:
    """Rewrite each line of FILE, or of standard input, with the model in the folder RUN."""
    from stylekit.data.text import opened, stream_lines
    from stylekit.progress import Progress
    from stylekit.runs.trained import TrainedModel

    model = TrainedModel(run, trust_plugins=trust_plugins, device=device, overrides=overrides)
    search, rewriter = model._search(to, beam, batch_size, strength), model._rewriter
    progress, size = Progress("Lines rewritten"), search.batch_size
    stdin = cast(io.BufferedIOBase, sys.stdin.buffer)
    with nullcontext(stdin) if file == "-" else opened(Path(file)) as stream:
        for waiting in stream_lines(stream, "<stdin>" if file == "-" else file, encoding):
            if protocol:
                waiting = model._by_protocol(waiting)
            elif not progress.done:
                model._note_protocol(waiting[:size])
            while waiting:
                lines, waiting, started = waiting[:size], waiting[size:], time.monotonic()
                rewrites = rewriter.rewrite(lines, to, search, progress.done + 1, progress=progress)
                sys.stdout.buffer.write("".join(f"{line}\n" for line in rewrites).encode())
                sys.stdout.buffer.flush()
                if len(lines) == size and time.monotonic() - started < GROUP_SECONDS:
                    size *= 2
