"""The HTML report: one file that needs no network."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from stylekit.contracts.system import NoRewrite
from stylekit.data.files import read_json, write_whole
from stylekit.data.text import read_text
from stylekit.errors import StylekitError
from stylekit.evaluation.comparison import Row, Table, headline
from stylekit.evaluation.scoring import ALL
from stylekit.reporting import charts, formats
from stylekit.reporting.edits import commonest_edits, difference, from_closest
from stylekit.reporting.progress import numbers
from stylekit.runs.folder import RunFolder
from stylekit.runs.log import read_log
from stylekit.runs.result import StoredResult, as_json

MARK = '<meta name="generator" content="stylekit">'
COMPARISON = "Comparison"


def write_report(result: StoredResult) -> None:
    """Write a result's report.html."""
    files = result.files
    training = result.training
    tables = result.tables()
    page = _render(
        result.name,
        tables,
        headline=headline(tables),
        manifest=result.manifest,
        training=training,
        statistics=result.statistics,
        curves=charts.curves(read_log(files.log), training.get("best_step")),
        attention=read_json(files.attention) if files.attention.exists() else [],
        sweep=read_json(files.strength_sweep) if files.strength_sweep.exists() else None,
        style_vectors=read_json(files.style_vectors) if files.style_vectors.exists() else None,
        recipe=read_text(files.recipe),
    )
    write_whole(files.report, page)


def write_comparison(tables: Sequence[Table], path: Path) -> None:
    """Write the page of `compare --html`. It replaces no file but an earlier such page."""
    if path.exists() and path.stat().st_size:
        with path.open("rb") as file:
            head = file.read(600).decode(errors="replace")
        if MARK not in head:
            raise StylekitError(f"{path} exists, and is not a report. Choose another name.")
        if f"<title>{COMPARISON} " not in head or (
            RunFolder(path.parent).manifest.exists() and path.name == "report.html"
        ):
            raise StylekitError(f"{path} is a run's or a search's own report. Choose another name.")
    write_whole(path, _render(COMPARISON, tables))


def render(template: str, **values: Any) -> str:
    """Fill in one of the templates. Every value is escaped."""
    return _templates().get_template(template).render(**values)


@cache
def _templates() -> Any:
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("stylekit.reporting"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    return templates


def _render(title: str, tables: Sequence[Table], **run: Any) -> str:
    return render(
        "report.html",
        title=title,
        tables=tables,
        sets=[_test_set(table) for table in tables if table.direction != ALL or len(tables) == 1],
        formats=formats,
        charts=charts,
        numbers=numbers,
        **run,
    )


def _test_set(table: Table) -> dict[str, Any]:
    """What the page's script needs to list, search and sort the sentences."""
    rows = table.rows[:-1]
    labels = charts.short_names([row.name for row in rows])
    return {
        "title": table.title,
        "sources": table.task.sources,
        "references": table.task.references,
        "systems": [
            _system(table, row) | {"label": label} for row, label in zip(rows, labels, strict=True)
        ],
    }


def _system(table: Table, row: Row) -> dict[str, Any]:
    runs = [_run(table, row, index) for index in range(len(row.runs))]
    # A failure is no edit, though it would look like the deletion of its whole source.
    first = runs[0]
    rewritten = [line for line in range(len(first["outputs"])) if line not in first["failures"]]
    differences = [first["source"][line] for line in rewritten]
    edits = commonest_edits(table.task.only(rewritten), differences)
    return {"name": row.name, "runs": runs, "edits": edits}


def _run(table: Table, row: Row, index: int) -> dict[str, Any]:
    """The outputs of one of a system's seeds."""
    run = row.runs[index]
    task = table.task
    from_source = list(map(difference, task.sources, run.outputs))
    failures = {
        line: output.reason
        for line, output in enumerate(run.outputs)
        if isinstance(output, NoRewrite)
    }
    return {
        "seed": row.seeds[index] if row.seeds else None,
        "lines": run.lines,
        "outputs": run.outputs,
        "failures": failures,
        "source": from_source,
        "reference": [
            from_closest(references, output) if references else None
            for references, output in zip(task.references, run.outputs, strict=True)
        ],
        "scores": {
            column.label: as_json(row.scores(column)[index].sentences)
            for column in table.columns
            if column in row.cells
        },
    }
