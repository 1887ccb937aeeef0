"""Results, and comparisons of them. Both show as tables in a notebook."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from stylekit.errors import StylekitError, choices
from stylekit.evaluation.comparison import COPY, Table
from stylekit.evaluation.scoring import ALL
from stylekit.experiments.comparing import compared
from stylekit.reporting import formats
from stylekit.reporting.console import messages_shown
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
        return self._stored.name

    @property
    def scores(self) -> dict[str, dict[str, float]]:
        """`scores["kjv-asv"]["bleu"]`"""
        return self._stored.totals("test")

    @property
    def copy_scores(self) -> dict[str, dict[str, float]]:
        """The same, for a system that copies its input."""
        return self._stored.totals("copy")

    @property
    def signatures(self) -> dict[str, dict[str, str]]:
        return self._stored.totals("test", "signature")

    @property
    def training(self) -> dict[str, Any]:
        """The steps taken and the system's statistics, and a model's kept step and its dev score.

        If a model writes several styles, "heeds_style" is the percentage of dev sentences whose
        rewrite depends on which is asked for.
        """
        return self._stored.training

    def outputs(self, direction: str) -> list[str]:
        if direction not in (scored := self._stored.evaluation.directions):
            raise StylekitError(
                f"There is no direction {direction!r}. {choices(direction, scored)}"
            )
        return list(scored[direction].outputs)

    def sentences(self) -> list[dict[str, Any]]:
        """A row for each sentence, as `pandas.DataFrame` takes them.

        Its scores are to two places. That of a sentence which `judge_sample` left out is None.
        """
        rows = []
        for direction, scored in self._stored.evaluation.directions.items():
            task, scores = scored.task, {n: as_json(s.sentences) for n, s in scored.scores.items()}
            for row, output in enumerate(scored.outputs if direction != ALL else ()):
                columns = task.columns[row] if task.columns else {}
                rows.append(
                    {"direction": direction, "source": task.sources[row], "output": str(output)}
                    | ({"references": list(task.references[row])} if any(task.references) else {})
                    | {name: ", ".join(values) for name, values in columns.items()}
                    | {name: each[row] for name, each in scores.items()}
                )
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
    """What `stylekit.compare` returns."""

    def __init__(self, tables: Sequence[Table]) -> None:
        self._tables = tables

    def rows(self) -> list[dict[str, Any]]:
        """A row for each system's score on each metric, with the columns of the CSV format."""
        return formats.records(self._tables)

    def text(self, format: str = "markdown") -> str:
        """As "markdown", "latex" or "csv"."""
        if format not in formats.FORMATS:
            raise StylekitError(
                f"There is no format {format!r}. {choices(format, formats.FORMATS)}"
            )
        return formats.FORMATS[format](self._tables)

    def save_page(self, path: str | Path) -> None:
        """The page of `compare --html`, with the sentences side by side."""
        write_comparison(self._tables, Path(path))

    def __repr__(self) -> str:
        return tables_as_text(self._tables)

    def _repr_html_(self) -> str:
        return render("notebook.html", tables=self._tables, formats=formats)


Place = Result | str | Path


def compare(
    results: Iterable[Place] | Mapping[str, Place],
    baseline: Place | None = None,
    *,
    metrics: Sequence[str] = (),
    direction: str | None = None,
    by: str | None = None,
) -> Comparison:
    """Sets results or their folders side by side, as the command does. A dict names the rows."""

    def folder(place: Place) -> Path:
        return place.folder if isinstance(place, Result) else Path(place).expanduser()

    if isinstance(results, Place):
        results = [results]
    named = results if isinstance(results, Mapping) else {}
    places = list(named.values() or results)  # which keeps a temporary folder until the end
    if not places:
        raise StylekitError("There is nothing to compare: the list is empty.")
    if isinstance(baseline, str) and baseline in named:
        baseline = named[baseline]
    names = {str(folder(place)): str(name) for name, place in named.items()}
    if len(names) < len(named):
        raise StylekitError("Two of the names are given to one result.")
    rows = {each.name: each for each in places if isinstance(each, Result)}
    if isinstance(baseline, str) and not Path(baseline).is_dir():
        baseline = None if baseline == COPY else rows.get(baseline, baseline)
    against = None if baseline is None else folder(baseline)
    with messages_shown():
        chosen = [metrics] if isinstance(metrics, str) else metrics
        return Comparison(compared([*map(folder, places)], against, names, chosen, direction, by))
