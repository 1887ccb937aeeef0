"""Draws the dev scores in files of keep.py, with a panel for each file, and one for α."""

import argparse
import json
import math
from pathlib import Path

from matplotlib.figure import Figure

COLUMNS = 3


def draw(panel, curves, key, name):
    """Later seeds get a thin line, in the first one's colour."""
    steps, scores = list(map(int, curves)), [each[key] for each in curves.values()]
    system, _, seed = name.partition(", seed ")
    if seed:
        (first,) = (line for line in panel.lines if line.get_label() == system)
        panel.plot(steps, scores, color=first.get_color(), linewidth=0.6)
    else:
        panel.plot(steps, scores, marker=".", label=name)
    panel.legend(fontsize="small")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", type=Path, metavar="PICTURE")
    parser.add_argument("files", type=Path, metavar="FILE", nargs="+")
    given = parser.parse_args()
    count = len(given.files) + 1
    rows = math.ceil(count / COLUMNS)
    figure = Figure(figsize=(3.6 * COLUMNS, 2.8 * rows), layout="constrained")
    *panels, alpha = (figure.add_subplot(rows, COLUMNS, n + 1) for n in range(count))
    alpha.set(title="the model's α", xlabel="step")
    for panel, file in zip(panels, given.files, strict=True):
        for name, run in json.loads(file.read_text())["runs"].items():
            (metric,) = run["dev"]
            draw(panel, run["curves"], metric, name)
            panel.set(title=file.stem, xlabel="step", ylabel=f"dev {metric}")
            if name == file.stem:
                draw(alpha, run["curves"], "alpha", name)
    figure.savefig(given.picture, dpi=100)


if __name__ == "__main__":
    main()
