"""The report's charts, as SVG data URLs that an HTML page can embed."""

import base64
import io
import re
import textwrap
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from stylekit.evaluation.comparison import COPY, Table
from stylekit.reporting.console import printable
from stylekit.reporting.progress import symbol

if TYPE_CHECKING:
    from matplotlib.axes import Axes

STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "svg.hashsalt": "stylekit",
    "text.parse_math": False,  # a $ in a name is a $
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
BLUE = "#2563a8"
GREY = "#777777"
# In the name of a sweep's system: its recipe, and each varied key.
RECIPE = re.compile(r"[^,=]+,(?=[\w.-]+=)")
KEY = re.compile(r"(?<=,)[\w.-]+(?==)")
LABEL_WIDTH = 24  # characters in a line of a row's label


def curves(log: Sequence[dict[str, Any]], best_step: int | None) -> dict[str, str]:
    """Draw a learning curve for each dev score, statistic and loss, and return them by title.

    A dotted line marks `best_step`, the step whose weights were kept.
    """
    series: dict[str, list[tuple[int, float]]] = {}
    for kind, label in (("dev", "dev {}"), ("statistics", "{}"), ("losses", "{} loss")):
        for line in log:
            for name, value in line.get(kind, {}).items():
                title = label.format(symbol(name))
                series.setdefault(title, []).append((line["step"], value))

    def chart(title: str) -> str:
        def draw(axes: "Axes") -> None:
            steps, values = zip(*series[title], strict=True)
            axes.plot(steps, values, color=BLUE, marker="o" if len(steps) < 15 else "", ms=4)
            if best_step is not None:
                axes.axvline(best_step, color=GREY, linestyle=":")
            axes.set(xlabel="step", xlim=(0, None))
            axes.ticklabel_format(useOffset=False)

        return image(title, 2.2, draw)

    return {title: chart(title) for title in series}


def intervals(table: Table) -> dict[str, str]:
    """Draw each metric's scores and intervals, with a row for each system, by metric."""

    def chart(column: Any) -> str:
        rows = [row for row in table.rows if column in row.cells]
        names = short_names([row.name for row in rows])

        def draw(axes: "Axes") -> None:
            for place, row in enumerate(rows):
                cell = row.cells[column]
                colour = GREY if row.name == COPY else BLUE
                axes.plot(cell.interval, [place, place], color=colour)
                axes.plot(cell.mean, place, "o", color=colour)
            name_rows(axes, names)

        return image(column.label, height_for(names), draw)

    return {column.label: chart(column) for column in table.columns}


def strength_sweep(points: Sequence[dict[str, Any]]) -> dict[str, str]:
    """Draw the strength sweep, and return a chart for each metric by title.

    Each chart plots the score against the share of tokens kept, and labels each point's strength.
    """

    def chart(metric: str) -> str:
        def draw(axes: "Axes") -> None:
            places = [(point["kept"], point["scores"][metric]) for point in points]
            axes.plot(*zip(*places, strict=True), color=BLUE, marker="o", ms=4)
            # Of strengths that give the same outputs, the least is named.
            for place, point in dict(zip(places[::-1], points[::-1], strict=True)).items():
                label = f"{point['strength']:g}"
                axes.annotate(label, place, (4, 4), textcoords="offset points", color=GREY)
            axes.set(xlabel="content: % of tokens kept", ylabel=printable(metric))
            axes.margins(0.12)

        return image(f"{metric} by strength", 2.6, draw)

    return {f"{metric} by strength": chart(metric) for metric in points[0]["scores"]}


def style_map(vectors: Mapping[str, Sequence[float]]) -> dict[str, str]:
    """Draw the styles' vectors by their first two principal components, and return it by title."""
    points = np.array(list(vectors.values()))
    if not np.ptp(points, axis=0).any():
        return {}  # the model has one vector for them all
    directions, lengths, _ = np.linalg.svd(points - points.mean(0), full_matrices=False)
    places = np.pad(directions * lengths, [(0, 0), (0, 1)])[:, :2]  # vectors may have one number
    shares = np.append(lengths, 0) ** 2 / (lengths**2).sum()

    def draw(axes: "Axes") -> None:
        axes.plot(*places.T, "o", color=BLUE, ms=4)
        for name, place in zip(vectors, places, strict=True):
            axes.annotate(printable(name)[:24], place, (4, 4), textcoords="offset points")
        axes.set(xlabel=f"{shares[0]:.0%} of the variance", ylabel=f"{shares[1]:.0%}")
        axes.set(xticks=[], yticks=[])
        axes.set_aspect("equal", "datalim")
        axes.margins(0.2)

    return {"style vectors": image("style vectors", 3.0, draw)}


def image(title: str, height: float, draw: Callable[["Axes"], None]) -> str:
    """Call `draw` on new axes that are `height` inches tall, and return an SVG data URL."""
    import matplotlib
    from matplotlib.figure import Figure

    svg = io.BytesIO()
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # only from matplotlib's own font
        figure = Figure(figsize=(3.4, height), layout="constrained")
        draw(figure.add_subplot(title=printable(title)))
        figure.savefig(
            svg, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"])
        )
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def short_names(names: Sequence[str]) -> list[str]:
    """Shorten the names of a sweep's systems, as far as they stay different.

    Among its fellows, "toy,model.hidden=8,train.epochs=2" becomes "hidden=8, epochs=2".
    """
    recipes = {found[0] for name in names if (found := RECIPE.match(name))}
    keys = {key for name in names for key in KEY.findall(name)}

    def shortest(key: re.Match[str]) -> str:
        parts = key[0].split(".")
        ends = (".".join(parts[first:]) for first in reversed(range(len(parts))))
        others = keys - {key[0]}
        unique = (end for end in ends if not any(f".{o}".endswith(f".{end}") for o in others))
        return f" {next(unique, key[0])}"

    short = [KEY.sub(shortest, name) for name in names]
    if len(recipes) == 1:
        short = [name.removeprefix(*recipes).strip() for name in short]
    return short if len(set(short)) == len(set(names)) else list(names)


def name_rows(axes: "Axes", names: Sequence[str]) -> None:
    """Label the rows 0, 1, ... of a chart from the top down. A long name takes several lines."""
    axes.set_yticks(range(len(names)), ["\n".join(_label_lines(name)) for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)


def height_for(names: Sequence[str]) -> float:
    """Return the inches that a chart needs, with a row for each of these names."""
    lines = max((len(_label_lines(name)) for name in names), default=1)
    return 0.7 + (0.1 + 0.15 * max(1, lines)) * len(names)


def _label_lines(name: str) -> list[str]:
    return textwrap.wrap(printable(name), LABEL_WIDTH)
