import io
import sys

import click

from stylekit.cli import options


@click.command("transfer")
@click.argument("run")
@click.argument("file", type=click.File("rb"), default="-")
@click.option("--to", required=True, metavar="STYLE", help="The style to write.")
@click.option("--beam", type=click.IntRange(1, 100), help="1 is greedy.  [default: the recipe's]")
@click.option("--batch-size", type=click.IntRange(1), help="Sentences searched at a time.")
@click.option(
    "--strength",
    type=click.FloatRange(0, 1),
    help="0 keeps the input, 0.5 is the model as trained, and 1 changes the most.",
)
@click.option("--encoding", default="utf-8", help="Of the input. The output is always UTF-8.")
@options.device
@options.overrides
@options.trust_plugins
def command(
    run: str,
    file: io.BufferedIOBase,
    to: str,
    beam: int | None,
    batch_size: int | None,
    strength: float | None,
    encoding: str,
    device: str,
    overrides: tuple[str, ...],
    trust_plugins: bool,
) -> None:
    """Rewrite each line of FILE, or of standard input, with the model in the folder RUN."""
    from stylekit.data.text import stream_lines
    from stylekit.runs.trained import TrainedModel

    model = TrainedModel(run, trust_plugins=trust_plugins, device=device, overrides=overrides)
    search, rewriter = model._search(to, beam, batch_size, strength), model._rewriter
    number = 1
    for lines in stream_lines(file, getattr(file, "name", "<stdin>"), encoding):
        rewrites = rewriter.rewrite(lines, to, search, first_line=number)
        sys.stdout.buffer.write("".join(f"{line}\n" for line in rewrites).encode())
        sys.stdout.buffer.flush()
        number += len(lines)
