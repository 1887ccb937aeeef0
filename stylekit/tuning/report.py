"""Writing the results of a hyperparameter search as trials.csv and report.html."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stylekit.data.files import write_whole
from stylekit.reporting import charts
from stylekit.reporting.charts import BLUE, GREY, height_for, name_rows
from stylekit.reporting.formats import spreadsheet
from stylekit.reporting.page import render
from stylekit.tuning.objective import Objective, Tuning
from stylekit.tuning.proposals import Proposals
from stylekit.tuning.space import Dimension, format_value
from stylekit.tuning.table import cells, in_order
from stylekit.tuning.trials import Trial, TrialStore

if TYPE_CHECKING:
    from matplotlib.axes import Axes

RED = "#b3401d"


def write_summary(
    out: Path, tuning: Tuning, store: TrialStore, proposals: Proposals, running: bool = False
) -> None:
    """Write trials.csv and report.html to `out`. `running` marks a search as unfinished."""
    trials = store.trials
    objective = tuning.objective
    write_csv(out, tuning, trials)
    winners = [trial for trial in store.ranked(objective) if not objective.shortfall(trial.scores)]
    winner = winners[0] if winners else None
    best_point = winner.point if winner else {}
    scored = [trial for trial in trials if trial.status in ("done", "pruned")]
    not_failed = [trial for trial in trials if trial.status != "failed"]
    dimensions = tuning.space.dimensions
    importances = proposals.importances(trials)
    page = render(
        "search.html",
        title=tuning.space.base.name,
        objective=objective,
        running=running,
        winner=winner,
        settings={key: format_value(value) for key, value in best_point.items()},
        rows=cells(tuning, in_order(tuning, store)),
        failed=[trial for trial in trials if trial.status == "failed"],
        curves={name: _curves(name, objective, not_failed, winner) for name in objective.metrics},
        importance=_importance(importances) if importances else None,
        keys={key: _scatter(dimension, objective, scored) for key, dimension in dimensions.items()},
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


def _look(trial: Trial, objective: Objective) -> dict[str, Any]:
    """Return a trial's colour and marker: a red cross if it ended by breaking a constraint."""
    if trial.status != "done":
        return {"color": GREY, "marker": "o", "fillstyle": "none"}
    if objective.broken(trial.scores):
        return {"color": RED, "marker": "x"}
    return {"color": BLUE, "marker": "o"}


def _curves(
    metric: str, objective: Objective, trials: Sequence[Trial], winner: Trial | None
) -> str:
    """Draw every trial's dev curve for one metric, with the winner's in bold."""

    def draw(axes: "Axes") -> None:
        for trial in trials:
            shares = [100 * share for share, _ in trial.curve]
            scores = [dev_scores[metric] for _, dev_scores in trial.curve]
            weight = {"lw": 2.2} if trial is winner else {"lw": 0.8, "alpha": 0.6}
            look = _look(trial, objective)
            look.update(weight)
            axes.plot(shares, scores, ms=3, **look)
        axes.set(xlabel="% of a trial's steps", xlim=(0, 102))

    return charts.image(f"dev {metric}", 2.4, draw)


def _importance(shares: dict[str, float]) -> str:
    def draw(axes: "Axes") -> None:
        axes.barh(range(len(shares)), list(shares.values()), color=BLUE)
        name_rows(axes, list(shares))

    return charts.image("importance", height_for(list(shares)), draw)


def _scatter(dimension: Dimension, objective: Objective, trials: Sequence[Trial]) -> str:
    """Plot the trials' scores against one hyperparameter.

    The values of a choice go down the side, where their names have room.
    """
    key = dimension.key
    metric = objective.metric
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
            axes.plot(*position, alpha=0.7, ms=4, **_look(trial, objective))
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

    height = height_for(names) if dimension.kind == "choice" else 0
    return charts.image(key, max(2.2, height), draw)
