"""Printing human ratings, and metrics' correlations with them, as tables in the terminal."""

from collections.abc import Mapping, Sequence

from rich.console import Console

from stylekit.evaluation.scoring import Scorer
from stylekit.evaluation.significance import holm
from stylekit.human_evaluation.agreement import FEWEST, Correlation
from stylekit.human_evaluation.summary import Mean
from stylekit.reporting.console import make_console, printable
from stylekit.reporting.terminal import make_table

METHOD = (
    "Brackets hold 95% bootstrap intervals, over the source sentences. p is from a paired test "
    "against the best, corrected for the number of such tests."
)


def show_correlations(
    found: Mapping[str, Mapping[str, Correlation]],
    alphas: Mapping[str, float | None],
    scorer: Scorer,
) -> None:
    """Print a table for each aspect that ranks the metrics by their agreement with people.

    Args:
        found: For each aspect, each metric's correlation with the ratings.
        alphas: For each aspect, the raters' own agreement (Krippendorff's α), if it is known.
        scorer: The metrics, whose notes are printed under the tables.
    """
    console = make_console()
    for aspect, by_metric in found.items():
        _heading(console, f"Agreement with people on {aspect}", alphas[aspect])
        table = make_table("metric", "Spearman", "Kendall", "items", "p")
        ranked = sorted(by_metric, key=lambda name: -by_metric[name].spearman)
        tests = by_metric[ranked[0]].p if ranked else {}
        p = dict(zip(tests, holm(list(tests.values())), strict=True))
        for name in ranked:
            correlation = by_metric[name]
            table.add_row(
                printable(name),
                _figure(correlation.spearman, correlation.spearman_interval),
                _figure(correlation.kendall, correlation.kendall_interval),
                f"{correlation.items:,}",
                "best" if name == ranked[0] else f"{p[name]:.3f}" if name in p else "n/a",
            )
        console.print(table)
        for name in (name for name in scorer.metrics if name not in by_metric):
            note = f"{name}: It has under {FEWEST} sources, or all its scores or ratings are alike."
            console.print(printable(note), soft_wrap=True)
    notes = [METHOD]
    for name, metric in scorer.metrics.items():
        if metric.higher_is_better is False:
            notes.append(f"{name}: Lower is better, so its sign is turned.")
        note = metric.note()
        if note:
            notes.append(f"{name}: {note}")
    console.print(printable("\n".join(["", *notes])), style="dim", soft_wrap=True)


def show_means(means: Mapping[str, Sequence[Mean]], alphas: Mapping[str, float | None]) -> None:
    """Print a table for each aspect of the systems' mean ratings, under the raters' agreement."""
    console = make_console()
    for aspect, rows in means.items():
        _heading(console, f"Ratings of {aspect}", alphas[aspect])
        table = make_table("system", "mean", "sentences", "difference", "p")
        for row in rows:
            tested = ("best", "") if row.p is None else (f"{row.difference:+.2f}", f"{row.p:.3f}")
            table.add_row(
                printable(row.system),
                _figure(row.mean, row.interval),
                f"{row.sentences:,}",
                *tested,
            )
        console.print(table)
    console.print(f"\n{METHOD}", style="dim", soft_wrap=True)


def _heading(console: Console, title: str, alpha: float | None) -> None:
    console.print(f"\n{printable(title)}", style="bold")
    if alpha is None:
        console.print("The raters' own agreement is not known.")
    else:
        console.print(f"The raters' own agreement: Krippendorff's α = {alpha:.2f}")


def _figure(value: float, interval: tuple[float, float]) -> str:
    return "{:.2f} [{:.2f}, {:.2f}]".format(value, *interval)
