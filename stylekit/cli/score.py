"""The command `stylekit score`, which scores any system's outputs."""

import json
from itertools import zip_longest
from pathlib import Path

import click

from stylekit.cli import options


@click.command("score")
@click.option("--source", type=options.FILE, help="[default: the test set of --dataset]")
@click.option(
    "--output",
    "outputs",
    type=options.FILE,
    multiple=True,
    required=True,
    help="A line for each source line.",
)
@click.option(
    "--reference", "references", type=options.FILE, multiple=True, help="May be repeated."
)
@click.option(
    "--metric", "metrics", multiple=True, metavar="NAME", help="See `stylekit list metrics`."
)
@click.option("--dataset", metavar="RECIPE", help="Gives training text, a test set and metrics.")
@click.option("--to", "targets", multiple=True, metavar="STYLE", help="The style of each --output.")
@click.option("--from", "origins", multiple=True, metavar="STYLE", help="Its source's style.")
@click.option("--encoding", default="utf-8", help="The files' text encoding.")
@options.device
@options.overrides
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of a table.")
@click.option("--out", type=options.FOLDER, help="Keep the result here, with a report.")
@click.option("--name", help="The system's name in tables.  [default: that of --out or --output]")
def command(
    source: Path | None,
    outputs: tuple[Path, ...],
    references: tuple[Path, ...],
    metrics: tuple[str, ...],
    dataset: str | None,
    targets: tuple[str, ...],
    origins: tuple[str, ...],
    encoding: str,
    device: str,
    overrides: tuple[str, ...],
    as_json: bool,
    out: Path | None,
    name: str | None,
) -> None:
    """Score any system's outputs, beside copying the source."""
    from stylekit.evaluation.comparison import ScoredSystem, compare
    from stylekit.experiments.external import Files, score_files
    from stylekit.reporting.page import write_report
    from stylekit.reporting.terminal import show_tables
    from stylekit.runs.result import StoredResult, summary

    if not source and (references or not dataset):
        raise click.UsageError("Give --source, or leave out --reference and give --dataset.")
    if (targets or origins) and not dataset:
        raise click.UsageError("--to and --from name styles of --dataset, so they need that too.")
    directions = list(zip_longest(origins, targets)) or [(None, None)]
    if (source and outputs[1:]) or not len(set(directions)) == len(directions) == len(outputs):
        raise click.UsageError("Several outputs need --dataset, a direction each, and no --source.")
    given = [
        Files(output, source, references, origin, to, encoding)
        for output, (origin, to) in zip(outputs, directions, strict=True)
    ]
    name = name or (out.resolve().name if out else outputs[0].name)
    evaluation = score_files(name, given, metrics, dataset, overrides, out, device)
    if out:
        write_report(StoredResult(out))
    if not as_json:
        show_tables(compare([ScoredSystem(name, [evaluation])]))
        return
    whole = list(evaluation.directions.values())[-1]
    scores = summary(whole.scores)
    for metric, fields in scores.items():
        fields["copy"] = whole.copy[metric].score
        if metric in evaluation.notes:
            fields["note"] = evaluation.notes[metric]
    click.echo(json.dumps(scores, indent=1))
