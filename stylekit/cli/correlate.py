"""The command `stylekit correlate`, which sets metrics against people's ratings."""

import json
from dataclasses import asdict
from pathlib import Path

import click

from stylekit.cli import options
from stylekit.errors import StylekitError, choices

USUAL_METRICS = ("meaning", "grammar", "source_bleu")


@click.command("correlate")
@click.argument("ratings")
@click.option(
    "--metric",
    "metrics",
    multiple=True,
    metavar="NAME",
    help=f"[default: {', '.join(USUAL_METRICS)}]",
)
@click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="NAME=HEADING",
    help="Where the table has source, output, to, reference, rater, status or an aspect. "
    "Repeat an aspect for each rater's column.",
)
@click.option("--dataset", metavar="RECIPE", help="Gives metrics, and training text for them.")
@click.option("--encoding", default="utf-8", help="The table's text encoding.")
@options.device
@options.overrides
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of tables.")
def command(
    ratings: str,
    metrics: tuple[str, ...],
    columns: tuple[str, ...],
    dataset: str | None,
    encoding: str,
    device: str,
    overrides: tuple[str, ...],
    as_json: bool,
) -> None:
    """Say how far each metric agrees with people.

    RATINGS is a table with the columns source, output and to, perhaps reference, and a column of
    numbers for each thing that was rated. Or it is li_yelp, li_amazon, pauli, pauli_dev or
    pauli_test.
    """
    from stylekit.experiments.external import scorer_for, scoring_config
    from stylekit.hardware import choose_device
    from stylekit.human_evaluation.agreement import (
        correlations,
        krippendorff_alpha,
        sentence_scores,
    )
    from stylekit.human_evaluation.published import PUBLISHED
    from stylekit.human_evaluation.ratings import read_ratings
    from stylekit.human_evaluation.terminal import show_correlations
    from stylekit.recipe.recipe import read_recipe

    parsed = (column.partition("=") for column in columns)
    named = [(name.strip(), heading.strip()) for name, _, heading in parsed]
    if not all(name and heading for name, heading in named):
        raise click.UsageError("--column takes NAME=HEADING, as in source=Original.")
    path = Path(ratings).expanduser()
    if path.is_file():
        items = read_ratings(path, encoding, named)
    elif ratings in PUBLISHED:
        if named:
            raise click.UsageError(f"--column is for a table of your own, and not for {ratings}.")
        items = list(PUBLISHED[ratings]())
    else:
        raise StylekitError(f"There is no file {ratings}. {choices(ratings, PUBLISHED)}")
    metrics = metrics or (() if dataset else USUAL_METRICS)
    recipe = read_recipe(dataset) if dataset else None
    config = scoring_config("correlate", metrics, recipe, [*overrides, "judge_sample=false"])
    scorer = scorer_for(config, metrics)
    corpus = config.load_corpus() if dataset else None
    if corpus and (foreign := {item.to for item in items} - {*corpus.styles}):
        valid = choices(min(foreign), corpus.styles)
        raise StylekitError(
            f"The ratings' `to` has {min(foreign)!r}, and the data does not. {valid}"
        )
    scorer.prepare(corpus, choose_device(device))
    scores = sentence_scores(scorer, items)
    aspects = dict.fromkeys(aspect for item in items for aspect in item.ratings)
    found = {aspect: correlations(items, scores, aspect) for aspect in aspects}
    alphas = {a: krippendorff_alpha([item.ratings.get(a, ()) for item in items]) for a in aspects}
    if not as_json:
        show_correlations(found, alphas, scorer)
        return
    nothing = dict.fromkeys(["spearman", "kendall"])
    table = {
        name: {
            aspect: (asdict(each[name]) if name in each else nothing)
            | {"raters_alpha": alphas[aspect]}
            for aspect, each in found.items()
        }
        for name in scores
    }
    click.echo(json.dumps(table, indent=1))
