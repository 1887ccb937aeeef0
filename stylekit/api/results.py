"""Results, and comparisons of them. Both show as tables in a notebook."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from stylekit.errors import StylekitError, choices
from stylekit.evaluation.comparison import COPY, Table
from stylekit.evaluation.scoring import ALL
from stylekit.experiments.comparing import compared
from stylekit.reporting import formats
from stylekit.reporting.latex import Layout, latex
from stylekit.reporting.page import render, write_comparison
from stylekit.reporting.terminal import tables_as_text
from stylekit.runs.folder import TEMPORARY
from stylekit.runs.result import StoredResult, as_json


class Result:
    """A folder written by `run`, `evaluate` or `score`.

    Directions are named as in "kjv-asv", with the headline one first. Where there are several,
    "all" scores their sentences as one set.
    """

    def __init__(self, folder: str | Path) -> None:
        self._stored = StoredResult(folder)
        self.folder = self._stored.folder

    @property
    def name(self) -> str:
        """The system's name in tables."""
        return self._stored.name

    @property
    def scores(self) -> dict[str, dict[str, float]]:
        """The scores by direction and metric, as in `scores["kjv-asv"]["bleu"]`."""
        return self._stored.totals("test")

    @property
    def copy_scores(self) -> dict[str, dict[str, float]]:
        """The scores of a system that copies its input, by direction and metric."""
        return self._stored.totals("copy")

    @property
    def signatures(self) -> dict[str, dict[str, str]]:
        """What two scores must share to be comparable, by direction and metric."""
        return self._stored.totals("test", "signature")

    @property
    def training(self) -> dict[str, Any]:
        """The steps taken and the system's statistics, and a model's kept step and its dev score.

        If a model writes several styles, "heeds_style" is the percentage of dev sentences whose
        rewrite depends on which is asked for.
        """
        return self._stored.training

    def outputs(self, direction: str) -> list[str]:
        """Return the rewrites of one direction's test set, in order."""
        scored = self._stored.evaluation.directions
        if direction not in scored:
            raise StylekitError(
                f"There is no direction {direction!r}. {choices(direction, scored)}"
            )
        return list(scored[direction].outputs)

    def sentences(self) -> list[dict[str, Any]]:
        """Return a row for each sentence, as `pandas.DataFrame` takes them.

        Its scores are to two places. That of a sentence which `judge_sample` left out is None.
        """
        rows = []
        for direction, scored in self._stored.evaluation.directions.items():
            if direction == ALL:
                continue
            task = scored.task
            scores = {name: as_json(score.sentences) for name, score in scored.scores.items()}
            for index, output in enumerate(scored.outputs):
                row: dict[str, Any] = {"direction": direction, "source": task.sources[index]}
                row["output"] = str(output)
                if any(task.references):
                    row["references"] = list(task.references[index])
                for name, values in (task.columns[index] if task.columns else {}).items():
                    row.setdefault(name, ", ".join(values))  # a column may be called "source"
                rows.append(row | {name: values[index] for name, values in scores.items()})
        return rows

    def __getstate__(self) -> dict[str, Any]:
        if self.folder.name.startswith(TEMPORARY):
            raise StylekitError(
                "This result ends with its object. To keep it, make it with out=FOLDER."
            )
        return vars(self)

    def __repr__(self) -> str:
        return repr(Comparison(self._stored.tables()))

    def _repr_html_(self) -> str:
        return Comparison(self._stored.tables())._repr_html_()


class Comparison:
    """Several systems' scores side by side, with intervals and paired tests."""

    def __init__(self, tables: Sequence[Table]) -> None:
        self._tables = tables

    def rows(self) -> list[dict[str, Any]]:
        """Return a row for each system's score on each metric, with the CSV format's columns."""
        return formats.records(self._tables)

    def text(self, format: str = "markdown") -> str:
        """Return the tables as "markdown", "latex" or "csv"."""
        if format == "latex":
            return self.latex()
        writers = {"markdown": formats.markdown, "csv": formats.as_csv}
        if format not in writers:
            valid = choices(format, [*writers, "latex"])
            raise StylekitError(f"There is no format {format!r}. {valid}")
        return writers[format](self._tables)

    def latex(
        self,
        *,
        digits: int = 2,
        intervals: bool = True,
        caption: str | None = None,
        label: str | None = None,
        span: bool = False,
        groups: Sequence[str] = (),
    ) -> str:
        """Return the tables for a paper. They need the package booktabs.

        Args:
            digits: How many digits follow the point.
            intervals: Whether each score has its interval.
            caption: LaTeX, in place of the caption that explains the table.
            label: The table's label. Several tables get it with -1, -2 and so on.
            span: Puts all the test sets in one table, with a group of columns for each.
            groups: Those groups' headings, in order. They imply `span`.
        """
        groups = [groups] if isinstance(groups, str) else groups
        return latex(self._tables, Layout(digits, intervals, caption, label, span, groups))

    def save_page(self, path: str | Path) -> None:
        """Write the page of `compare --html`, with the sentences side by side."""
        write_comparison(self._tables, Path(path))

    def __repr__(self) -> str:
        return tables_as_text(self._tables)

    def _repr_html_(self) -> str:
        return render("notebook.html", tables=self._tables, formats=formats)


Place = Result | str | Path


def folder_of(place: Place) -> Path:
    """Return the folder of a result, which may be given as the result or by its path."""
    if not isinstance(place, Place):
        raise StylekitError(f"Expected a result or its folder, not {place!r:.60}.")
    return place.folder if isinstance(place, Result) else Path(place).expanduser()


def metric_names(metrics: Any) -> list[str]:
    """Return the names in the argument `metrics`: one name, a list, or a dict of their options."""
    if metrics is None:
        return []
    is_one = isinstance(metrics, str) or not isinstance(metrics, Iterable)
    names = [metrics] if is_one else list(metrics)
    for name in names:
        if not isinstance(name, str):
            raise StylekitError(
                f'metrics takes names such as "bleu", not {name!r:.60}. `score` and `evaluate` '
                "also take a function of the source and the output."
            )
    return names


def compare(
    results: Iterable[Place] | Mapping[str, Place | Sequence[Place]],
    baseline: Place | None = None,
    *,
    metrics: Sequence[str] = (),
    direction: str | Sequence[str] | None = None,
    by: str | None = None,
) -> Comparison:
    """Set results side by side, as `stylekit compare` does.

    Args:
        results: Results or their folders, in a list or in a dict that names the rows. There, a
            list holds one system's results on several test sets.
        baseline: The one that the others are tested against. By default it is copying.
        metrics: The columns to keep, each as NAME or NAME=HEADING. By default all are kept.
        direction: The only tables to keep, such as "kjv-asv" or "all".
        by: A column of the data, for a table of each of its values.
    """
    if isinstance(results, Place) or not isinstance(results, Iterable):
        results = [results]
    named: dict[str, list[Any]] = {
        str(name): list(own) if isinstance(own, list | tuple) else [own]
        for name, own in (results.items() if isinstance(results, Mapping) else ())
    }
    # This list keeps a temporary folder until the end.
    places: list[Any] = (
        [place for own in named.values() for place in own] if named else list(results)
    )
    if not places or not all(named.values()):
        raise StylekitError("There is nothing to compare: the list is empty.")
    if isinstance(baseline, str) and named.get(baseline):
        baseline = named[baseline][0]
    names = {str(folder_of(place)): name for name, own in named.items() for place in own}
    if named and len(names) < len(places):
        raise StylekitError("Two of the names are given to one result.")
    rows = {place.name: place for place in places if isinstance(place, Result)}
    if isinstance(baseline, str) and not Path(baseline).is_dir():
        baseline = None if baseline == COPY else rows.get(baseline, baseline)
    against = None if baseline is None else folder_of(baseline)
    folders = [folder_of(place) for place in places]
    directions = [direction] if isinstance(direction, str) else direction or ()
    return Comparison(compared(folders, against, names, metric_names(metrics), directions, by))
