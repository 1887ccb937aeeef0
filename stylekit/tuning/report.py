"""Writing the results of a hyperparameter search as trials.csv and report.html."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from stylekit.data.files import write_whole
from stylekit.reporting import charts
from stylekit.reporting.charts import BLUE, GREY, name_rows
from stylekit.reporting.formats import spreadsheet
from stylekit.reporting.page import render
from stylekit.tuning.objective import Tuning
from stylekit.tuning.proposals import Proposals
from stylekit.tuning.space import Dimension, format_value
from stylekit.tuning.table import cells, in_order
from stylekit.tuning.trials import Trial, TrialStore

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def write_summary(
    out: Path, tuning: Tuning, store: TrialStore, proposals: Proposals, running: bool = False
) -> None:
    """Write trials.csv and report.html to `out`. `running` marks a search as unfinished."""
    trials = store.trials
    objective = tuning.objective
    write_csv(out, tuning, trials)
    winners = [trial for trial in store.ranked(objective) if not objective.shortfall(trial.scores)]
    scored = [trial for trial in trials if trial.status in ("done", "pruned")]
    not_failed = [trial for trial in trials if trial.status != "failed"]
    dimensions = tuning.space.dimensions
    importances = proposals.importances(trials)
    page = render(
        "search.html",
        title=tuning.space.base.name,
        objective=objective,
        running=running,
        winner=winners[0] if winners else None,
        rows=cells(tuning, in_order(tuning, store)),
        failed=[trial for trial in trials if trial.status == "failed"],
        curves={name: _curves(name, not_failed, winners[:1]) for name in objective.metrics},
        importance=_importance(importances) if importances else None,
        keys={
            key: _scatter(dimension, objective.metric, scored)
            for key, dimension in dimensions.items()
        },
    )
    write_whole(out / "report.html", page)


def write_csv(out: Path, tuning: Tuning, trials: Sequence[Trial]) -> None:
    """Write trials.csv to `out`, with each trial's hyperparameters, status, scores and cost."""
    keys = list(tuning.space.dimensions)
    objective = tuning.objective
    metrics = list(dict.fromkeys([*objective.metrics, *(n for t in trials for n in t.scores)]))
    header = ["trial", *keys, "objective", "status", *metrics, "steps", "seconds", "cause"]
    rows = []
    for trial in trials:
        values = [trial.point.get(key) for key in keys]
        values = [v if v is None or type(v) in (int, float) else format_value(v) for v in values]
        known = {} if trial.status == "failed" else trial.scores
        scores = [round(known[name], 4) if name in known else None for name in metrics]
        costs = trial.steps, round(trial.seconds, 1)
        rows.append([trial.number, *values, scores[0], trial.status, *scores, *costs, trial.cause])
    write_whole(out / "trials.csv", spreadsheet([header, *rows]))


def _colour(trial: Trial) -> str:
    return BLUE if trial.status == "done" else GREY


def _curves(metric: str, trials: Sequence[Trial], winners: Sequence[Trial]) -> str:
    """Draw every trial's dev curve for one metric, with the winner's in bold."""

    def draw(axes: "Axes") -> None:
        for trial in trials:
            shares = [100 * share for share, _ in trial.curve]
            scores = [dev_scores[metric] for _, dev_scores in trial.curve]
            weight = {"lw": 2.2} if trial in winners else {"lw": 0.8, "alpha": 0.6}
            axes.plot(shares, scores, ".-", color=_colour(trial), **weight)  # type: ignore[arg-type]
        axes.set(xlabel="% of a trial's steps", xlim=(0, 102))

    return charts.image(f"dev {metric}", 2.4, draw)


def _importance(shares: dict[str, float]) -> str:
    def draw(axes: "Axes") -> None:
        axes.barh(range(len(shares)), list(shares.values()), color=BLUE)
        name_rows(axes, list(shares))

    return charts.image("importance", 0.7 + 0.25 * len(shares), draw)


def _scatter(dimension: Dimension, metric: str, trials: Sequence[Trial]) -> str:
    """Plot the trials' scores against one hyperparameter.

    The values of a choice go down the side, where their names have room.
    """
    key = dimension.key
    names = [format_value(value) for value in dimension.values]

    def draw(axes: "Axes") -> None:
        for trial in trials:
            if key not in trial.point:
                continue
            value = trial.point[key]
            score = trial.scores[metric]
            if dimension.kind == "choice":
                position = [score, names.index(format_value(value))]
            else:
                position = [value, score]
            axes.plot(*position, "o", color=_colour(trial), alpha=0.7, ms=4)
        if dimension.kind == "choice":
            name_rows(axes, names)
            axes.set_xlabel(metric)
        else:
            axes.set_ylabel(metric)
            if dimension.kind == "loguniform":
                axes.set_xscale("log")
                axes.xaxis.set_major_formatter("{x:g}")
                axes.xaxis.set_minor_formatter("")
            axes.set_xticks(dimension.values)

    return charts.image(key, 2.2, draw)
