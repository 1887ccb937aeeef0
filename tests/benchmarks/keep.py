"""Keeps the figures of finished runs in one small file. The first run is the others' baseline."""

import argparse
import csv
import io
import json
import subprocess
from pathlib import Path
from statistics import fmean

from measure import STYLEKIT, keep, machine, metrics_of

EXAMPLES = 4


def heeds_style(run, sources, styles):
    """The percentage of sentences whose rewrite depends on the style that is asked for."""
    commands = ([*STYLEKIT, "transfer", run, sources, "--to", style] for style in styles)
    outputs = [subprocess.check_output(command).splitlines() for command in commands]
    return round(100 * fmean(len(set(each)) > 1 for each in zip(*outputs, strict=True)), 1)


def about(run, heeding):
    metrics, manifest = metrics_of(run), json.loads((run / "manifest.json").read_text())
    stem = f"{run}/outputs/test.{next(iter(metrics['test']))}"
    texts = (Path(stem + end).read_text().splitlines() for end in (".source.txt", ".txt"))
    pairs = list(zip(*texts, strict=True))
    facts = manifest["machine"] | metrics["training"]
    if heeding:
        facts["heeds_style"] = heeds_style(run, stem + ".source.txt", manifest["styles"])
    examples = pairs[len(pairs) // EXAMPLES // 2 :: len(pairs) // EXAMPLES][:EXAMPLES]
    return manifest["name"], facts | {"examples": examples}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("runs", type=Path, metavar="RUN", nargs="+")
    parser.add_argument("--heeding", action="store_true", help=heeds_style.__doc__)
    given = parser.parse_args()
    baseline = ["--baseline", given.runs[0]] if given.runs[1:] else []
    command = [*STYLEKIT, "compare", *given.runs, *baseline, "--format", "csv"]
    table = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    rows = [{k: v for k, v in row.items() if v} for row in csv.DictReader(io.StringIO(table))]
    runs = dict(about(run, given.heeding) for run in given.runs)
    keep({"machine": machine(), "runs": runs, "scores": rows}, given.file)


if __name__ == "__main__":
    main()
