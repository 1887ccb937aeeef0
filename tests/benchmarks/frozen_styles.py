"""Keeps the figures of finished runs of the bench, and prints the table of docs/adjusters.md."""

import argparse
import csv
import io
import json
import subprocess
from pathlib import Path
from statistics import fmean

from measure import STYLEKIT, keep, machine, metrics_of
from safetensors import safe_open

CONTROLS = ("zeros", "vector")


def adjuster_of(run):
    (name,) = json.loads((run / "manifest.json").read_text())["origins"]["adjuster"]
    return name


def parameters(run):
    with safe_open(run / "model.safetensors", "numpy") as file:
        names = [name for name in file.keys() if name.startswith("adjuster.")]  # noqa: SIM118
        return sum(file.get_tensor(name).size for name in names)


def compared(folder, baseline):
    """Each system's row of the table for all directions."""
    command = [*STYLEKIT, "compare", folder, "--baseline", baseline, "--format", "csv"]
    table = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    rows = csv.DictReader(io.StringIO(table))
    return {row["system"]: row for row in rows if row["direction"] == "all"}


def about(runs, tables):
    system = json.loads((runs[0] / "manifest.json").read_text())["name"]
    metrics, row = [metrics_of(run) for run in runs], tables["vector"][system]
    return {
        "bleu": round(float(row["score"]), 2),
        "spread": round(float(row["spread"] or 0), 2),
        "seeds": [round(each["test"]["all"]["bleu"]["score"], 2) for each in metrics],
        "p": {name: float(table[system]["p"] or 1) for name, table in tables.items()},
        "heeds_style": round(fmean(each["training"]["heeds_style"] for each in metrics)),
        "parameters": parameters(runs[0]),
        # The quickest, since other work on the machine can only slow a run.
        "training_seconds": round(min(each["training"]["seconds"] for each in metrics)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("runs", type=Path, metavar="RUNS", help="holds SYSTEM/seed-N")
    given = parser.parse_args()
    runs = {}
    for finished in sorted(given.runs.glob("*/*/metrics.json")):
        runs.setdefault(adjuster_of(finished.parent), []).append(finished.parent)
    tables = {name: compared(given.runs, runs[name][0]) for name in CONTROLS}
    figures = {name: about(each, tables) for name, each in runs.items()}
    copy = round(float(tables["zeros"]["copy"]["score"]), 2)
    keep({"machine": machine(), "copy": copy, "adjusters": figures}, given.file)
    for name, each in sorted(figures.items(), key=lambda item: item[1]["bleu"]):
        tests = ("" if name == other else f"{p:.3f}" for other, p in each["p"].items())
        costs = f"{each['parameters']:,}", str(each["training_seconds"])
        score = f"{each['bleu']:.2f} ± {each['spread']:.2f}"
        print("|", " | ".join([f"`{name}`", score, *tests, str(each["heeds_style"]), *costs]), "|")


if __name__ == "__main__":
    main()
