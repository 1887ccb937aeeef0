"""Scoring lists of strings."""

import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from stylekit import registry
from stylekit.api.recipes import Data, RecipeLike, check_lengths, recipe_of, with_data
from stylekit.api.results import Result, folder_of, metric_names
from stylekit.data.corpus import Direction, Task
from stylekit.data.values import lines_in, references_in
from stylekit.errors import StylekitError
from stylekit.experiments.evaluate import evaluate_run
from stylekit.experiments.external import (
    Outputs,
    direction_of,
    score_outputs,
    scorer_for,
    scoring_config,
)
from stylekit.recipe.keys import Overrides, parse_overrides
from stylekit.reporting.page import write_report
from stylekit.runs.folder import TEMPORARY, RunFolder
from stylekit.runs.result import StoredResult

References = Iterable[str | Iterable[str | None] | None]  # for each sentence, one or several
Function = Callable[[str, str], float]  # (source, output) -> its score
# Names or functions, or a dict that gives each label its options or its function.
Metrics = Sequence[str | Function] | Mapping[str, Mapping[str, Any] | Function]


def score(
    sources: Iterable[str],
    outputs: Iterable[str],
    references: References | None = None,
    metrics: Metrics | None = None,
    *,
    to: str | None = None,
    dataset: RecipeLike | None = None,
    data: Data | None = None,
    name: str = "output",
    overrides: Overrides = (),
    device: str = "auto",
    out: str | Path | None = None,
) -> Result:
    """Score any system's outputs, beside copying the sources.

    `to` is the target style, for a metric that judges it. `dataset` is a recipe, which gives
    metrics and their training text, and `data` gives such text as a list for each style. With `out`
    the result is kept there, with a report.
    """
    tables, functions = _tables_and_functions(metrics)
    names = list(tables)
    options = tables if isinstance(metrics, Mapping) else {}
    settings = {"metrics": dict(options)} if options else {}
    sources = lines_in(sources, "sources")
    outputs = lines_in(outputs, "outputs")
    checked = _references(references, sources)
    check_lengths({"sources": sources, "outputs": outputs})

    def write(folder: Path) -> None:
        RunFolder(folder).check_empty()
        has_dataset = dataset or data is not None
        known = with_data(recipe_of(dataset or {}), data, folder) if has_dataset else None
        config = scoring_config(name, names, known, settings | parse_overrides(overrides))
        corpus = config.load_corpus() if known else None
        task = Task(direction_of(corpus, None, to, own_sources=True), sources, checked)
        given = [Outputs(task, outputs, "The outputs")]
        score_outputs(config, scorer_for(config, names), corpus, given, bool(names), folder, device)

    with registry.metrics.with_registered(functions):
        return _result(write, out)


def evaluate(
    run: str | Path | Result,
    sources: Iterable[str] | None = None,
    references: References | None = None,
    metrics: Metrics | None = None,
    *,
    to: str | None = None,
    dataset: RecipeLike | None = None,
    split: str = "test",
    overrides: Overrides = (),
    device: str = "auto",
    trust_plugins: bool = False,
    out: str | Path | None = None,
) -> Result:
    """Rewrite `sources` with a finished run, and score that. `metrics` replace the run's.

    Without `sources` it rewrites a split of its own data, or of the recipe `dataset`.
    """
    if split not in ("test", "dev"):
        raise StylekitError(f"The split must be 'test' or 'dev', not {split!r}.")
    if sources is None and (references is not None or to):
        raise StylekitError("`references` and `to` go with `sources`.")
    given = None
    if sources is not None:
        lines = lines_in(sources, "sources")
        given = Task(Direction("", to or ""), lines, _references(references, lines))
    tables, functions = _tables_and_functions(metrics)
    place = folder_of(run)

    def write(folder: Path) -> None:
        data = recipe_of(dataset) if dataset else None
        evaluate_run(place, folder, data, overrides, split, device, trust_plugins, given, tables)

    with registry.metrics.with_registered(functions):
        return _result(write, out)


def _tables_and_functions(metrics: Any) -> tuple[dict[str, Any], dict[str, Function]]:
    """Return each metric's table of options, and those metrics that are functions, by label."""
    if metrics is None:
        return {}, {}
    if isinstance(metrics, Mapping):
        given = list(metrics.items())
    else:
        is_one = isinstance(metrics, str) or not isinstance(metrics, Iterable)
        given = [
            (getattr(metric, "__name__", "<lambda>"), metric)
            if _is_function(metric)
            else (metric, {})
            for metric in ([metrics] if is_one else metrics)
        ]
    labels = metric_names([label for label, _ in given])
    functions = {label: value for label, value in given if _is_function(value)}
    if "<lambda>" in functions or any(labels.count(label) > 1 for label in functions):
        raise StylekitError('Give each function its own name, as in metrics={"short": function}.')
    return {label: {} if label in functions else value for label, value in given}, functions


def _is_function(metric: Any) -> bool:
    return callable(metric) and not isinstance(metric, type)


def _references(references: References | None, sources: list[str]) -> list[list[str]]:
    if references is None:
        check_lengths({"sources": sources})
        return [[] for _ in sources]
    checked = references_in(references, "references")
    check_lengths({"sources": sources, "references": checked})
    if not all(checked):
        raise StylekitError(
            f"references[{checked.index([])}] is empty. Each source needs one, so leave out the "
            f"rows that have none: {checked.count([]):,} of {len(checked):,}."
        )
    return checked


def _result(write: Callable[[Path], None], out: str | Path | None) -> Result:
    if out is not None:
        write(Path(out))
        write_report(StoredResult(out))
        return Result(out)
    folder = Path(tempfile.mkdtemp(prefix=TEMPORARY))
    try:
        write(folder)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    result = Result(folder)
    weakref.finalize(result, shutil.rmtree, folder, ignore_errors=True)
    return result
