"""Draws the dev scores of the runs in files of keep.py, with a panel for each file."""

import argparse
import json
from pathlib import Path

from matplotlib.figure import Figure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", type=Path, metavar="PICTURE")
    parser.add_argument("files", type=Path, metavar="FILE", nargs="+")
    given = parser.parse_args()
    figure = Figure(figsize=(4.5 * len(given.files), 2.8), layout="constrained")
    panels = figure.subplots(1, len(given.files), squeeze=False)[0]
    for panel, file in zip(panels, given.files, strict=True):
        for name, run in json.loads(file.read_text())["runs"].items():
            (metric,) = run["dev"]
            scores = [each[metric] for each in run["curves"].values()]
            panel.plot(list(map(int, run["curves"])), scores, marker=".", label=name)
            panel.set(title=file.stem, xlabel="step", ylabel=f"dev {metric}")
        panel.legend()
    figure.savefig(given.picture, dpi=100)


if __name__ == "__main__":
    main()
