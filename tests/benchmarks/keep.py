"""Keeps the figures of finished runs in one small file. The first run is the others' baseline."""

import argparse
import csv
import io
import json
import subprocess
from pathlib import Path

from measure import STYLEKIT, keep, machine, metrics_of

EXAMPLES = 4


def about(run):
    metrics, manifest = metrics_of(run), json.loads((run / "manifest.json").read_text())
    stem = f"{run}/outputs/test.{next(iter(metrics['test']))}"
    texts = (Path(stem + end).read_text().splitlines() for end in (".source.txt", ".txt"))
    pairs = list(zip(*texts, strict=True))
    examples = pairs[len(pairs) // EXAMPLES // 2 :: len(pairs) // EXAMPLES][:EXAMPLES]
    return manifest["name"], manifest["machine"] | metrics["training"] | {"examples": examples}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("runs", type=Path, metavar="RUN", nargs="+")
    given = parser.parse_args()
    baseline = ["--baseline", given.runs[0]] if given.runs[1:] else []
    command = [*STYLEKIT, "compare", *given.runs, *baseline, "--format", "csv"]
    table = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    rows = [{k: v for k, v in row.items() if v} for row in csv.DictReader(io.StringIO(table))]
    keep({"machine": machine(), "runs": dict(map(about, given.runs)), "scores": rows}, given.file)


if __name__ == "__main__":
    main()
